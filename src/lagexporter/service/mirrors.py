"""Puts the mirrors that copy from a cluster into its readings, as groups that never join."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from dataclasses import replace
from functools import partial

from lagexporter.lag.offsets import beyond_end
from lagexporter.lag.rules import Rules
from lagexporter.model.mirrors import Copied
from lagexporter.model.questions import LookUpTimes, Read
from lagexporter.model.reading import NO_COMMIT, UNREADABLE, GroupReading, Problem, Reading, TimeQuery
from lagexporter.model.selection import NameFilter
from lagexporter.service.cluster import Cluster
from lagexporter.service.positions import Found, Positions
from lagexporter.worker.supervisor import Session, Worker

_NEVER_COPIED = r"^__|^mm2-.*\.internal$|\.checkpoints\.internal$"
_NAME_TAKEN = Found({}, "name_taken", "a consumer group has that name, so give the mirror another")
_FIRST_PATIENCE = 2.0
_WAITS_PACE = 1.0  # Seconds. Each read lists the source's topics, and positions move only once a minute.
_CLOCKS_DIFFER = 5000  # Milliseconds, between a producer's and MirrorMaker's.


class Mirrors:
    """Not thread-safe: each monitor has its own."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._positions: dict[str, Positions] = {}
        self._vetting: defaultdict[str, _Vetting] = defaultdict(_Vetting)
        self._next_wait_read = 0.0

    def prepare(self, source: Cluster, question: Read, rules: Rules) -> Callable[[Session, Read], Reading]:
        """Reads the positions of the mirrors that the question covers. Returns how to ask it."""
        self._follow(source)
        selection, names = question.selection, self._positions if question.list_groups else question.groups
        ours = filter(selection.groups.keeps, filter(selection.shard.owns, names))
        chosen = {name: self._positions[name] for name in ours if name in self._positions}
        if rules.for_waits and chosen:
            time.sleep(max(self._next_wait_read - time.monotonic(), 0))
            self._next_wait_read = time.monotonic() + _WAITS_PACE
        if rules.periodic:
            begun = [positions.begin_unless_planned(rules.resolution) for positions in chosen.values()]
            wait(list(filter(None, begun)), _FIRST_PATIENCE)
            found = {name: positions.for_poll(rules.resolution) for name, positions in chosen.items()}
        else:
            found = {name: positions.read() for name, positions in chosen.items()}
        return partial(self._ask, found, for_waits=rules.for_waits)

    def _follow(self, source: Cluster) -> None:
        """A reload may have changed the mirrors, or how their targets are reached."""
        former, self._positions = self._positions, {}
        for mirror, target in source.mirrors:
            if mirror.name in former and former[mirror.name].mirror == mirror:
                self._positions[mirror.name] = former.pop(mirror.name)
                self._positions[mirror.name].target = target
            else:
                self._positions[mirror.name] = Positions(mirror, target, self._worker)
        for positions in former.values():
            positions.cancel()

    def _ask(
        self, found: Mapping[str, Found], session: Session, question: Read, *, for_waits: bool
    ) -> Reading:
        mirrors = [(_as_group(name, each), self._expected(name)) for name, each in found.items()]
        # A listing shows a group of the same name, without a request that the broker may have to deny.
        named = [name for name in question.groups if not (question.list_groups and name in found)]
        reading = session.ask(replace(question, groups=named, mirrors=mirrors))
        problems = []
        for group in (group for group in reading.groups if group.name in found):
            each = found[group.name] if group.type == "mirror" else _NAME_TAKEN
            if for_waits:  # A fail-over must not go ahead because some other group has caught up.
                group.failure = group.failure or each.failure
            if reason := each.failure or group.failure:
                problems.append(Problem("mirror", reason, 1, f"{group.name}: {each.cause}".rstrip(": ")))
            elif for_waits:
                self._vetting[group.name].vet(session, reading, group, each.copied)
        return replace(reading, problems=[*reading.problems, *problems])

    def _expected(self, name: str) -> NameFilter | None:
        topics = self._positions[name].mirror.topics
        return NameFilter(topics, _NEVER_COPIED) if topics else None


def _as_group(name: str, found: Found) -> GroupReading:
    commits = {topic: copied.positions for topic, copied in found.copied.items()}
    return GroupReading(name, "mirror", "Empty", (), commits, failure=found.failure)


class _Vetting:
    """Kafka deletes a group's commits with their topic. A mirror's position stays, and may seem to fit the next.

    So for a wait, a position is void once it was seen beyond the end, or if it is older than every record.
    """

    def __init__(self) -> None:
        self._void: dict[tuple[str, int], int] = {}
        """When each void position was flushed. The next flush replaces it."""
        self._sound: dict[tuple[str, int], str | None] = {}
        """The id of the topic that each position was found to belong to."""

    def vet(
        self, session: Session, reading: Reading, group: GroupReading, copied: Mapping[str, Copied]
    ) -> None:
        doubts: defaultdict[int, list[TimeQuery]] = defaultdict(list)
        for topic in copied.keys() & reading.topics.keys():
            log, commits = reading.topics[topic], group.commits[topic]
            for partition, (position, flushed) in enumerate(
                zip(commits, copied[topic].flushed, strict=False)
            ):
                place = topic, partition
                if beyond_end(position, log.high_watermarks[partition]):
                    self._void[place] = flushed
                elif self._void.get(place) == flushed:
                    commits[partition] = NO_COMMIT
                elif position > log.starts[partition] >= 0 and self._sound.get(place, "") != log.id:
                    doubts[log.leaders[partition]].append(TimeQuery(*place, flushed + _CLOCKS_DIFFER))
                    commits[partition] = UNREADABLE  # until the answer has come
        answers = session.ask(LookUpTimes(doubts, budget=5.0)).answers if doubts else ()
        for (topic, partition, _), first_newer, _ in answers:
            log, position = reading.topics[topic], copied[topic].positions[partition]
            if first_newer is not None and first_newer <= log.starts[partition]:
                self._void[topic, partition], position = copied[topic].flushed[partition], NO_COMMIT
            else:
                self._sound[topic, partition] = log.id
            group.commits[topic][partition] = position
