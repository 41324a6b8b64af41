"""A few causes at once on one broker: a group and a topic for each, with real consumers."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from lagexporter.lab import clients
from lagexporter.lab.workload import Feed, PacedMember, running, wait_until_shared
from tests.support import kafka, transactions
from tests.support.waiting import until


class Scene(NamedTuple):
    """As it begins: records a second for each partition, and the most that each member takes."""

    inputs: list[float]
    members: list[float]
    protocol: str = "classic"


# Each is named after its cause. Only the last is behind from the start.
SCENES = {
    "healthy": Scene([10, 10], [100]),
    "open_transaction": Scene([5, 5], [100]),
    "rebalancing": Scene([5, 5], [100], "consumer"),
    "stuck_partition": Scene([5] * 3, [100]),
    "too_few_members": Scene([45 / 8] * 8, [10, 10], "consumer"),
}


class CrashLoop:
    """A consumer that joins, dies before its first commit, and is started again."""

    def __init__(self, member):
        self._member = member

    def run(self, stopping):
        while not stopping.wait(1):
            with running([self._member]):
                stopping.wait(2)


class Scenes(contextlib.ExitStack):
    """Leaving its `with` block stops all that it has started."""

    def __init__(self, lab):
        super().__init__()
        self.lab, self.suffix = lab, kafka.unique("")
        self.members, self._leave = {}, {}
        self._feed = Feed(lab.bootstrap, {self.name(key): scene.inputs for key, scene in SCENES.items()})

    def name(self, key):
        """Of both the group and its topic."""
        return key.replace("_", "-") + self.suffix

    def begin(self):
        """Returns once all members have their partitions, and records flow."""
        with ThreadPoolExecutor(len(SCENES)) as pool:
            list(pool.map(self._create_topic, SCENES))
        for key, scene in SCENES.items():
            self.members[key] = [self._member(key, rate, n) for n, rate in enumerate(scene.members, 1)]
            members = self.enter_context(contextlib.ExitStack())
            members.enter_context(running(self.members[key]))
            self._leave[key] = members.close
        for key, scene in SCENES.items():
            wait_until_shared(self.members[key], len(scene.inputs))
        self.enter_context(running([self._feed]))
        until(lambda: None not in kafka.committed(self.lab, *[self.name("too_few_members")] * 2, 8))

    def go_wrong(self):
        lab, name, members = self.lab, self.name, self.members
        self.callback(transactions.begin(lab, name("open_transaction"), 1).abort_transaction, clients.TIMEOUT)

        self._leave["rebalancing"]()
        self.enter_context(running([CrashLoop(self._member("rebalancing", 0, 1))]))

        self.poison = clients.log_ends(lab.bootstrap, name("stuck_partition"), 3)[1] + 25
        members["stuck_partition"][0].poison = 1, self.poison

    def _create_topic(self, key):
        kafka.create_topic(self.lab, self.name(key), len(SCENES[key].inputs))

    def _member(self, key, rate, number):
        config = {"client.id": f"client-{number}", "group.protocol": SCENES[key].protocol}
        return PacedMember(self.lab.bootstrap, self.name(key), self.name(key), rate, config=config)
