"""Records that are about to be lost, or are lost, are news of their own."""

from dataclasses import replace

import pytest

from deploy.prometheus.generate import THRESHOLDS, plain_rules
from tests.deploy.alerts.consumers import healthy, left, stalled, stopped
from tests.deploy.alerts.stories import (
    FAILED,
    UNSCRAPED,
    Exporter,
    Fires,
    Topic,
    altered,
    during,
    restarted,
    tell,
)

pytestmark = pytest.mark.tool

# A minute stands for an hour.
SHORT_DAY = plain_rules(THRESHOLDS | {"activeSeconds": 24 * 60, "maxAgeSeconds": 10**6})
UNREAD = []  # A poll without the group.


def overtaken(consumer, minutes, *, by_size=False):
    """It stands from minute 10, and its records are kept for so many minutes."""

    def poll(minute):
        topic, stood = consumer(minute), max(minute - 10, 0)
        topic = replace(topic, retention=None if by_size else 60 * minutes)
        if not stood:
            return topic
        losses = max(stood - minutes, 0)
        return replace(
            topic,
            age=60 * min(stood, minutes),
            time_to_loss=60 * max(minutes - stood, 0),
            lost=int(600 * losses),
            overtaken=int(2 * losses),
        )

    return poll


@pytest.mark.parametrize("by_size", [False, True], ids=["retention.ms", "retention.bytes"])
def test_a_group_that_dies_on_friday_keeps_its_page_and_the_loss_pages_too(tmp_path, by_size):
    poll = during(0, 55, overtaken(stopped, 31, by_size=by_size), healthy)
    tell(
        tmp_path,
        restarted(poll, 45),
        Fires("ConsumerStopped", 16, 16, until=55, over=57),
        Fires("ConsumerRetentionAtRisk", 31, 36, until=55, over=66),
        Fires("ConsumerRecordsLost", 41.5, 41.5, until=55, over=67),
        minutes=68,
        rules=SHORT_DAY,
    )


def test_after_a_day_a_page_still_goes_to_a_new_owner_and_ends_with_the_offsets(tmp_path):
    pay, shop = {"team": "pay"}, {"team": "shop"}
    poll = during(0, 40, altered(stopped, labels=pay), during(0, 55, altered(stopped, labels=shop), []))
    before = Fires("ConsumerStopped", 16, 16, until=39.5, over=40.5, labels=pay)
    after = Fires("ConsumerStopped", 41, 41, until=55, over=65, labels=shop)
    tell(tmp_path, [Exporter(poll)], before, after, minutes=66, rules=SHORT_DAY)


def test_a_group_that_got_no_record_for_a_day_is_abandoned_and_pages_nobody(tmp_path):
    poll = during(10, 40, Topic(commit=7000, unassigned=6), stopped)
    tell(tmp_path, [Exporter(poll)], Fires("ConsumerAbandoned", 41, 41), rules=SHORT_DAY)


def test_deleting_the_whole_backlog_of_a_dead_group_resolves_nothing(tmp_path):
    """Nothing is left to read, so the status is `caught_up`."""
    emptied = Topic(lag=3, commit=7000, lost=3, unassigned=6)
    poll = during(0, 20, stopped, during(0, 40, emptied, healthy))
    lost = Fires("ConsumerRecordsLost", 20, 20, until=40, over=46)
    tell(tmp_path, [Exporter(poll)], Fires("ConsumerStopped", 16, 16, until=40, over=42), lost, minutes=48)


