"""What a scrape must satisfy, given what was true while its poll ran."""

import math
from collections import defaultdict

from tests.faults import sharing, traffic
from tests.faults.thaws import old_answers

G = "kafka_consumergroup_"
END, COMMIT, LAG = "kafka_topic_partition_current_offset", G + "current_offset", G + "lag"


def is_whole(scrape):
    return scrape.value("lagexporter_up") == scrape.value("lagexporter_poll_complete") == 1


class Judge:
    """Holds polls against the truth. Times are on the truth's clock."""

    def __init__(self, truth, began, left_out=()):
        """`left_out` are the groups that the exporter is told to leave out."""
        self._truth, self._began, self._left_out = truth, began, left_out
        self.thaws = []
        self.excused = 0
        """Polls that are right only given what a thawed broker may say."""

    def complaints(self, scrape, since, until):
        """What is wrong with a poll that ran within that span."""
        facts, age = self._truth.between(since, until), until - self._began
        facts = {key: held for key, held in facts.items() if key[0] not in self._left_out}
        found = list(complaints(scrape, facts, age=age))
        thaws = [thaw for thaw in self.thaws if thaw.touches(since, until)]
        if found and thaws:
            found = list(complaints(scrape, facts, age=age, old=old_answers(thaws, self._truth, until)))
            self.excused += not found
        return found


def complaints(scrape, facts, *, age, old=None):
    """`facts` is from Truth.between. `age` is how long the run has lasted, and so bounds every age.

    `old` is from `old_answers`. It excuses those offsets, and a commit's being ahead of such an end, and no more.
    """
    old = old or {}
    offsets, lags = _by_key(scrape, END) | _by_key(scrape, COMMIT), _by_key(scrape, LAG)
    certain = {key for key, held in facts.items() if all(fact and fact.certain for fact in held)}
    yield from _false_offsets(offsets, facts, old)
    yield from _false_lags(offsets, lags)
    yield from _false_share_lags(lags, facts, old)
    yield from _false_sums(scrape, offsets, lags, certain)
    yield from _false_aheads(scrape, offsets, old)
    yield from _false_gauges(scrape, age)
    if is_whole(scrape):
        for key in sorted(certain, key=str):
            if key not in (lags if key[0] else offsets):
                yield f"{key} is missing from a poll that is called complete"
        totals = scrape.by("consumergroup", G + "total_lag")
        for group in {key[0] for key in certain if key[0]} - totals.keys():
            yield f"{group} has no total in a poll that is called complete"
    if not scrape.value("lagexporter_up") and (offsets or lags):
        yield "offsets are exported by a poll that did not reach the cluster"


def _by_key(scrape, name):
    return {
        (each.labels.get("consumergroup"), each.labels["topic"], int(each.labels["partition"])): each.value
        for each in scrape.find(name)
        if not each.labels["topic"].startswith("__")
    }


def _held(key, facts, old):
    return [fact for fact in (*old.get(key, ()), *facts.get(key, ())) if fact]


def _false_offsets(offsets, facts, old):
    for key, value in offsets.items():
        held = _held(key, facts, old)
        if not any(fact.low <= value <= fact.high for fact in held):
            yield f"{key} is exported as {value}, but was {held[:1]} to {held[-1:]}"


def _false_lags(offsets, lags):
    for key, lag in lags.items():
        if key[0] in sharing.GROUPS:
            continue
        end, commit = offsets.get((None, *key[1:])), offsets.get(key)
        if end is None or commit is None or lag != max(end - commit, 0):
            yield f"{key} has lag {lag} with end {end} and commit {commit}"


def _false_share_lags(lags, facts, old):
    """The broker counts them, from a log end that it reads for itself."""
    for key, lag in lags.items():
        if key[0] not in sharing.GROUPS:
            continue
        ends, starts = _held((None, *key[1:]), facts, old), _held(key, facts, old)
        possible = (
            (end.low - start.high, end.high - (start.high if start.certain else 0))
            for end in ends
            for start in starts
        )
        if not any(least <= lag <= most for least, most in possible):
            yield f"{key} has lag {lag} with end {ends[:1]} to {ends[-1:]} and start {starts[-1:]}"


def _false_sums(scrape, offsets, lags, certain):
    commits = {key: value for key, value in offsets.items() if key[0]}
    parts = defaultdict(set)
    for key in certain | commits.keys():
        parts[key[0], key[1]].add(key)
        parts[key[0], None].add(key)
    for name, values in (G + "lag_sum", lags), (G + "total_lag", lags), (COMMIT + "_sum", commits):
        for sample in scrape.find(name):
            keys = parts[sample.labels["consumergroup"], sample.labels.get("topic")]
            if not keys or not keys <= values.keys():
                yield f"{sample} is exported without {keys - values.keys() or 'any part'}"
            elif sample.value != sum(values[key] for key in keys):
                yield f"{sample} is not the sum of its partitions"


def _false_aheads(scrape, offsets, old):
    """No group here commits beyond an end, so it can only seem to be ahead of an old one."""
    explained = defaultdict(int)
    for (group, topic, partition), commit in offsets.items():
        end = None, topic, partition
        if group and end in old and end in offsets:
            explained[group, topic] += max(commit - offsets[end], 0)
    for sample in scrape.find(G + "ahead_offsets"):
        if sample.value > explained[sample.labels["consumergroup"], sample.labels["topic"]]:
            yield f"{sample} is not true"


def _false_gauges(scrape, age):
    for sample in scrape:
        family, value = sample.name.removeprefix(G), sample.value
        resting = sample.labels.get("consumergroup") not in {*traffic.GROUPS, *sharing.GROUPS}
        if (
            (sample.name.startswith("kafka_") and (value < 0 or math.isnan(value)))
            or (family in ("lost_offsets", "kafka_topic_partition_oldest_offset") and value)
            or (family in ("lag_seconds", "stalled_seconds") and value > age)
            or (family == "members" and resting and value)
            or (family == "status" and resting and sample.labels["status"] in ("rewound", "stalled", "ahead"))
        ):
            yield f"{sample} is not true"
