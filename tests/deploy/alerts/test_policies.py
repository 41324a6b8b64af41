"""What policies and causes do to the alerts."""

from dataclasses import replace

import pytest

from tests.deploy.alerts import consumers
from tests.deploy.alerts.consumers import abandoned, healthy, left, stalled, stopped
from tests.deploy.alerts.stories import FAILED, Exporter, Fires, Topic, altered, during, restarted, tell
from tests.deploy.alerts.test_consumer_alerts import HARMLESS, TROUBLES, firing

pytestmark = pytest.mark.tool

PAY, SHOP = {"team": "pay"}, {"team": "shop"}


def together(polls, **changes):
    """One group for each poll function, named by its key."""

    def poll(minute):
        topics = {name: each(minute) for name, each in polls.items()}
        return [replace(topic, **{"group": name, **changes}) for name, topic in topics.items() if topic]

    return poll


def all_troubles(**changes):
    return together({name: poll for name, (poll, _, _) in TROUBLES.items()}, **changes)


def firing_for(trouble, labels=(), **more):
    return firing(trouble, labels={"consumergroup": trouble, **dict(labels)}, **more)


def test_a_policys_labels_reach_every_alert(tmp_path):
    exporter = Exporter(during(31, 33, FAILED, all_troubles(labels=PAY)))
    tell(tmp_path, [exporter], *(firing_for(each, PAY) for each in TROUBLES), minutes=36)


def test_the_policys_team_is_paged_although_the_target_has_one(tmp_path):
    """Prometheus then scrapes the policy's as `exported_team`."""
    exporter = Exporter(during(31, 33, FAILED, all_troubles(labels=PAY)), labels={"team": "platform"})
    tell(tmp_path, [exporter], *(firing_for(each, PAY) for each in TROUBLES), minutes=36)


def test_a_policys_labels_do_not_make_a_loss_of_markers(tmp_path):
    tell(tmp_path, [Exporter(lambda _: Topic(lag=6, lost=6, labels=PAY))], minutes=5)


def test_alerts_none_is_silent(tmp_path):
    tell(tmp_path, [Exporter(during(31, 33, FAILED, all_troubles(alerts="none")))], minutes=36)


def test_a_batch_job_alerts_only_if_it_is_late_or_loses_records(tmp_path):
    exporter = Exporter(during(31, 33, FAILED, all_troubles(alerts="late")))
    tell(tmp_path, [exporter], firing_for("Late"), firing_for("RecordsLost"), minutes=36)


def test_a_batch_job_that_nobody_saw_run_is_late_and_not_abandoned(tmp_path):
    def idle(minute):
        return Topic("stopped", 500, age=3000 + 60 * minute, unassigned=6, objective=3600, alerts="late")

    tell(tmp_path, [Exporter(idle)], Fires("ConsumerLate", 11, 11), minutes=15)


def test_a_batch_job_that_crashes_on_its_first_record_stays_one_between_attempts(tmp_path):
    def poll(minute):
        attempt = minute % 4 == 2 and consumers.never_commits(minute)
        return replace(attempt, alerts="late" if minute > 12 else None) if attempt else []

    tell(tmp_path, [Exporter(poll)], minutes=35)


@pytest.mark.parametrize("alerts", ["none", "late"])
def test_a_new_policy_ends_an_alert_at_once(tmp_path, alerts):
    poll = during(0, 20, stopped, during(22, 24, FAILED, altered(stopped, alerts=alerts)))
    tell(tmp_path, [Exporter(poll)], firing("Stopped", until=19.5, over=20), minutes=28)


def test_an_objective_replaces_the_maximum_age_and_gives_it_back(tmp_path):
    def poll(minute):
        # The age is not known well enough to end either alert.
        return replace(consumers.old(minute), uncertainty=1e4, objective=600 if 20 <= minute < 30 else None)

    tell(
        tmp_path,
        [Exporter(during(0, 30, poll, healthy))],
        firing("BacklogOld", until=19.5, over=20),
        Fires("ConsumerLate", 20.5, 20.5, 29.5, 30),
        minutes=32,
    )


def test_late_outlasts_an_unknown_status_and_an_uncertain_age(tmp_path):
    unsure = altered(consumers.late, age=20, uncertainty=20)
    poll = during(14, 17, Topic("unknown", objective=30), during(17, 25, unsure, consumers.late))
    tell(tmp_path, [Exporter(poll)], firing("Late"), minutes=28)