def test_a_loss_that_each_commit_hides_is_one_alert_however_often_it_comes(tmp_path):
    def poll(minute):
        # Kafka deletes a segment every 15 minutes. In between, the figure comes and goes.
        left = None if minute % 5 == 4 else 30
        slow = Topic("steady", 900, 100 * minute, age=600, retention=None, time_to_loss=left)
        return replace(slow, overtaken=int(minute // 15))

    polls = during(0, 10, healthy, during(31, 33, FAILED, poll))
    at_risk, lost = Fires("ConsumerRetentionAtRisk", 11, 11), Fires("ConsumerRecordsLost", 15, 15)
    tell(tmp_path, [Exporter(polls)], at_risk, lost, minutes=50)


@pytest.mark.parametrize("new_pod", [True, False])
def test_old_losses_do_not_page_again_after_a_restart(tmp_path, new_pod):
    poll = during(0, 10, altered(healthy, overtaken=5), healthy)
    tell(tmp_path, restarted(poll, 10, new_pod=new_pod), minutes=16)


def test_old_losses_do_not_page_after_an_outage_a_new_owner_or_a_namesakes_restart(tmp_path):
    old = altered(healthy, overtaken=5)
    poll = during(2, 9, UNREAD, during(0, 12, old, altered(old, labels={"team": "pay"})))
    namesake = Exporter(during(9, 10, UNSCRAPED, healthy), labels={"env": "test"})
    tell(tmp_path, [Exporter(poll, labels={"env": "prod"}), namesake], minutes=16)


@pytest.mark.parametrize("new_pod", [True, False])
def test_a_hidden_loss_that_a_new_process_counts_before_its_first_scrape(tmp_path, new_pod):
    """The counter starts at 0, also with saved state. So this 1 is not the 1 from before."""
    pods = restarted(altered(healthy, overtaken=1), 10, new_pod=new_pod)
    tell(tmp_path, pods, Fires("ConsumerRecordsLost", 12, 12, until=16, over=22), minutes=23)


def test_a_hidden_loss_that_the_first_poll_after_an_outage_counts(tmp_path):
    poll = during(0, 2, healthy, during(2, 9, UNREAD, altered(healthy, overtaken=1)))
    tell(tmp_path, [Exporter(poll)], Fires("ConsumerRecordsLost", 9, 9, until=14, over=20), minutes=21)


def test_a_late_group_that_nobody_saw_run_pages_for_its_loss_too(tmp_path):
    def poll(minute):
        return replace(overtaken(stopped, 12)(minute + 15), objective=600 if minute < 12 else None)

    def until_the_objective_goes(name, start):
        return Fires(name, start, start, until=11.5, over=12)

    tell(
        tmp_path,
        [Exporter(poll)],
        Fires("ConsumerAbandoned", 1, 1),
        until_the_objective_goes("ConsumerLate", 6),
        until_the_objective_goes("ConsumerRetentionAtRisk", 7),
        until_the_objective_goes("ConsumerRecordsLost", 7.5),
        minutes=15,
    )


def test_a_deploy_is_no_risk_to_an_hour_of_retention(tmp_path):
    def poll(minute):
        age = 60 * (minute - 10)
        return Topic("falling_behind", 500, 7000, age, retention=3600, unassigned=6, time_to_loss=3600 - age)

    tell(tmp_path, [Exporter(during(10, 14, poll, healthy))], minutes=16)


def test_a_longer_retention_ends_the_risk_but_not_the_stall(tmp_path):
    poll = during(0, 22, overtaken(stalled, 14), overtaken(stalled, 10_000))
    at_risk = Fires("ConsumerRetentionAtRisk", 16, 16, until=22, over=32)
    tell(tmp_path, [Exporter(poll)], Fires("ConsumerStalled", 16, 16), at_risk, minutes=33, rules=SHORT_DAY)


def test_a_dead_listener_pages_for_its_objective_and_for_its_loss(tmp_path):
    def poll(minute):
        dead = replace(overtaken(left, 31)(minute), objective=600)
        return [dead, replace(healthy(minute), topic="refunds", objective=600)]

    tell(
        tmp_path,
        [Exporter(poll)],
        Fires("ConsumerLeftTopic", 16, 16),
        Fires("ConsumerLate", 21, 21),
        Fires("ConsumerRetentionAtRisk", 31, 36),
        Fires("ConsumerRecordsLost", 41.5, 41.5),
        rules=SHORT_DAY,
    )
