"""An exporter's process without Kafka: the real pollers, saving and restoring, on a clock that its polls set."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from unittest import mock

from lagexporter.cli.replay import replay
from lagexporter.service.fleet import Fleet
from lagexporter.service.recording import polls_in
from lagexporter.settings.load import settings_from
from lagexporter.state import keeper, writing
from tests.recordings.score import HERE

RECORDINGS = {file.name.removesuffix(".jsonl.gz"): file for file in sorted(HERE.glob("*/*.jsonl.gz"))}


@cache
def recording(name):
    return list(polls_in(RECORDINGS[name]))


class Process:
    """Starts at `now`, by the wall clock, on a machine that was booted five seconds before."""

    def __init__(self, now, sections=(), **state):
        kafka = {} if "clusters" in sections else {"kafka.server": "127.0.0.1:9"}
        self.fleet = Fleet(settings_from(kafka | dict(sections) | {"state": state}))
        self.now, self._shift, self.keeper = now, round(now) - 5.0, keeper.Keeper(self.fleet)
        self.poller = self.fleet.pollers[0]
        with self.clock():
            self.keeper.restore()

    @contextmanager
    def clock(self):
        shift, steady = (lambda: self._shift), (lambda: self.now - self._shift)
        with (
            mock.patch.multiple(keeper, epoch_shift=shift, steady_time=steady),
            mock.patch.multiple(writing, epoch_shift=shift),
        ):
            yield

    def poll(self, poll, poller=None):
        """A recorded poll, in place of what the poller's monitor would read."""
        self.now, poller = poll.timestamp, poller or self.poller
        steady = self.now - self._shift
        reading = replace(poll.reading, ends_read=(steady, steady), epoch_shift=self._shift)
        judged = replay([poll._replace(reading=reading)], self.fleet.settings, poller.monitor.history)
        with mock.patch.object(poller.monitor, "read_all", side_effect=lambda shard: next(judged)[1]):
            snapshot = poller._read()
        poller.journal.note(snapshot)
        return snapshot

    def save(self):
        with self.clock():
            self.keeper.save()

    def state(self):
        with self.clock():
            return b"".join(writing.state_of(self.fleet))
