"""The floor: the least that a Python exporter on confluent-kafka can do.

One process, two families, no history and no handling of faults. Each line on standard input asks for a refresh.
"""

import gc
import sys
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from isal import isal_zlib

_IN_FLIGHT = 48
_CHUNK = 500
_TIMEOUT = 60


def _commits(client: AdminClient) -> dict[str, list[tuple[str, int, int]]]:
    names = deque(group.group_id for group in client.list_consumer_groups().result().valid)
    asked: deque[Any] = deque()
    commits = {}
    while names or asked:
        while names and len(asked) < _IN_FLIGHT:
            asked += client.list_consumer_group_offsets([ConsumerGroupTopicPartitions(names.pop())]).values()
        group = asked.popleft().result()
        commits[group.group_id] = [(p.topic, p.partition, p.offset) for p in group.topic_partitions]
    return commits


def _ends(client: AdminClient) -> dict[tuple[str, int], int]:
    led = defaultdict(list)
    for name, topic in client.list_topics(timeout=_TIMEOUT).topics.items():
        for number, partition in topic.partitions.items():
            led[partition.leader].append(TopicPartition(name, number))
    latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
    asked = [
        client.list_offsets(dict.fromkeys(partitions[start : start + _CHUNK], latest))
        for partitions in led.values()
        for start in range(0, len(partitions), _CHUNK)
    ]
    return {(p.topic, p.partition): end.result().offset for chunk in asked for p, end in chunk.items()}


def refresh(client: AdminClient) -> bytes:
    commits, ends = _commits(client), _ends(client)
    compressor = isal_zlib.compressobj(1, wbits=31)
    parts = []
    for group, rows in commits.items():
        lines = []
        for topic, partition, commit in rows:
            labels = f'{{consumergroup="{group}",partition="{partition}",topic="{topic}"}}'
            lines.append(
                f"kafka_consumergroup_current_offset{labels} {commit}\n"
                f"kafka_consumergroup_lag{labels} {ends[topic, partition] - commit}\n"
            )
        parts.append(compressor.compress("".join(lines).encode()))
    return b"".join([*parts, compressor.flush()])


if __name__ == "__main__":
    bootstrap, output = sys.argv[1:]
    gc.disable()
    with AdminClient({"bootstrap.servers": bootstrap}) as admin:
        for _ in sys.stdin:
            Path(output).write_bytes(refresh(admin))
            print(flush=True)
