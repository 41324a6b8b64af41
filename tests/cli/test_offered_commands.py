"""A command that we offer must name the group that it is about. tests/views/page has the page's."""

import pytest

from tests.support.exporter import run
from tests.support.kafka import Member, committed, create_topic, unique
from tests.support.shells import AWKWARD_NAMES, arguments_of, deleting
from tests.support.staged import Stage, left_topic, serving

UNSAYABLE = ["ends\n", "a\0b"]


@pytest.fixture(scope="module")
def daemon():
    staged = Stage(poll={"interval": "1h"})
    left_topic(staged, [*AWKWARD_NAMES, *UNSAYABLE])
    with serving(staged.app) as url:
        yield url


def test_a_shell_reads_back_each_name_or_there_is_no_command(daemon):
    lines = run("describe", "--wide", "--exporter", daemon).stdout.split("\n")

    advice = [line for line in lines if "delete these offsets" in line]
    offered = [arguments_of(line) for line in advice if "--group" in line]
    assert sorted(offered) == sorted(deleting(name, "orders") for name in AWKWARD_NAMES)
    assert len(advice) == len(offered) + len(UNSAYABLE)
    assert any("--group 'счёт-注文' " in line for line in advice)


def test_kafkas_tool_deletes_the_offsets_that_explain_means(lab):
    group, left, kept = unique("a\tb\nc\u00a0d"), create_topic(lab, ends=[500]), create_topic(lab)
    with Member(lab, group, kept) as member:
        member.commit(1, left)
        explained = run("explain", group, "--for=5s", "--kafka.server", lab.bootstrap).stdout
        (advice,) = (line for line in explained.split("\n") if "--delete-offsets" in line)
        arguments = arguments_of(advice.replace("HOST:PORT", lab.bootstrap))
        assert arguments == deleting(group, left, lab.bootstrap)

        lab.tool("org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", *arguments)

        assert committed(lab, group, left) == [None]
