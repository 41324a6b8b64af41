# Three shards, each twice: six pods.
image:
  repository: registry.example.com/lagexporter
config:
  kafka:
    server: [kafka:9092]
shards: 3
replicas: 2
serviceMonitor:
  enabled: true
