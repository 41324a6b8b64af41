"""States that the AdminClient has no name for, or that a broker gives in place of the true one."""

import contextlib
import json
from dataclasses import replace

import pytest

from lagexporter.lab import clients
from tests.support.both_paths import agreed, daemons, next_polls, run_on_both
from tests.support.kafka import Member, commit, create_topic
from tests.support.puppet import Puppet, assignment
from tests.support.rewriting import DESCRIBE_GROUPS, LIST_GROUPS, edited, rewriting
from tests.support.tables import group_tool
from tests.support.waiting import until

G = "kafka_consumergroup_"


def test_a_kip_848_group_that_waits_for_a_member_is_reconciling(lab, exporter, group):
    topic = create_topic(lab, ends=[5, 5])
    commit(lab, group, topic, [1, 2])
    running = daemons(exporter, lab.bootstrap, f"--group.filter={group}", f"--topic.filter={topic}")
    with contextlib.closing(clients.consumer(lab.bootstrap, group, {"group.protocol": "consumer"})) as busy:
        busy.subscribe([topic], on_revoke=lambda *_: None)  # it gives up a partition only when it polls
        until(lambda: busy.poll(0.1) and len(busy.assignment()) == 2)
        with Member(lab, group, topic, protocol="consumer"):
            running["direct"].scrape_until(lambda scrape: scrape.value(G + "members") == 2)
            until(lambda: "Reconciling" in group_tool(lab, "--describe", "--state", "--group", group))
            scrapes = next_polls(running)
            described = run_on_both(lab.bootstrap, "describe", "--json", group)

    for path, state in ("direct", "Reconciling"), ("admin-client", "Unknown"):  # librdkafka has no such word
        assert scrapes[path].value(G + "info", type="consumer", state=state) == 1
        assert (scrapes[path].value(G + "members"), scrapes[path].value(G + "total_lag")) == (2, 7)
        assert json.loads(described[path].stdout)["groups"][0]["state"] == state


@pytest.fixture
def event_hubs(lab):
    """The address of a broker that calls the groups in `hidden` Dead and does not list them, and that set."""
    hidden = set()

    def unlisted(response):
        return replace(response, groups=tuple(g for g in response.groups if g.group_id not in hidden))

    def dead(response):
        def bury(found):
            return replace(found, group_state="Dead", protocol_type="", protocol_data="", members=())

        return replace(
            response, groups=tuple(bury(g) if g.group_id in hidden else g for g in response.groups)
        )

    def rewrite(api_key, version, frame):
        edit = {LIST_GROUPS: unlisted, DESCRIBE_GROUPS: dead}.get(api_key)
        return edited(api_key, version, frame, edit) if edit else frame

    with rewriting(lab, rewrite) as address:
        yield address, hidden


def test_a_group_that_its_broker_calls_dead_has_stopped(lab, exporter, event_hubs, group):
    address, hidden = event_hubs
    topic = create_topic(lab, ends=[10])
    seen, named, absent = (f"{group}-{ending}" for ending in ("seen", "named", "absent"))
    for name in seen, named:
        commit(lab, name, topic, 4)
    hidden.add(named)
    puppet = Puppet(lab, seen, topic).own(assignment(topic.encode(), 0))
    filters = f"--group.filter={group}", f"--topic.filter={topic}"
    names = f"--group.name={named}", f"--group.name={absent}"
    running = daemons(exporter, address, *filters, *names, "--status.window=1s")
    for daemon in running.values():
        daemon.scrape_until(lambda scrape: scrape.find(G + "status", consumergroup=seen, status="stalled"))

    puppet.leave()
    hidden.add(seen)

    scrape = agreed(running)
    assert scrape.value("lagexporter_poll_complete") == 1
    assert scrape.by("consumergroup", G + "total_lag") == {seen: 6, named: 6}
    assert scrape.by("consumergroup", G + "members") == {seen: 0, named: 0}
    assert scrape.by("consumergroup", G + "status", status="stopped") == {seen: 1, named: 1}
    assert scrape.by("consumergroup", G + "info", type="classic", state="Empty") == {seen: 1, named: 1}
    for result in run_on_both(address, "describe", named).values():
        assert result.returncode == 0
        assert f"'{named}' has no active members" in result.stdout
