"""Where groups stand still short of a log end, and what is worth asking Kafka there."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import eq

from lagexporter.lag.measure import Measured
from lagexporter.lag.offsets import positions, readable
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import TopicOffsets
from lagexporter.lag.topic_history import Proof, Proofs, TopicHistory, last_record
from lagexporter.lag.transactions import MARKER, cleared_until
from lagexporter.model.reading import UNREADABLE, TailAnswers, TailQuery

MOST_QUERIES = 500
_MOVED = -1
_GOES_ON = -1
"""As a proof's end: the fetch was getting on when its time ran out, so the next poll resumes it."""


class Tails:
    """Wants a fetch where a commit and the log end both stand still, unless a proof already serves."""

    def __init__(self, measured: Measured, topics: Mapping[str, TopicHistory], rules: Rules) -> None:
        self._rows, self._logs, self._rules = measured.rows, measured.reading.topics, rules
        self._topics = {name: topics.get(name) or TopicHistory() for name in measured.rows}
        self.standing = {name: found for name in measured.rows if (found := self._standing_on(name))}
        """By topic and partition, the positions, highest first."""
        self.proofs = {n: dict(t.still_true(t.proofs, self._logs[n])) for n, t in self._topics.items()}
        self.proving: defaultdict[str, set[int]] = defaultdict(set)
        """By topic, the partitions on which a later poll may yet prove that no record is left."""
        self._firsts: dict[TailQuery, int] = {}
        """The position that each fetch is for. It may resume an earlier one."""

    def _standing_on(self, name: str) -> dict[int, list[int]]:
        known, ends = self._topics[name].groups, self._logs[name].high_watermarks
        rows = [_unmoved(row, known[g].commits if g in known else ()) for g, row in self._rows[name].items()]
        by_partition: dict[int, list[int]] = {}
        for partition, of_all_groups in enumerate(zip(*filter(None, rows), strict=True)):
            end = ends[partition]
            if short_of_end := [position for position in set(of_all_groups) if _MOVED < position < end]:
                by_partition[partition] = sorted(short_of_end, reverse=True)
        return by_partition

    def queries(self, may_read: Mapping[str, bool]) -> list[TailQuery]:
        """The shortest tails first: they are the likeliest to hold nothing."""
        tails = self._rules.tails
        # Whether an end stands, a daemon's next poll will tell. A single read has no next one.
        is_patient = self._rules.periodic and tails != "always"
        for name, by_partition in self.standing.items():
            topic = self._topics[name]
            if tails == "never" or (tails == "permitted" and not may_read.get(name, topic.may_read)):
                continue
            last_ends, ends = topic.high_watermarks, self._logs[name].high_watermarks
            for partition, firsts in by_partition.items():
                is_new = partition >= len(last_ends)
                stands = is_new or last_ends[partition] == ends[partition]
                if stands and (wanted := self._wanted(name, partition, firsts)):
                    self.proving[name].add(partition)
                    self._firsts |= {} if is_new and is_patient else wanted
        return sorted(self._firsts, key=lambda query: query.end - query.position)[:MOST_QUERIES]

    def _wanted(self, name: str, partition: int, firsts: Sequence[int]) -> dict[TailQuery, int]:
        end, wanted = self._logs[name].high_watermarks[partition], dict[TailQuery, int]()
        proofs, thrifty = self.proofs[name].get(partition, ()), self._rules.tails != "always"
        for first in firsts:
            # A record that is found serves the lower positions too.
            if thrifty and (wanted or first <= last_record(proofs)):
                break
            position = cleared_until(proofs, first)
            is_settled = any(p.covers(first) and (p.found_record or p.end == end) for p in proofs)
            if position < end and not is_settled:
                wanted[TailQuery(name, partition, position, end)] = first
        return wanted

    def learn(self, fetched: TailAnswers) -> None:
        for query, clear_until, found_record in fetched.answers:
            goes_on = not found_record and query.position < clear_until < query.end
            proof = Proof(self._firsts[query], clear_until, found_record, _GOES_ON if goes_on else query.end)
            known = self.proofs[query.topic].get(query.partition, ())
            self.proofs[query.topic][query.partition] = [*(p for p in known if p.first != proof.first), proof]
            if not goes_on:
                self.proving[query.topic].discard(query.partition)
        for query in fetched.failures:
            self.proving[query.topic].discard(query.partition)
        self.proofs = {name: self._serving(name, proofs) for name, proofs in self.proofs.items()}

    def _serving(self, name: str, proofs: Proofs) -> dict[int, Sequence[Proof]]:
        """The last record that was found, and the proofs in which a group stands."""
        rows: list[Sequence[int]] = []
        serving: dict[int, Sequence[Proof]] = {}
        for partition, each in proofs.items():
            if len(each) == 1 and each[0].found_record:
                serving[partition] = each
                continue
            last = max((proof for proof in each if proof.found_record), default=None)
            rows = rows or [positions(row) for row in self._rows[name].values()]
            if kept := [p for p in each if p is last or any(p.covers(row[partition]) for row in rows)]:
                serving[partition] = kept
        return serving

    def stable_offsets_due(self) -> Iterator[tuple[str, int]]:
        """A last stable offset never falls, so one above the groups stays so."""
        for name, by_partition in self.standing.items():
            log, topic = self._logs[name], self._topics[name]
            known = topic.still_true(topic.stable, log)
            for partition, firsts in by_partition.items():
                stable, end = known.get(partition, UNREADABLE), log.high_watermarks[partition]
                if stable >= end:
                    continue
                each = self.proofs[name].get(partition, ())
                highest = next((at for first in firsts if (at := cleared_until(each, first)) < end), None)
                if highest is not None and stable <= highest + MARKER:
                    yield name, partition


def _unmoved(row: TopicOffsets, last_commits: Sequence[int]) -> Sequence[int]:
    """Each partition's position or _MOVED, or nothing if all have moved.

    With nothing to compare, as in a single probe, a commit is taken to stand still.
    """
    if row.share_lags is not None:  # Its start offset does not tell what it has read.
        return ()
    if row.wholly_read and row.commits == last_commits:
        return positions(row)
    same = [*map(eq, row.commits, last_commits), *[True] * (len(row.commits) - len(last_commits))]
    if True not in same:
        return ()
    each = enumerate(positions(row))
    return [first if same[p] and (row.wholly_read or readable(row, p)) else _MOVED for p, first in each]
