"""The real routes over polls that a test supplies: for fixed clocks, mixed faults and sizes that the lab is slow at."""

import asyncio
import contextlib
import threading
from array import array
from dataclasses import replace

from aiohttp import web

from lagexporter.lag.history import History
from lagexporter.lag.rules import Rules
from lagexporter.model.policies import Entry
from lagexporter.model.reading import (
    NO_COMMIT,
    UNREADABLE,
    GroupReading,
    Member,
    Problem,
    Reading,
    TopicReading,
)
from lagexporter.service.fleet import Fleet
from lagexporter.settings.load import settings_from
from lagexporter.views.published import Published
from lagexporter.web.app import make_app
from tests.support.exporter import get
from tests.support.world import assess

START = 1_700_000_000.0


@contextlib.contextmanager
def serving(app):
    """The URL of an aiohttp application on a thread of its own."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    runner = web.AppRunner(app, shutdown_timeout=0.2)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.TCPSite(runner, "127.0.0.1", 0).start(), loop).result()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class Stage:
    """An exporter whose poller never runs, and so never connects. `poll` stands in for it."""

    url = None

    def __init__(self, **sections):
        settings = settings_from({"kafka": {"server": ["127.0.0.1:9"]}, "poll": {"interval": 1}} | sections)
        self.fleet = fleet = Fleet(settings)
        (self.poller,) = fleet.pollers
        self.app = make_app(fleet)
        self._history = History(Rules(tolerance=0, window=60, resolution=15))

    def go_by(self, **rules):
        self._history.rules = replace(self._history.rules, **rules)

    def poll(self, now, topics, groups, problems=(), **more):
        reading = Reading(
            reached=True,
            topics={each.name: each for each in topics},
            groups=groups,
            ends_read=(now, now),
            problems=problems,
            **more,
        )
        snapshot = replace(
            assess(self._history, reading), explanation="broker 2 is silent" if problems else None
        )
        self.poller.journal.note(snapshot)
        self.poller.published = Published(
            self.poller.cluster.name, snapshot, changes=self.poller.journal.changes
        )

    def get(self, path):
        return get(self.url + path)


def topic(name, ends):
    zeros, ends = array("q", [0] * len(ends)), array("q", ends)
    return TopicReading(name, zeros, zeros, zeros, zeros, zeros, ends, ends)


def group(name, members=(), **commits):
    commits = {topic: array("q", offsets) for topic, offsets in commits.items()}
    return GroupReading(name, "classic", "Stable" if members else "Empty", members, commits)


def left_topic(stage, names, start=START):
    """Groups with a backlog on `orders`, whose members read only another topic."""
    reader = (Member("app-1", "app", "/192.0.2.7", {"other": [0]}),)
    for step in range(8):
        groups = [group(name, reader, orders=[0], other=[5]) for name in names]
        stage.poll(start + 15 * step, [topic("orders", [900]), topic("other", [5])], groups)


def mixed_polls(stage, start=START):
    """Six polls, 15 s apart. The last is partial."""
    owner = Member("app-1", "app", "/192.0.2.7", {"orders": [0]})
    for step in range(6):
        last = step == 5
        end = 10 * step
        stage.poll(
            start + 15 * step,
            [topic("orders", [end, 0]), topic("audit", [5, UNREADABLE if last else 5])],
            [
                group("billing", (owner,), orders=[4 * step, NO_COMMIT]),
                group("done", orders=[end, 0]),
                group("parked", orders=[0, 0]),
                group("auditor", audit=[2, 5]),
                GroupReading("secret", failure="denied"),
                group("new", (owner,)),
            ],
            [Problem("log_ends", "timed_out", 1, "audit:1")] if last else (),
        )


LONG_GROUP = "checkout-order-enrichment-service-production-eu-central-1"
LONG_TOPIC = "com.example.checkout.orders.enriched.v2.production"
LONG_CLIENT = "consumer-checkout-order-enrichment-service"


def member(client, number, **assignment):
    client_id = f"{client}-{number}"
    consumer_id = f"{client_id}-{number:08x}-7c1e-4b5a-9d3f-2e8a6b4c0d1f"
    return Member(consumer_id, client_id, f"/192.0.2.{number}", assignment)


def incidents(stage, start=START):
    """Three minutes of four teams: a stuck partition, a hot one, too few members, a stopped and a healthy group."""
    stage.go_by(
        tolerance=1,
        policies=[
            Entry("^payments-cards", labels={"tier": "gold"}, values={"objective": 30}),
            Entry("^search", labels={"note": "<b>a=b</b>"}),
            Entry("^(?P<team>[a-z]+)-"),
        ],
    )
    cards = (member("cards", 1, cards=[0, 1, 2]),)
    checkout = tuple(member(LONG_CLIENT, n + 1, **{LONG_TOPIC: [n]}) for n in range(3))
    indexer = (member("indexer", 1, pages=[0, 1, 2, 3], synonyms=[0]),)
    for step in range(13):
        few, many = 60 * step, 10**9 + 150 * step
        topics = [
            topic("cards", [few] * 3),
            topic(LONG_TOPIC, [many, many, many + 1_237_390 + 1350 * step]),
            topic("pages", [240 * step] * 4),
            topic("synonyms", [4]),
        ]
        groups = [
            group("payments-cards", cards, cards=[few, min(few, 120), few]),
            group("payments-ledger", cards, cards=[few, few, max(few - 1, 0)]),
            group(LONG_GROUP, checkout, **{LONG_TOPIC: [many, many, many + 300 * step]}),
            group("search-indexer", indexer, pages=[90 * step] * 4, synonyms=[4]),
            group("nightly-report", synonyms=[1]),
        ]
        stage.poll(start + 15 * step, topics, groups)


def crowd(stage, now, count=20_000):
    """Group number n is n behind."""
    groups = [group(f"group-{n:05}", orders=[count - n]) for n in range(count)]
    stage.poll(now, [topic("orders", [count])], groups)


def kinds(stage, start=START):
    """A share group, a Streams group that hides a topic, Connect's workers, and a group behind a transaction."""
    readers = tuple(member("reader", n, orders=[0]) for n in (1, 2))
    share = replace(group("queue", readers, orders=[0]), type="share", share_lags={"orders": array("q", [4])})
    streams = replace(
        group("app", orders=[7]), type="streams", state="Unknown", members=None, hides_topics=True
    )
    connect = replace(group("workers", (member("worker", 1),)), protocol="connect")
    blocked = group("blocked", readers[:1], orders=[3])
    stage.poll(start, [topic("orders", [10])], [share, streams, connect, blocked])
    stage.poller.published.snapshot.groups["blocked"].topics[0].blocked = {0: 7}
