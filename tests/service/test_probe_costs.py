"""What probes share, and what they give back."""

import asyncio
import gc
import queue
import threading
import weakref
from unittest import mock

import pytest
from aiohttp.test_utils import TestClient, TestServer

from lagexporter.model.policies import Matcher
from lagexporter.service import waits
from lagexporter.service.fleet import Fleet
from lagexporter.settings.load import settings_from
from lagexporter.waiting.reached import Wait
from lagexporter.waiting.targets import Target
from lagexporter.web import probe as route
from lagexporter.web.app import make_app
from tests.api.test_python_calls import workers
from tests.support.kafka import commit, produce, unique
from tests.support.waiting import until


@pytest.fixture
def fleet(lab):
    """As the daemon has it, with its polls not yet started."""
    policies = [{"group": "^(?P<team>[a-z]+)-", "window": "1m"}, {"topic": unique(), "window": "2m"}]
    filters = {"group.filter": "^(group|nobody)-", "probe.max-groups-per-second": 100}
    fleet = Fleet(
        settings_from({"kafka.server": lab.bootstrap, "poll.interval": 0.2, "policies": policies, **filters})
    )
    with fleet.workers.running():
        yield fleet


@pytest.fixture
def poller(fleet):
    return fleet.pollers[0]


@pytest.fixture
def monitors(monkeypatch):
    """The groups' histories that are still in memory, with no help from the collector of cycles."""
    alive, make = weakref.WeakSet(), waits.Monitor

    def watched(*arguments):
        monitor = make(*arguments)
        alive.add(monitor._history)
        return monitor

    monkeypatch.setattr(waits, "Monitor", watched)
    gc.disable()
    yield alive
    gc.enable()


def probe(poller, group):
    return poller.waits.submit(Target(group=group)).result().result


def test_no_probe_compiles_the_policies_again(poller, group_at):
    with mock.patch.object(Matcher, "__init__", autospec=True, side_effect=Matcher.__init__) as compiles:
        assert [probe(poller, name) for name in (group_at(3, [3])[0], "nobody-1")] == [
            "reached",
            "not_reached",
        ]
    assert compiles.call_count == 0


def test_a_large_idle_group_makes_way_and_is_freed_at_once(poller, group_at, monitors, monkeypatch):
    monkeypatch.setattr(waits, "_PARTITIONS_REMEMBERED", 4)
    monkeypatch.setattr(waits, "_LEAST_PER_GROUP", 1)
    assert probe(poller, "nobody-0") == "not_reached"
    until(lambda: not poller.waits._busy_groups())
    assert probe(poller, group_at(3, [3, 0, 0])[0]) == "reached"
    assert len(monitors) == 2
    until(lambda: not poller.waits._busy_groups())

    assert probe(poller, "nobody-1") == "not_reached"

    assert len(monitors) == 1


def test_the_worker_starts_with_a_probe_and_what_is_idle_expires(poller, group_at, monitors, monkeypatch):
    (done, _), (behind, _), others = group_at(3, [3]), group_at(0, [3]), set(workers())
    poller.start_worker()
    poller.start()
    until(lambda: poller.published.polls)
    (for_polls,) = set(workers()) - others

    assert probe(poller, done) == "reached"
    waiting = poller.waits.submit(Target(group=behind, timeout=90))
    polls = poller.published.polls
    until(lambda: poller.published.polls > polls + 1)
    assert (len(monitors), len(set(workers()) - others)) == (2, 2)

    monkeypatch.setattr(waits, "_IDLE", 1)
    until(lambda: len(monitors) == 1)
    assert not waiting.outcome.done()
    waiting.outcome.cancel()
    until(lambda: not monitors and set(workers()) - others == {for_polls})

    assert (probe(poller, done), poller.worker_restarts) == ("reached", 0)


def test_like_waits_are_judged_once_but_each_keeps_its_own_goal(lab, poller, group_at):
    group, topic = group_at(0, [5])
    verdicts, go_on = queue.Queue(), threading.Semaphore(0)

    def pause_the_reads(verdict):
        verdicts.put(verdict)
        go_on.acquire(timeout=90)

    def judgements_of_one_read():
        with mock.patch.object(Wait, "judge", autospec=True, side_effect=Wait.judge) as judge:
            go_on.release()
            verdicts.get(timeout=90)
        return judge.call_count

    def ask(**target):
        return [poller.waits.submit(Target(group=group, timeout=90 + n, **target)) for n in range(50)]

    earlier, limited = ask(), ask(max_lag=0)
    pacer = poller.waits.submit(Target(group=group, offset=99, timeout=200), pause_the_reads)
    verdicts.get(timeout=90)
    produce(lab, topic, 5)
    later, limited = ask(), limited + ask(max_lag=0)
    judgements_of_one_read()
    judgements_of_one_read()

    assert judgements_of_one_read() == len(["earlier", "limited", "pacer", "later"])
    commit(lab, group, topic, 5)
    go_on.release(1000)
    assert {ticket.result().result for ticket in earlier} == {"reached"}
    assert not any(ticket.outcome.done() for ticket in later + limited)
    commit(lab, group, topic, 10)
    assert {ticket.result().result for ticket in later + limited} == {"reached"}
    pacer.outcome.cancel()


def test_like_waits_share_one_answer_but_each_says_how_long_it_waited(fleet, poller, group_at):
    group, _ = group_at(0, [5])
    paused, go_on = threading.Event(), threading.Event()
    pacer = poller.waits.submit(Target(group=group, timeout=90), lambda _: paused.set() or go_on.wait(90))
    assert paused.wait(90)

    async def crowd():
        async with TestClient(TestServer(make_app(fleet))) as client:
            asked = [asyncio.ensure_future(client.get(f"/probe/offset?group={group}"))]
            await asyncio.to_thread(until, lambda: poller.waits.waiting == 2)
            asked += [asyncio.ensure_future(client.get(f"/probe/offset?group={group}")) for _ in range(20)]
            await asyncio.to_thread(until, lambda: poller.waits.waiting == 22)
            go_on.set()
            return [await (await each).json() for each in asked]

    with mock.patch.object(route, "verdict_document", wraps=route.verdict_document) as render:
        first, *others = asyncio.run(crowd())
    pacer.outcome.cancel()

    assert render.call_count == 1
    assert {body["behind"][0]["behind"] for body in (first, *others)} == {5}
    assert first["waited_seconds"] > others[-1]["waited_seconds"] > 0
