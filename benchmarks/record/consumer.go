// A consumer on franz-go or sarama. `Member` in scenes.py explains the arguments.
package main

import (
	"context"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
)

var options = map[string]string{}

func number(name string) float64 {
	value, _ := strconv.ParseFloat(options[name], 64)
	return value
}

func work() {
	seconds := number("work")
	if options["fault"] != "" && float64(time.Now().Unix()) >= number("at") {
		switch options["fault"] {
		case "slow":
			seconds = number("slow")
		case "hang":
			time.Sleep(24 * time.Hour)
		}
	}
	time.Sleep(time.Duration(seconds * float64(time.Second)))
}

func franz(topics []string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(options["bootstrap"]), kgo.ClientID(options["id"]),
		kgo.ConsumerGroup(options["group"]), kgo.ConsumeTopics(topics...))
	for err == nil {
		client.PollFetches(context.Background()).EachRecord(func(*kgo.Record) { work() })
	}
	return err
}

type handler struct{}

func (handler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

// sarama calls this for all partitions at once, so `work` is the time for a record of one partition.
func (handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		work()
		session.MarkMessage(message, "")
	}
	return nil
}

func ibm(topics []string) error {
	config := sarama.NewConfig()
	config.ClientID = options["id"]
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	group, err := sarama.NewConsumerGroup([]string{options["bootstrap"]}, options["group"], config)
	for err == nil {
		err = group.Consume(context.Background(), topics, handler{})
	}
	return err
}

func main() {
	for _, argument := range os.Args[1:] {
		name, value, _ := strings.Cut(argument, "=")
		options[name] = value
	}
	consume := map[string]func([]string) error{"franz-go": franz, "sarama": ibm}[options["client"]]
	log.Fatal(consume(strings.Split(options["topics"], ",")))
}
