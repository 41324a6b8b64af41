"""Scrapes without pause, and has each new poll judged."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.faults.judge import Judge
from tests.faults.thaws import Thaw
from tests.support.exporter import Scrape
from tests.support.waiting import until


def on_each(watchers, step):
    """What `step(watcher)` gives for each. They go side by side, so that none gains polls by waiting its turn."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(step, watchers))


class Watcher:
    def __init__(self, daemon, truth, began, left_out=()):
        self.scrapes, self.slowest = 0, 0.0
        self.polls = {}
        """The first scrape of each poll that was seen, by its number."""
        self.judge = Judge(truth, began, left_out)
        self.daemon, self._began = daemon, began
        self._last_asked = {}
        self._failure = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, kind, *_):
        self._stopping.set()
        self._thread.join()
        if kind is None:
            self._check()

    def thawing(self, keys, frozen_at):
        """Call just before a broker is thawed, with the keys that it held when it froze."""
        self.judge.thaws.append(Thaw(keys, frozen_at, time.monotonic()))

    def recovered(self):
        for thaw in self.judge.thaws:
            thaw.recovered_at = min(thaw.recovered_at, time.monotonic())

    def after(self, count):
        """The scrapes of the next `count` polls to end, as far as they are seen."""
        start = self.daemon.scrape().polls
        until(lambda: self._check() or max(self.polls.copy(), default=0) >= start + count, timeout=180)
        return [scrape for number, scrape in self.polls.copy().items() if number > start]

    def _check(self):
        if self._failure:
            raise RuntimeError(f"a scrape failed: {self._failure}") from self._failure

    def _run(self):
        try:
            while not self._stopping.wait(0.1):
                self._scrape()
        except Exception as failure:
            self._failure = failure

    def _scrape(self):
        asked = time.monotonic()
        response = self.daemon.get("/metrics", timeout=30)
        answered = time.monotonic()
        assert response.status == 200
        self.scrapes, self.slowest = self.scrapes + 1, max(self.slowest, answered - asked)
        scrape = Scrape(response.text)
        self._last_asked[scrape.polls] = asked
        if scrape.polls and scrape.polls not in self.polls:
            self._judge(scrape, answered)
            self.polls[scrape.polls] = scrape

    def _judge(self, scrape, answered):
        # This poll began after the one before it had ended, which no scrape that shows an earlier one saw.
        earlier = (asked for number, asked in self._last_asked.items() if number <= scrape.polls - 2)
        since = max(earlier, default=self._began)
        own = [line for line in scrape.text.splitlines() if line.startswith("lagexporter_")]

        def is_right():
            found = self.judge.complaints(scrape, since, answered)
            assert not found, "\n".join([*found[:20], *own])
            return True

        until(
            is_right, timeout=20
        )  # The span is fixed, but the producer learns late of a duplicate within it.
