"""kafka_exporter's flags that do nothing here, and those whose purpose cannot be met."""

IGNORED = {
    "kafka.version": "request versions are agreed with each broker",
    "sasl.handshake": "the SASL handshake is always sent",
    "sasl.disable_pa_fx_fast": "the system's Kerberos library decides on FAST",
    "topic.workers": "offsets are read in one batch per broker",
    "group.workers": "groups are read from all brokers at once (see --kafka.group-calls)",
    "group.metrics.timeout": "no scrape waits for a group, and --kafka.timeout bounds a silent broker",
    "refresh.metadata": "metadata is read in every poll (see --poll.interval)",
    "concurrent.enable": "scrapes are answered from the last poll and never wait for each other",
    "zookeeper.server": "nothing is read from ZooKeeper",
}

# Refused only when switched on.
REFUSED = {
    "kafka.allow_auto_topic_creation": "the exporter is read-only and never creates a topic",
    "use.consumelag.zookeeper": "offsets kept in ZooKeeper (consumers older than Kafka 0.9) cannot be read",
}
