# The keys of mirrors, and kafka_exporter's --topic.config. Never edit this file.
topic:
  config: [retention.ms, cleanup.policy]
clusters:
  - {name: east, kafka: {server: "east:9092"}}
  - {name: west, kafka: {server: "west:9092"}}
mirrors:
  - {name: east-to-west, source: east, target: west, topics: ^orders}
  - {name: west-to-east, source: west, target: east, alias: B, offsets-topic: connect-offsets, connector: back}
