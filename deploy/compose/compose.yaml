# Kafka, the exporter, Prometheus, Alertmanager and Grafana, to try on one machine. Nothing asks for a
# password, so every port is published on loopback only.
name: lagexporter

services:
  kafka:
    image: apache/kafka:4.4.0
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      # Containers use kafka:19092, and programs on the host 127.0.0.1:9092.
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0

  # Leaves something to look at: the group billing reads four of seven records, and exits.
  example:
    image: apache/kafka:4.4.0
    depends_on: [kafka]
    restart: on-failure
    entrypoint:
      - bash
      - -ec
      - |
        cd /opt/kafka/bin
        ./kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic orders --partitions 6
        seq 7 | ./kafka-console-producer.sh --bootstrap-server kafka:19092 --topic orders
        ./kafka-console-consumer.sh --bootstrap-server kafka:19092 --topic orders --group billing --from-beginning --max-messages 4

  lagexporter:
    build: ../..
    command:
      - --kafka.server=kafka:19092
      - --poll.interval=5s
      - --state.file=/var/lib/lagexporter/state.json
    volumes:
      - state:/var/lib/lagexporter
    ports:
      - 127.0.0.1:9308:9308
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro

  # Its receivers send nothing. Its page shows how the alerts are grouped, and which are inhibited.
  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports:
      - 127.0.0.1:9093:9093
    volumes:
      - ../alertmanager/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro

  grafana:
    image: grafana/grafana:12.3.0
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/lagexporter.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/lagexporter.yml:ro
      - ../../grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  state:
