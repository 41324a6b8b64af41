"""A topic is deleted, or deleted and created again, while a wait is open."""

import os
import pty
import queue
import signal
import subprocess
import threading
from contextlib import contextmanager

import pytest

from lagexporter.service.oneshot import connect
from lagexporter.service.waits import Waits
from lagexporter.settings.load import settings_from
from lagexporter.views.sentences import reason_of
from lagexporter.waiting.targets import Target
from lagexporter.worker.supervisor import Worker
from tests.support.exporter import COMMAND, environment
from tests.support.kafka import commit, create_topic, delete_topic


@contextmanager
def watched_wait(lab, *args):
    """The command on a terminal, and a function that reads its progress until that has some words."""
    screen, terminal = pty.openpty()
    command = [*COMMAND, "wait", *args, "--timeout=90s", "--kafka.server", lab.bootstrap]
    process = subprocess.Popen(command, env=environment({"COLUMNS": 500}), stdout=terminal, stderr=terminal)
    os.close(terminal)

    def says(words):
        shown = ""
        while words not in shown:
            assert "eached after" not in shown, shown
            shown += os.read(screen, 4096).decode()

    try:
        yield process, says
    finally:
        process.kill()
        process.wait()
        os.close(screen)


def replace_and_read(lab, group, topic, records):
    delete_topic(lab, topic)
    create_topic(lab, topic, ends=[records])
    commit(lab, group, topic, records)


def test_unread_records_do_not_go_with_their_topic(lab, group_at):
    group, topic = group_at(2, [10])
    commit(lab, group, create_topic(lab, ends=[1]), 1)

    with watched_wait(lab, group) as (_, says):
        says("is 8 behind")
        delete_topic(lab, topic)
        says(f"topic {topic!r} was deleted while it had unread records")
        create_topic(lab, topic)
        says(f"topic {topic!r} was deleted and created again while it had unread records")


def test_a_replacement_that_has_grown_past_the_old_end_between_two_reads(lab, group_at):
    group, topic = group_at(2, [10])

    with watched_wait(lab, group, "--topic", topic) as (process, says):
        says("is 8 behind")
        process.send_signal(signal.SIGSTOP)
        replace_and_read(lab, group, topic, 30)
        process.send_signal(signal.SIGCONT)
        says("was deleted and created again")


def test_a_topic_that_was_read_to_its_end_may_go(lab, group_at):
    group, behind = group_at(2, [10])
    commit(lab, group, done := create_topic(lab, ends=[5]), 5)

    with watched_wait(lab, group) as (process, says):
        says("is 8 behind")
        delete_topic(lab, done)
        commit(lab, group, behind, 10)
        says("Reached after")
        assert process.wait() == 0


@pytest.fixture
def waits(lab):
    """As the daemon keeps them for its probes."""
    settings = settings_from({"kafka": {"server": [lab.bootstrap]}})
    with connect(settings) as client, Worker() as worker:
        yield Waits(client.cluster, worker, settings)


def test_of_waits_that_share_their_reads_only_those_from_before_the_replacement_fail(lab, waits, group_at):
    group, topic = group_at(2, [10])
    verdicts, replaced = queue.Queue(), threading.Event()

    def hold_up_the_reads(verdict):
        verdicts.put(verdict)
        replaced.wait(90)

    earlier = waits.submit(Target(group=group, max_lag=0, timeout=90), hold_up_the_reads)
    assert "is 8 behind" in reason_of(verdicts.get(timeout=90))
    replace_and_read(lab, group, topic, 30)
    later = waits.submit(Target(group=group, timeout=90))
    replaced.set()

    assert later.result().result == "reached"
    assert not earlier.outcome.done()
    assert "was deleted and created again" in reason_of(verdicts.get(timeout=90))
    earlier.outcome.cancel()
