"""Restarts with state in the simulation, which has what recordings lack: transactions, truncation and failed reads."""

from collections import Counter
from unittest import mock

import pytest

from lagexporter.state import writing
from lagexporter.state.format import parse
from lagexporter.state.reading import restored
from tests.simulation.episode import Episode
from tests.state.process import Process


class Restarting(Episode):
    """The referee is not told of these restarts, so it expects all that it would of one long run."""

    shift, restarts = 1000.0, 0

    def _poll(self, faults):
        if self.daemon.history.now and not self.cluster.clock_error and self.random.random() < 0.1:
            process = Process(0)
            process.poller.monitor = self.daemon
            with mock.patch.object(writing, "epoch_shift", return_value=self.shift):
                (stored,) = parse(b"".join(writing.state_of(process.fleet)))["clusters"]
            selection, now = process.poller.cluster.selection(), self.cluster.now + self.shift
            history, _ = restored(stored, self.rules, selection, self.shift, now)
            self.daemon = self.cluster.monitor(self.rules)
            self.daemon.begin_with(history)
            self.restarts += 1
        super()._poll(faults)


@pytest.mark.parametrize("seed", range(4))
def test_an_exporter_that_keeps_restarting_never_contradicts_the_truth(seed):
    episode = Restarting(seed, tally := Counter())
    episode.run()
    assert episode.restarts
    assert tally["ages"]
