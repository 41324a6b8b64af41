# The first settings format, with every key. Every later release must load this file as it is: never edit it.
kafka:
  config-file: /etc/lagexporter/client.properties
  property:
    socket.keepalive.enable: true
  labels:
    env: prod
  timeout: 7s
  isolation-level: read_committed
  version: 4.4.0
  allow-auto-topic-creation: false
sasl:
  enabled: true
  mechanism: scram-sha512
  username: exporter
  password-file: /run/secrets/kafka
  handshake: true
tls:
  enabled: true
  ca-file: /etc/kafka/ca.crt
group:
  filter: ^(billing|orders-.{1,30})$
  exclude: ^console-consumer-
  name: [hidden, "with,comma"]
topic:
  filter: .*
  exclude: ^__
  workers: 100
poll:
  interval: 30s
lag:
  read-tail: true
  tolerance: 2
  search-budget: 500ms
status:
  window: 10m
metrics:
  detail: topic
  detail-groups: ^billing$
  owners: true
offset:
  show-all: false
shard:
  index: 1
  count: 3
web:
  listen-address: "[::1]:9400"
  telemetry-path: /kafka/metrics
  config:
    file: /etc/lagexporter/web.yaml
server:
  tls:
    enabled: true
    cert-file: /etc/tls/tls.crt
    key-file: /etc/tls/tls.key
    mutual-auth-enabled: true
    ca-file: /etc/tls/ca.crt
probe:
  max-timeout: 1m30s
  max-targets: 10
  max-waits: 50
  max-groups-per-second: 5
log:
  level: warn
  format: json
  enable-sarama: true
verbosity: 0
refresh:
  metadata: 30s
concurrent:
  enable: false
use:
  consumelag:
    zookeeper: false
zookeeper:
  server: [localhost:2181]
clusters:
  - name: east
    kafka:
      server: [east-1:9093, east-2:9093]
  - name: west
    kafka:
      server: west:9093
      labels: {region: west}
    sasl:
      mechanism: oauthbearer
      password: "0123"
      oauthbearer-token-url: https://login.example.com/token
      oauthbearer-scopes: kafka
      oauthbearer-ca-file: /etc/kafka/login.crt
    tls:
      cert-file: /etc/kafka/user.crt
      key-file: /etc/kafka/user.key
      server-name: west
      insecure-skip-tls-verify: false
    group:
      filter: .*
  - name: lake
    kafka:
      server: lake:9092
    sasl:
      mechanism: gssapi
      service-name: kafka
      realm: EXAMPLE.COM
      kerberos-config-path: /etc/krb5.conf
      keytab-path: /etc/exporter.keytab
      kerberos-auth-type: keytabAuth
      disable-PA-FX-FAST: true
  - name: cloud
    kafka:
      server: cloud:9098
    sasl:
      mechanism: awsiam
      aws-region: eu-west-1
      oauthbearer-token-file: /run/secrets/token