def test_new_labels_page_nobody_about_healthy_groups(tmp_path):
    polls = {name: poll for name, poll in HARMLESS.items() if "console" not in name}
    replicas = [
        Exporter(during(0, at, together(polls, labels=PAY), together(polls, labels=SHOP)), name)
        for name, at in [("a", 20), ("b", 21.5)]
    ]
    tell(tmp_path, replicas, minutes=40)


def test_new_labels_hand_an_alert_to_the_new_team(tmp_path):
    """After a restart, so that only Prometheus knows that the group was in use."""
    poll = during(0, 30, altered(stopped, labels=PAY), altered(stopped, labels=SHOP))
    before, after = (
        firing("Stopped", until=30, over=30.5, labels=PAY),
        Fires("ConsumerStopped", 31, 31, labels=SHOP),
    )
    tell(tmp_path, restarted(poll, 18), before, after)


def test_the_old_team_is_not_paged_after_a_handover(tmp_path):
    before = together({"billing": consumers.never_commits}, labels=PAY)
    tell(tmp_path, [Exporter(during(0, 19, before, altered(healthy, labels=SHOP)))], minutes=32)


def test_a_namesake_in_another_cluster_is_no_handover(tmp_path):
    east = Exporter(during(20, 24, FAILED, stopped), "a", {"env": "east"})
    west = Exporter(during(0, 19, [], abandoned), "b", {"env": "west"})
    idle = Fires("ConsumerAbandoned", 20, 20, labels={"env": "west"})
    tell(tmp_path, [east, west], firing("Stopped", labels={"env": "east"}), idle, minutes=30)


def test_a_change_of_cause_is_the_same_alert(tmp_path):
    causes = ["stuck_partition", "rebalancing", "unclear", "stuck_member"]
    poll = lambda minute: replace(stalled(minute), cause=causes[int(minute) % 4])  # noqa: E731
    tell(tmp_path, [Exporter(poll)], firing("Stalled"), minutes=25)


def test_a_dropped_topic_is_only_a_warning_through_a_deployment_of_its_group(tmp_path):
    def poll(minute):
        topic = left(minute)
        if 20 <= minute < 24:
            topic = replace(topic, cause="no_members")
        if 24 <= minute < 27:
            topic = replace(topic, status="stalled", unassigned=None, cause="rebalancing")
        return replace(topic, age=3000) if minute >= 18 else topic

    tell(tmp_path, [Exporter(poll)], firing("LeftTopic"), minutes=32)


def test_a_dropped_topic_misses_its_objective(tmp_path):
    def poll(minute):
        topic = replace(left(minute), objective=30)
        return replace(topic, cause="left_topic") if topic.late else topic

    tell(
        tmp_path,
        [Exporter(poll)],
        Fires("ConsumerLeftTopic", 12, 12),
        Fires("ConsumerLate", 11.5, 11.5),
        minutes=20,
    )


def test_a_topic_that_is_taken_up_again_can_page_again(tmp_path):
    poll = during(0, 20, left, lambda minute: stopped(minute - 15))
    again = Fires("ConsumerStopped", 31, 31)
    tell(tmp_path, [Exporter(poll)], firing("LeftTopic", until=19.5, over=20), again, minutes=35)


def test_leaving_a_topic_on_the_way_down_does_not_hide_a_dead_group(tmp_path):
    poll = during(20, 20.5, left, altered(stopped, cause="no_members"))
    tell(tmp_path, [Exporter(poll)], firing("Stopped"), minutes=28)


@pytest.mark.parametrize("new_pod", [True, False])
def test_a_hanging_transaction_is_named_through_a_restart_and_until_it_ends(tmp_path, new_pod):
    # Once the transaction is over, the consumer is stuck for a reason of its own.
    exporters = restarted(during(0, 35, consumers.blocked, stalled), 20, new_pod=new_pod)
    tell(tmp_path, exporters, firing("Stalled"), Fires("TransactionHanging", 16, 16, 35, 36), minutes=40)


def test_a_share_group_alerts_without_blocked_offsets_or_a_moving_commit(tmp_path):
    polls = {"working": altered(healthy, commit=0), "billing": altered(stalled, commit=0)}
    tell(tmp_path, [Exporter(together(polls, blocked=None))], firing("Stalled"), minutes=20)
