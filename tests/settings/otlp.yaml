# The key of the push over OTLP, and kafka_exporter's newest flags. Never edit this file.
kafka:
  server: kafka:9092
otlp:
  endpoint: http://collector:4318
group:
  workers: 100
  metrics:
    timeout: 5m
