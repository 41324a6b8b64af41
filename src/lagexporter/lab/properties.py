"""The server.properties of a lab node."""

from collections.abc import Mapping, Sequence

from lagexporter.lab.node import Node


def server_properties(
    node: Node, nodes: Sequence[Node], protocols: Mapping[str, str], advertised: Mapping[str, str]
) -> dict[str, object]:
    copies = min(len(nodes), 3)
    majority = copies // 2 + 1
    return {
        "node.id": node.id,
        "process.roles": "broker,controller",
        "log.dirs": node.data_folder,
        "controller.quorum.voters": ",".join(f"{each.id}@{each.addresses['CONTROLLER']}" for each in nodes),
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "INTERNAL",
        "listeners": ",".join(f"{name}://{address}" for name, address in node.addresses.items()),
        "advertised.listeners": ",".join(
            f"{name}://{advertised.get(name, address)}" for name, address in node.addresses.items()
        ),
        "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
        "offsets.topic.replication.factor": copies,
        "transaction.state.log.replication.factor": copies,
        "transaction.state.log.min.isr": majority,
        "share.coordinator.state.topic.replication.factor": copies,
        "share.coordinator.state.topic.min.isr": majority,
        # Small and quick, where Kafka's defaults suit a large cluster.
        "offsets.topic.num.partitions": 6,
        "transaction.state.log.num.partitions": 1,
        "share.coordinator.state.topic.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "group.streams.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "group.consumer.min.heartbeat.interval.ms": 500,
        "group.consumer.heartbeat.interval.ms": 500,
        "group.share.min.heartbeat.interval.ms": 500,
        "group.share.heartbeat.interval.ms": 500,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "log.index.size.max.bytes": 1 << 20,
    }
