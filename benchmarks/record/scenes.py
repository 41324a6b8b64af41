"""What each recorded group does. Times are seconds after `describe` is started, and rates are records a second."""

from dataclasses import dataclass, field

WARM_UP = 90  # so that the first poll finds the groups at work
FAULT = 315


@dataclass
class Topic:
    partitions: int
    rate: float
    surge: float | None = None
    """The rate from FAULT on."""
    backlog: int = 0
    """Records in each partition before any member starts."""
    committed: bool = False
    """The group has been here before, and has committed offset 0."""
    poison: bool = False
    """At FAULT, partition 1 gets a record with the key `poison`."""
    keep: int | None = None
    """After every second poll, all but so many records are deleted from each partition."""


@dataclass
class Member:
    """One process. One that ends by itself is started again, with the back-off of Kubernetes."""

    client: str
    """java, java-assign, java-share, librdkafka, aiokafka, franz-go or sarama."""
    work: float
    """Seconds for each record."""
    fault: str = ""
    """What it does from FAULT on:

    hang       never finishes its record (Java, Go)
    slow       takes `slow` seconds for each record (Go)
    leave      subscribes to its first topic alone (Java)
    pause-one  pauses partition 1, and polls on (librdkafka)
    pause-all  pauses all of its partitions, and polls on (librdkafka)
    crash      exits at a poison record, without closing (librdkafka)
    """
    slow: float = 0
    start: float = -WARM_UP
    stop: float | None = None
    """When it gets SIGTERM, on which Java closes."""
    settings: dict[str, object] = field(default_factory=dict)
    """For Java or librdkafka. All else is the client's default, except that it starts at the oldest record."""


@dataclass
class Scene:
    topics: list[Topic]
    members: list[Member]


def rolling(members: int, deploys: list[int]) -> list[Member]:
    """Each deploy replaces the members 45 s apart, and starts a new one 20 s before it stops the old."""
    all_members = []
    for index in range(members):
        turns = [deploy + 45 * index for deploy in deploys]
        starts, stops = [-WARM_UP, *turns], [*(turn + 20 for turn in turns), None]
        all_members += [Member("java", 0.05, start=a, stop=b) for a, b in zip(starts, stops, strict=True)]
    return all_members


def one_of(count: int, client: str, work: float, fault: str, slow: float = 0) -> list[Member]:
    return [Member(client, work, fault, slow)] + [Member(client, work)] * (count - 1)


SMALL_PREFETCH = {"queued.max.messages.kbytes": 16, "max.partition.fetch.bytes": 16384}

SCENES = {
    "rolling-deploy": Scene([Topic(6, 12)], rolling(3, [FAULT, 900])),
    "sarama-keeps-up": Scene([Topic(8, 6)], [Member("sarama", 0.1)] * 2),
    "share-keeps-up": Scene([Topic(3, 10)], [Member("java-share", 0.03)] * 2),
    "new-group-drains": Scene([Topic(12, 4, backlog=5000)], [Member("java", 0.04, start=0)] * 2),
    "other-topic-waits": Scene(
        [Topic(12, 2, backlog=4500, committed=True), Topic(3, 2, committed=True)], [Member("java", 0.03)]
    ),
    "librdkafka-drains": Scene([Topic(24, 5, backlog=3000, committed=True)], [Member("librdkafka", 0.025)]),
    "aiokafka-drains": Scene([Topic(12, 3, backlog=4000, committed=True)], [Member("aiokafka", 0.03)]),
    "franz-drains": Scene([Topic(8, 5, backlog=8000, committed=True)], [Member("franz-go", 0.04)] * 2),
    "hung-java-is-put-out": Scene([Topic(6, 9)], one_of(3, "java", 0.02, "hang")),
    "hung-franz": Scene([Topic(9, 12)], one_of(3, "franz-go", 0.05, "hang")),
    "member-pauses": Scene([Topic(6, 8)], one_of(2, "librdkafka", 0.05, "pause-all")),
    "partition-paused": Scene([Topic(4, 6)], [Member("librdkafka", 0.03, "pause-one")]),
    "assign-dead": Scene([Topic(6, 10)], [Member("java-assign", 0.02, stop=FAULT)]),
    "topic-left": Scene([Topic(3, 5), Topic(3, 5)], [Member("java", 0.02, "leave")]),
    "crash-back-off": Scene([Topic(4, 8, poison=True)], [Member("librdkafka", 0.02, "crash")]),
    "surge-java": Scene([Topic(6, 12, surge=48)], [Member("java", 0.1)] * 3),
    "surge-franz": Scene([Topic(4, 15, surge=70)], [Member("franz-go", 0.05)] * 2),
    "slow-member-sarama": Scene([Topic(4, 20)], one_of(4, "sarama", 0.05, "slow", slow=0.4)),
    "kip848-too-slow": Scene(
        [Topic(8, 20)], [Member("java", 0.15, settings={"group.protocol": "consumer"})] * 2
    ),
    "share-too-slow": Scene([Topic(3, 90)], [Member("java-share", 0.03)] * 2),
    "overtaken": Scene([Topic(1, 20, keep=200)], [Member("librdkafka", 0.2, settings=SMALL_PREFETCH)]),
}
