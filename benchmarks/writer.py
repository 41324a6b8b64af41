"""Writes topics, records, commits and members into a lab, in bulk."""

import socket
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from operator import methodcaller

from confluent_kafka import KafkaError
from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

from benchmarks import wire
from benchmarks.errors import BenchmarkError
from lagexporter.lab.clients import admin, change, retried

_OFFSETS_TOPIC = "__consumer_offsets"
_NOT_READY = {3, 5, 6, 14, 15, 16}  # No such topic, leader or coordinator yet: nothing was written.
_PATIENCE = 240
_CONNECTIONS = 8  # to each broker, which takes one request at a time from each
_PIPELINE = 32

Addressed = tuple[str, wire.Request]


class Writer:
    def __init__(self, bootstrap: str) -> None:
        self._bootstrap = bootstrap
        self._leaders: dict[str, list[str]] = {}
        self.members: dict[str, tuple[int, str]] = {}
        _exchange(bootstrap.split(",", maxsplit=1)[0], [wire.find_coordinator("any")])  # creates the topic
        self._find_leaders([_OFFSETS_TOPIC])

    def create(self, topics: Sequence[str], partitions: int) -> None:
        for start in range(0, len(topics), 20):  # The controller limits the records of one request.
            new = [NewTopic(name, partitions, 1) for name in topics[start : start + 20]]
            create = methodcaller("create_topics", new, request_timeout=_PATIENCE)
            change(self._bootstrap, "create topics", create, done_if=KafkaError.TOPIC_ALREADY_EXISTS)
        self._find_leaders(topics)

    def append(self, topics: Iterable[str], times: Sequence[float]) -> None:
        """A record for each of these times, to every partition."""
        records = wire.batch(times)
        requests = []
        for topic in topics:
            leaders = self._leaders[topic]
            for leader in set(leaders):
                led = [partition for partition, each in enumerate(leaders) if each == leader]
                requests.append((leader, wire.produce(topic, led, records)))
        _send(requests, lambda response: response.partition_errors("ihqq"))

    def commit(self, commits: Iterable[tuple[str, Mapping[str, Sequence[int]]]]) -> None:
        requests = [
            (self._coordinator(group), wire.commit(group, offsets, self.members.get(group, wire.NO_MEMBER)))
            for group, offsets in commits
        ]
        _send(requests, wire.Response.partition_errors)

    def join(self, group: str, topics: Sequence[str]) -> None:
        """Give the group one member, which owns all partitions of these topics."""
        coordinator = self._coordinator(group)
        (joined,) = _exchange(coordinator, [wire.join(group, topics)])
        _, error, generation = joined.take("ihi")
        if error:
            raise BenchmarkError(f"cannot join {group}: Kafka error {error}")
        _protocol, _leader, member_id = joined.text(), joined.text(), joined.text()
        member = self.members[group] = generation, member_id
        _send([(coordinator, wire.sync(group, member, topics, len(self._leaders[topics[0]])))], _error)

    def dismiss_members(self) -> None:
        _send([(self._coordinator(g), wire.leave(g, member)) for g, member in self.members.items()], _error)
        self.members.clear()

    def delete(self, groups: Iterable[str]) -> None:
        _send([(self._coordinator(group), wire.delete(group)) for group in groups], _deletion_error)

    def _coordinator(self, group: str) -> str:
        code = 0
        for character in group:  # Java's hashCode
            code = (31 * code + ord(character)) % 2**32
        leaders = self._leaders[_OFFSETS_TOPIC]
        return leaders[min(code, 2**32 - code) % 2**31 % len(leaders)]

    def _find_leaders(self, topics: Collection[str]) -> None:
        deadline = time.monotonic() + _PATIENCE
        with admin(self._bootstrap) as client:
            while not self._leaders.keys() >= set(topics):
                if time.monotonic() > deadline:
                    raise BenchmarkError(f"new topics had no leaders after {_PATIENCE} s")
                time.sleep(0.1)
                cluster = retried(lambda: client.list_topics(timeout=_PATIENCE), "list topics")
                addresses = {each.id: f"{each.host}:{each.port}" for each in cluster.brokers.values()}
                for name, topic in cluster.topics.items():
                    leaders = [partition.leader for _, partition in sorted(topic.partitions.items())]
                    if leaders and addresses.keys() >= set(leaders):
                        self._leaders[name] = [addresses[leader] for leader in leaders]
        # Leaders are announced before they serve, and an append that half succeeds cannot be repeated.
        asked = [
            (leader, wire.log_end(topic, partition))
            for topic in topics
            for partition, leader in enumerate(self._leaders[topic])
        ]
        _send(asked, lambda response: response.partition_errors("ihqq"))


def _error(response: wire.Response) -> set[int]:
    return {response.take("ih")[1]} - {0}


def _deletion_error(response: wire.Response) -> set[int]:
    response.take("ii")
    response.text()
    return set(response.take("h")) - {0}


def _send(requests: Sequence[Addressed], errors_of: Callable[[wire.Response], set[int]]) -> None:
    def send(lane: tuple[str, list[wire.Request]]) -> list[Addressed]:
        address, queue = lane
        again = []
        for request, response in zip(queue, _exchange(address, queue), strict=True):
            if errors := errors_of(response):
                if errors - _NOT_READY or time.monotonic() > deadline:
                    raise BenchmarkError(f"request {request.key} to {address}: Kafka errors {sorted(errors)}")
                again.append((address, request))
        return again

    deadline = time.monotonic() + _PATIENCE
    while requests:
        queues = defaultdict(list)
        for address, request in requests:
            queues[address].append(request)
        lanes = [
            (address, queue[lane::_CONNECTIONS])
            for address, queue in queues.items()
            for lane in range(min(_CONNECTIONS, len(queue)))
        ]
        with ThreadPoolExecutor(len(lanes)) as pool:
            requests = list(chain.from_iterable(pool.map(send, lanes)))
        if requests:
            time.sleep(0.5)


def _exchange(address: str, requests: Sequence[wire.Request]) -> list[wire.Response]:
    host, port = address.rsplit(":", 1)
    responses = []
    with socket.create_connection((host, int(port)), _PATIENCE) as link, link.makefile("rb") as stream:
        for start in range(0, len(requests), _PIPELINE):
            window = requests[start : start + _PIPELINE]
            link.sendall(b"".join(request.framed() for request in window))
            for request in window:
                if not (size := int.from_bytes(stream.read(4))):
                    raise BenchmarkError(f"{address} hung up on request {request.key}")
                responses.append(wire.Response(stream.read(size)))
    return responses
