"""Scrapes without pause, and has each new poll judged."""

import threading
import time

from tests.faults.judge import complaints
from tests.support.exporter import Scrape
from tests.support.waiting import until


class Watcher:
    def __init__(self, daemon, truth, began):
        self.scrapes, self.slowest = 0, 0.0
        self.polls = {}
        """The first scrape of each poll that was seen, by its number."""
        self._daemon, self._truth, self._began = daemon, truth, began
        self._last_asked = {}
        self._thaws = []
        self._failure = None
        self.excused = 0
        """Polls that are right only given what a thawed broker may say."""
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

    def thawing(self, frozen_at):
        """Kafka itself gives old answers until a thawed broker learns what has happened since."""
        self._thaws.append([frozen_at, time.monotonic(), float("inf")])

    def recovered(self):
        for thaw in self._thaws:
            thaw[2] = min(thaw[2], time.monotonic())

    def after(self, count):
        """The scrapes of the next `count` polls to end, as far as they are seen."""
        start = self._daemon.scrape().polls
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
        response = self._daemon.get("/metrics", timeout=30)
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
        frozen_at = [frozen for frozen, thawed, over in self._thaws if thawed <= answered and since <= over]
        facts = self._truth.between(min([since, *frozen_at]), answered)
        found = list(complaints(scrape, facts, age=answered - self._began, deposed_leader=bool(frozen_at)))
        if frozen_at and any(
            complaints(scrape, self._truth.between(since, answered), age=answered - self._began)
        ):
            self.excused += 1
        own = [line for line in scrape.text.splitlines() if line.startswith("lagexporter_")]
        assert not found, "\n".join([*found[:20], *own])
