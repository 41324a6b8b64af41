"""The rules for share groups, whose stored start offset trails their acknowledgements."""

from array import array

from lagexporter.lag.history import History
from lagexporter.lag.parts import partitions
from lagexporter.lag.rules import Rules
from lagexporter.lag.snapshot import Status
from lagexporter.model.reading import NO_COMMIT, UNREADABLE, Reading
from tests.support.world import assess, group_reading, topic_reading


class Polls:
    def __init__(self):
        self.now, self.history = 1000.0, History(Rules(tolerance=1, window=60, resolution=15))

    def row(self, *, end, start, lag, log_start=0):
        self.now += 15
        lags = {"t": array("q", [lag])}
        group = group_reading("g", {"t": [start]}, {"t": [0]}, type="share", share_lags=lags)
        topics = {"t": topic_reading("t", [end], [log_start])}
        reading = Reading(True, topics=topics, groups=[group], ends_read=(self.now, self.now))
        return assess(self.history, reading).groups["g"].topics[0]


def test_a_start_that_trails_is_no_backlog():
    row = Polls().row(end=10, start=0, lag=0)
    assert (row.offsets.lag, row.age, row.status) == (0, (0, 0), Status.CAUGHT_UP)


def test_it_stalls_only_when_its_start_stands_and_its_lag_does_not_fall():
    polls = Polls()
    falling = [polls.row(end=100, start=0, lag=lag).status for lag in range(100, 20, -10)]
    standing = [polls.row(end=100 + more, start=0, lag=30 + more).status for more in range(4)]
    assert Status.STALLED not in falling + standing[:3]
    assert standing[3] == Status.STALLED


def test_the_age_lies_between_that_of_the_start_and_that_of_the_end_minus_the_lag():
    polls = Polls()
    for end in 0, 10, 20, 30:
        polls.row(end=end, start=0, lag=end)
    # Offset 5 was written 45 to 60 s ago, and offset 25 was 15 to 30 s ago.
    assert polls.row(end=30, start=5, lag=5).age == (15, 60)


def test_only_a_loss_that_the_lag_proves_is_reported():
    assert Polls().row(end=100, start=0, lag=10, log_start=50).offsets.lost == 0
    assert Polls().row(end=100, start=0, lag=70, log_start=50).offsets.lost == 20


def test_without_the_brokers_lag_there_is_none():
    row = Polls().row(end=10, start=4, lag=UNREADABLE)
    assert (row.offsets.lag, row.age, row.status) == (None, None, Status.UNKNOWN)


def test_a_partition_that_has_no_start_yet_is_as_old_as_its_first_record():
    polls = Polls()
    rows = [polls.row(end=end, start=NO_COMMIT, lag=UNREADABLE) for end in (0, 10, 20)]
    (only,) = partitions(group_reading("g", {}, {}), rows[-1])
    assert only.age == (15, 30)


def test_an_overtaken_share_group_whose_lag_was_read_before_its_log_end():
    """The end minus the lag then seems to go backwards."""
    history = History(Rules(tolerance=1, window=300, resolution=15))
    polls = [
        ([0, 0], [100, 500], 1000, [900, 500]),
        ([0, 0], [101, 500], 1100, [999, 605]),
        ([103, 0], [104, 500], 1200, [1096, 708]),
    ]
    for step, (log_starts, starts, end, lags) in enumerate(polls):
        group = group_reading(
            "g", {"t": starts}, {"t": [0, 1]}, type="share", share_lags={"t": array("q", lags)}
        )
        topics = {"t": topic_reading("t", [end, end], log_starts)}
        snapshot = assess(history, Reading(True, topics=topics, groups=[group], ends_read=(15 * step,) * 2))

    assert snapshot.groups["g"].total_lag == 1804
