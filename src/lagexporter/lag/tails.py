"""Where groups stand still short of a log end, and what is worth asking Kafka there."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from operator import eq

from lagexporter.lag.measure import Measured
from lagexporter.lag.offsets import positions, readable
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import TopicOffsets
from lagexporter.lag.topic_history import Proof, Proofs, TopicHistory
from lagexporter.lag.transactions import MARKER, cleared_until, record_remains
from lagexporter.model.reading import UNREADABLE, TailAnswer, TailQuery, TopicFacts, TopicReading

_MOST_QUERIES = 500
_GOES_ON = -1
"""As a proof's end: the fetch was getting on when its time ran out, so the next poll resumes it."""

Standing = Mapping[str, Mapping[int, list[int]]]
"""By topic and partition, the positions, highest first."""


def standing_positions(measured: Measured, topics: Mapping[str, TopicHistory]) -> Standing:
    standing = {}
    for name, rows in measured.rows.items():
        known = topics[name].groups if name in topics else {}
        places: set[tuple[int, int]] = set()
        for group, row in rows.items():
            places.update(_unmoved(row, known[group].commits if group in known else ()))
        by_partition: dict[int, list[int]] = {}
        ends = measured.reading.topics[name].high_watermarks.tolist()
        for partition, position in sorted(places, reverse=True):
            if position < ends[partition]:
                by_partition.setdefault(partition, []).append(position)
        if by_partition:
            standing[name] = by_partition
    return standing


def _unmoved(row: TopicOffsets, last_commits: Iterable[int]) -> Iterable[tuple[int, int]]:
    """With nothing to compare, as in a single probe, a commit is taken to stand still."""
    if row.share_lags is not None:  # Its start offset does not tell what it has read.
        return ()
    same = list(map(eq, row.commits, last_commits))
    same += [True] * (len(row.commits) - len(same))
    if True not in same:
        return ()
    places = compress(enumerate(positions(row)), same)
    return places if row.wholly_read else [place for place in places if readable(row, place[0])]


def stable_offsets_due(
    measured: Measured, standing: Standing, topics: Mapping[str, TopicHistory], proofs: Mapping[str, Proofs]
) -> dict[str, list[int]]:
    """By topic, the partitions to ask for. A last stable offset never falls, so one above the groups stays so."""
    due: dict[str, list[int]] = {}
    for name, by_partition in standing.items():
        log = measured.reading.topics[name]
        known = topics[name].stable_for(log) if name in topics else {}
        for partition, firsts in by_partition.items():
            stable, end = known.get(partition, UNREADABLE), log.high_watermarks[partition]
            each = proofs.get(name, {}).get(partition, ())
            highest = next((at for first in firsts if (at := cleared_until(each, first)) < end), None)
            if highest is not None and stable < end and stable <= highest + MARKER:
                due.setdefault(name, []).append(partition)
    return due


class Tails:
    """Wants a fetch where a commit and the log end both stand still, unless a proof already serves."""

    def __init__(
        self, measured: Measured, topics: Mapping[str, TopicHistory], facts: TopicFacts, rules: Rules
    ) -> None:
        self._measured, self._topics, self._facts, self._rules = measured, topics, facts, rules
        self._known = {name: topics[name].proofs_for(log) for name, log in self._logs() if name in topics}
        self._firsts: dict[TailQuery, int] = {}
        """The position that each fetch is for. It may resume an earlier one."""
        self.proving: dict[str, set[int]] = {}
        """By topic, the partitions on which a later poll may yet prove that no record is left."""

    def queries(self, standing: Standing) -> list[TailQuery]:
        """The shortest tails first: they are the likeliest to hold nothing."""
        for name in filter(self._may_fetch, standing):
            for partition, firsts in standing[name].items():
                stands = self._end_stands(name, partition)
                if stands is not False and (wanted := dict(self._wanted(name, partition, firsts))):
                    self.proving.setdefault(name, set()).add(partition)
                    self._firsts.update(wanted if stands else {})
        return sorted(self._firsts, key=lambda query: query.end - query.position)[:_MOST_QUERIES]

    def proofs(self, answers: Iterable[TailAnswer], failed: Iterable[TailQuery]) -> dict[str, Proofs]:
        """By topic, the new proofs, and the old ones that still serve."""
        every = {name: dict(known) for name, known in self._known.items() if known}
        for query, clear_until, found_record in answers:
            proofs = every.setdefault(query.topic, {})
            goes_on = not found_record and query.position < clear_until < query.end
            proof = Proof(self._firsts[query], clear_until, found_record, _GOES_ON if goes_on else query.end)
            if not goes_on:
                self.proving[query.topic].discard(query.partition)
            others = [old for old in proofs.get(query.partition, ()) if old.first != proof.first]
            proofs[query.partition] = [*others, proof]
        for query in failed:
            self.proving[query.topic].discard(query.partition)
        return {name: self._serving(name, proofs) for name, proofs in every.items()}

    def _logs(self) -> Iterator[tuple[str, TopicReading]]:
        return ((name, self._measured.reading.topics[name]) for name in self._measured.rows)

    def _may_fetch(self, name: str) -> bool:
        if self._rules.tails == "permitted":
            return self._facts.may_read.get(name, name in self._topics and self._topics[name].may_read)
        return self._rules.tails == "always"

    def _end_stands(self, name: str, partition: int) -> bool | None:
        last_ends = self._topics[name].high_watermarks if name in self._topics else ()
        if partition < len(last_ends):
            return last_ends[partition] == self._measured.reading.topics[name].high_watermarks[partition]
        # A daemon's next poll will tell. A single read has no next one.
        return True if self._rules.tails == "always" or not self._rules.periodic else None

    def _wanted(self, name: str, partition: int, firsts: Sequence[int]) -> Iterator[tuple[TailQuery, int]]:
        end = self._measured.reading.topics[name].high_watermarks[partition]
        proofs, thrifty = self._known.get(name, {}).get(partition, ()), self._rules.tails != "always"
        for first in firsts:
            if thrifty and record_remains(proofs, first):
                return
            position = cleared_until(proofs, first)
            if position >= end or any(p.covers(first) and (p.found_record or p.end == end) for p in proofs):
                continue
            yield TailQuery(name, partition, position, end), first
            if thrifty:  # Should it find a record, that serves the lower positions too.
                return

    def _serving(self, name: str, proofs: Proofs) -> Proofs:
        """The last record that was found, and the proofs in which a group stands."""
        rows: list[Sequence[int]] = []
        serving = {}
        for partition, each in proofs.items():
            last_record = max((proof for proof in each if proof.found_record), default=None)
            if len(each) > 1 or last_record is None:
                rows = rows or [positions(row) for row in self._measured.rows[name].values()]
            if kept := [p for p in each if p is last_record or any(p.covers(row[partition]) for row in rows)]:
                serving[partition] = kept
        return serving
