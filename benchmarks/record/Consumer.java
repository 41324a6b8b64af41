import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A consumer on Kafka's own client. `Member` in scenes.py explains the arguments. */
public class Consumer {
    static final Map<String, String> options = new HashMap<>();
    static final Duration POLL = Duration.ofSeconds(1);
    static volatile boolean closing;

    public static void main(String[] arguments) throws Exception {
        for (String argument : arguments) {
            String[] pair = argument.split("=", 2);
            options.put(pair[0], pair[1]);
        }
        Properties settings = new Properties();
        settings.put("bootstrap.servers", options.get("bootstrap"));
        settings.put("group.id", options.get("group"));
        settings.put("client.id", options.get("id"));
        settings.put("key.deserializer", ByteArrayDeserializer.class);
        settings.put("value.deserializer", ByteArrayDeserializer.class);
        options.forEach((name, value) -> {
            if (name.contains(".")) settings.put(name, value);
        });
        List<String> topics = List.of(options.get("topics").split(","));
        if (options.get("client").equals("java-share")) share(settings, topics);
        else consume(settings, topics);
    }

    static void consume(Properties settings, List<String> topics) throws Exception {
        settings.put("auto.offset.reset", "earliest");
        closeOnSigterm();
        try (var consumer = new KafkaConsumer<byte[], byte[]>(settings)) {
            if (options.get("client").equals("java-assign")) {
                var partitions = consumer.partitionsFor(topics.get(0)).stream();
                consumer.assign(partitions.map(each -> new TopicPartition(each.topic(), each.partition())).toList());
            } else {
                consumer.subscribe(topics);
            }
            while (!closing) {
                if (due("leave") && consumer.subscription().size() > 1) consumer.subscribe(topics.subList(0, 1));
                for (var record : consumer.poll(POLL)) work();
            }
        }
        Runtime.getRuntime().halt(0);
    }

    static void share(Properties settings, List<String> topics) throws Exception {
        var consumer = new KafkaShareConsumer<byte[], byte[]>(settings);
        consumer.subscribe(topics);
        while (true) {
            for (var record : consumer.poll(POLL)) work();
        }
    }

    static void closeOnSigterm() {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            closing = true;
            java.util.concurrent.locks.LockSupport.parkNanos(Duration.ofSeconds(30).toNanos());
        }));
    }

    static boolean due(String fault) {
        return fault.equals(options.get("fault")) && System.currentTimeMillis() / 1000.0 >= number("at");
    }

    static void work() throws InterruptedException {
        if (due("hang")) Thread.sleep(Long.MAX_VALUE);
        Thread.sleep(Math.round(1000 * number("work")));
    }

    static double number(String name) {
        return Double.parseDouble(options.get(name));
    }
}
