"""A command that we offer must name the group that it is about. tests/views/page has the page's."""

import contextlib
from array import array
from dataclasses import replace

import pytest

from lagexporter.lab import clients
from lagexporter.views.documents import group_document
from tests.support import wire
from tests.support.exporter import call
from tests.support.kafka import Member, commit, committed, create_topic, unique
from tests.support.shells import AWKWARD_NAMES, arguments_of, deleting
from tests.support.staged import START, Stage, left_topic, member, serving, topic
from tests.support.staged import group as group_reading
from tests.support.waiting import until

UNSAYABLE = ["ends\n", "a\0b"]


@pytest.fixture(scope="module")
def daemon():
    staged = Stage(poll={"interval": "1h"})
    left_topic(staged, [*AWKWARD_NAMES, *UNSAYABLE])
    with serving(staged.app) as url:
        yield url


def test_a_shell_reads_back_each_name_or_there_is_no_command(daemon):
    lines = call("describe", "--wide", "--exporter", daemon).stdout.split("\n")

    advice = [line for line in lines if "delete these offsets" in line]
    offered = [arguments_of(line) for line in advice if "--group" in line]
    assert sorted(offered) == sorted(deleting(name, "orders") for name in AWKWARD_NAMES)
    assert len(advice) == len(offered) + len(UNSAYABLE)
    assert any("--group 'счёт-注文' " in line for line in advice)


def test_kafkas_tool_deletes_the_offsets_that_explain_means(lab):
    group, left, kept = unique("a\tb\nc\u00a0d"), create_topic(lab, ends=[500]), create_topic(lab)
    with Member(lab, group, kept) as member:
        member.commit(1, left)
        explained = call("explain", group, "--for=5s", "--kafka.server", lab.bootstrap).stdout
        (advice,) = (line for line in explained.split("\n") if "--delete-offsets" in line)
        arguments = arguments_of(advice.replace("HOST:PORT", lab.bootstrap))
        assert arguments == deleting(group, left, lab.bootstrap)

        lab.tool("org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", *arguments)

        assert committed(lab, group, left) == [None]


def advice_for(kind, name, left):
    """What a group of this type is told, whose member reads another topic. Only its name and type matter."""
    staged = Stage()
    reader = (member("app", 1, other=[0]),)
    for step in range(8):
        reading = replace(group_reading(name, reader, **{left: [0]}, other=[5]), type=kind)
        if kind == "share":
            reading.share_lags = {left: array("q", [900]), "other": array("q", [0])}
        staged.poll(START + 15 * step, [topic(left, [900]), topic("other", [5])], [reading])
    topics = group_document(staged.poller.published.snapshot.groups[name])["topics"]
    return next(each["advice"] for each in topics if each["cause"] == "left_topic")


def follow(lab, advice, kind, tool, *more):
    arguments = arguments_of(advice.replace("HOST:PORT", lab.bootstrap), kind)
    arguments = [each for each in arguments if not (more and each == "--dry-run")]
    return lab.tool(f"org.apache.kafka.tools.{tool}", *arguments, *more)


@pytest.mark.skipif(not clients.HAS_SHARE_CONSUMER, reason="this client has no share consumer")
def test_kafkas_tool_deletes_a_share_groups_offsets(lab):
    group = unique("group")
    left = create_topic(lab, ends=[5])
    advice, tool = advice_for("share", group, left), "consumer.group.ShareGroupCommand"
    with contextlib.closing(clients.share_consumer(lab.bootstrap, group, left)) as sharer:
        until(lambda: list(sharer.poll(0.2)))
        assert "The group is not empty" in follow(lab, advice, "share", tool).stdout
    assert "stop all members and delete" in advice
    assert until(lambda: wire.share_lags(lab.nodes[0], group))

    until(lambda: follow(lab, advice, "share", tool) and not wire.share_lags(lab.nodes[0], group))


def test_kafkas_tool_deletes_a_streams_groups_offsets(lab):
    group = unique("group")
    left, kept = create_topic(lab, ends=[5]), create_topic(lab)
    commit(lab, unique(), kept, 0)  # Makes Kafka create its offsets topic.
    joined, epoch = wire.join_streams_group(lab.nodes[0], group, kept)
    wire.commit(lab.nodes[0], group, left, 1, member=joined, epoch=epoch)
    assert committed(lab, group, left) == [1]

    follow(lab, advice_for("streams", group, left), "streams", "streams.StreamsGroupCommand")

    assert committed(lab, group, left) == [None]


def test_kafkas_tool_resets_only_the_commits_that_are_ahead(lab):
    group = unique("group")
    orders = create_topic(lab, ends=[50, 50, 50])
    commit(lab, group, orders, [500, 20, 51])
    described = call("describe", group, "--wide", "--kafka.server", lab.bootstrap).stdout
    (advice,) = (line for line in described.split("\n") if "--reset-offsets" in line)
    assert "--execute in place of --dry-run" in advice

    follow(lab, advice, "consumer", "consumer.group.ConsumerGroupCommand", "--execute")

    assert committed(lab, group, orders, 3) == [0, 20, 0]
