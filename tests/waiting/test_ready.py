"""The target `ready`, and the consumer on `latest` that it is for."""

import asyncio
import json

import pytest

import lagexporter
from tests.support.exporter import call
from tests.support.kafka import Member, commit, create_topic, produce, settled, unique

LATEST = {"auto.offset.reset": "latest"}


def wait(lab, *args):
    ended = call("wait", *args, "--json", "--kafka.server", lab.bootstrap)
    answer = json.loads(ended.stdout)
    return ended.returncode, answer["reason"], answer["hint"]


def test_a_consumer_on_latest_that_joined_too_late_gets_a_hint(lab):
    group, topic = unique(), create_topic(lab, ends=[5, 5])
    with Member(lab, group, topic, config=LATEST) as member:
        produce(lab, topic, 4)
        member.commit(9)

        for target in (), ("--max-lag=0",), (f"--at={topic}:1:5",):
            code, reason, hint = wait(lab, group, *target, "--timeout=0")

            assert (code, f"{topic}:1 has no commit" in reason) == (1, True)
            assert "auto.offset.reset" in (hint or "")


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_ready_is_an_owner_for_every_partition_whatever_is_unread(lab, protocol):
    group, topic, other = unique(), create_topic(lab, ends=[5, 0, 0]), create_topic(lab, partitions=2)
    asked = {"bootstrap_servers": lab.bootstrap, "ready": True}

    def refusal(**target):
        with pytest.raises(lagexporter.WaitTimeoutError) as raised:
            lagexporter.wait(group, timeout=0, **asked, **target)
        return raised.value.reason

    with Member(lab, group, topic, protocol=protocol, config=LATEST) as member:
        ready = asyncio.run(lagexporter.wait_async(group, topic=topic, **asked))
        settled([member], 3)

        assert (ready.state, [bool(one.owner) for one in ready.partitions]) == ("Stable", [True] * 3)
        assert wait(lab, group, "--ready", "--timeout=0")[0] == 0
        held = call("wait", group, "--ready", "--json", "--kafka.server", lab.bootstrap)
        assert json.loads(held.stdout)["waited_seconds"] >= 2, "a new owner may not have its position yet"
        assert refusal(topic=[topic, other]) == f"{other}:0 has no owner; {other}:1 has no owner"
        assert refusal(max_lag=0).startswith("the backlog is 5")
        member.commit(5)

    assert refusal() == f"group {group!r} has no members"


def test_a_group_that_never_joins_is_never_ready(lab):
    group, topic = unique(), create_topic(lab, ends=[3])
    commit(lab, group, topic, 3)

    assert wait(lab, group, "--ready", "--timeout=0") == (1, f"group {group!r} has no members", None)
