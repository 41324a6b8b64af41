"""The demo's live groups: healthy ones, and ones that are behind, each for another cause."""

import contextlib
import threading
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from confluent_kafka import KafkaException

from lagexporter.lab import clients
from lagexporter.lab.workload import Feed, PacedMember, running, wait_until_shared

_INPUT = {"payments": (5, 5, 5), "clicks": (6, 6, 70, 6), "parcels": (4, 4, 4), "emails": (10, 10, 10)}
"""Each topic's records a second, by partition."""


class _Group(NamedTuple):
    name: str
    story: str
    topic: str
    member_rates: tuple[float, ...]
    """The most that each member takes."""
    poison: tuple[int, int] | None = None


_GROUPS = (
    _Group("payments-healthy", "keeps up", "payments", (1000,)),
    _Group("payments-slow", "reads a third of what arrives, and falls behind", "payments", (5,)),
    _Group("payments-stuck", "holds its partitions and reads nothing", "payments", (0,)),
    _Group("analytics", "has a hot partition", "clicks", (30, 30, 30, 30)),
    _Group("shipping", "cannot get past a poison record", "parcels", (50,), poison=(1, 7)),
    _Group("mailer", "has one slow member of three", "emails", (50, 50, 3)),
)
_SHARE_GROUP = "payments-shared"


@contextlib.contextmanager
def live_traffic(bootstrap: str) -> Iterator[dict[str, str]]:
    """Gives each group's story. On entry, every member has its partitions."""
    for topic, rates in _INPUT.items():
        clients.create_topic(bootstrap, topic, len(rates))
    groups = {group: _prepared(bootstrap, group) for group in _GROUPS}
    sharers = [_Sharer(bootstrap)] if clients.HAS_SHARE_CONSUMER else []
    stories = {group.name: group.story for group in _GROUPS}
    with running([*sharers, *chain.from_iterable(groups.values())]):
        for group, members in groups.items():
            wait_until_shared(members, len(_INPUT[group.topic]))
        with running([Feed(bootstrap, _INPUT)]):
            for sharer in sharers:
                sharer.has_read.wait(clients.TIMEOUT)  # Until then it would show as uncommitted.
                stories[_SHARE_GROUP] = "is a share group, and keeps up"
            yield stories


def _prepared(bootstrap: str, group: _Group) -> list[PacedMember]:
    name, topic = group.name, group.topic
    clients.commit(bootstrap, name, topic, dict.fromkeys(range(len(_INPUT[topic])), 0))
    return [
        PacedMember(bootstrap, name, topic, rate, poison=group.poison, config={"client.id": f"{name}-{n}"})
        for n, rate in enumerate(group.member_rates, 1)
    ]


class _Sharer:
    def __init__(self, bootstrap: str) -> None:
        self.has_read = threading.Event()
        self._bootstrap = bootstrap

    def run(self, stopping: threading.Event) -> None:
        member = clients.share_consumer(
            self._bootstrap, _SHARE_GROUP, "payments", {"client.id": _SHARE_GROUP}
        )
        while not stopping.wait(0.2):
            with contextlib.suppress(KafkaException):
                if member.poll(0.02):  # which acknowledges what the last call gave
                    self.has_read.set()
        member.close()
