"""One scene on older releases of Kafka. `OLDER_KAFKA="2.2.2 3.4.1"` tries others."""

import pytest

from tests.support.both_paths import agreed, daemons, run_on_both
from tests.support.kafka import Member, commit, create_topic, settled
from tests.support.older import RELEASES, older_kafka
from tests.support.puppet import Puppet, assignment
from tests.support.tables import rows

pytestmark = [pytest.mark.cluster, pytest.mark.long]

G = "kafka_consumergroup_"


@pytest.fixture(scope="module", params=RELEASES)
def kafka(request):
    """`live` has a member and is 7 behind, `left` had one and is 5 behind, and `simple` never joined."""
    with older_kafka(request.param) as kafka:
        create_topic(kafka, "orders", ends=[10, 5])
        commit(kafka, "simple", "orders", [10, 5])
        with Member(kafka, "left", "orders") as member:
            member.commit([5, 5])
        with Member(kafka, "live", "orders", client_id="reader") as member:
            settled([member], 2)
            member.commit([4, 4])
            yield kafka


def test_the_daemon_exports_lag_and_members(kafka, exporter):
    scrape = agreed(daemons(exporter, kafka.bootstrap, "--metrics.owners"))

    assert scrape.value("lagexporter_poll_complete") == 1
    assert scrape.by("partition", G + "lag", consumergroup="live") == {"0": 6, "1": 1}
    assert scrape.by("consumergroup", G + "total_lag") == {"live": 7, "left": 5, "simple": 0}
    assert scrape.by("consumergroup", G + "members") == {"live": 1, "left": 0, "simple": 0}
    assert scrape.by("partition", G + "partition_owner", client_id="reader") == {"0": 1, "1": 1}
    assert scrape.value(G + "lag_seconds", consumergroup="live") > 0
    assert {tuple(each.labels.values()) for each in scrape.find(G + "info")} == {
        ("live", "Stable", "classic"),
        ("left", "Empty", "classic"),
        ("simple", "Empty", "simple"),
    }


def test_describe_shows_lag_and_owners_and_knows_a_missing_group(kafka):
    direct, admin_client = run_on_both(kafka.bootstrap, "describe", "live", "left", "absent").values()

    assert [cells[2:6] + cells[8:] for cells in rows(direct.stdout, "live")] == [
        ["0", "4", "10", "6", "reader"],
        ["1", "4", "5", "1", "reader"],
    ]
    assert "'left' has no active members" in direct.stdout
    assert direct.stdout == admin_client.stdout
    for result in direct, admin_client:
        assert (result.returncode, result.stderr) == (1, "Consumer group 'absent' does not exist.\n")


def test_a_wait_tells_how_far_behind_a_group_is(kafka):
    for result in run_on_both(kafka.bootstrap, "wait", "live", "--max-lag=6", "--timeout=0").values():
        assert result.returncode == 1
        assert "the backlog is 7, and max_lag is 6" in result.stderr
    for result in run_on_both(kafka.bootstrap, "wait", "simple").values():
        assert result.returncode == 0, result.stderr


def test_check_misses_no_right_on_a_broker_without_acls(kafka):
    """Before Kafka 2.3 a broker does not tell what we may do."""
    for result in run_on_both(kafka.bootstrap, "check", "--lag.read-tail").values():
        assert {line.split()[0] for line in result.stdout.splitlines()} == {"ok"}, result.stdout
        assert "sees 1 broker, 2 topics, 3 groups" in result.stdout
        assert result.returncode == 0


def test_a_stalled_group_does_not_seem_stopped_while_it_rebalances(kafka, exporter):
    """These releases blank all assignments until a rebalance is over."""
    commit(kafka, "stuck", "orders", [0, 0])
    puppet = Puppet(kafka, "stuck", "orders").own(assignment(b"orders", 0, 1))
    running = daemons(exporter, kafka.bootstrap, "--group.filter=stuck", "--status.window=1s")
    for daemon in running.values():
        scrape = daemon.scrape_until(lambda scrape: scrape.find(G + "status", status="stalled"))
        assert scrape.value(G + "idle_members") == scrape.value(G + "unassigned_partitions") == 0

    def assert_ownership_unknown(state, members):
        for daemon in running.values():
            daemon.scrape_until(lambda scrape: scrape.find(G + "info", state=state))
        scrape = agreed(running)
        assert scrape.value(G + "members") == members
        assert scrape.value(G + "total_lag") == 15
        assert scrape.by("status", G + "status") == {"stalled": 1}
        assert not scrape.find(G + "idle_members") + scrape.find(G + "unassigned_partitions")
        assert scrape.value("lagexporter_poll_complete") == 1

    puppet.join()
    assert_ownership_unknown("CompletingRebalance", members=1)
    puppet.own(assignment(b"orders", 0, 1))
    with Member(kafka, "stuck", "orders"):  # the group now waits for the puppet to join again
        assert_ownership_unknown("PreparingRebalance", members=2)
        puppet.leave()
