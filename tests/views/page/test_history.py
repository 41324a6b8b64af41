"""What the page says about the past."""

import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from lagexporter.lag.snapshot import Snapshot
from lagexporter.model.reading import Reading
from tests.support.staged import group, member, topic
from tests.views.page.looking import column, visit

NAME = "<b>night</b>"


@pytest.fixture
def night(stage):
    """A poll a minute for an hour. A group is stuck from minute 10, loses its member at 20 and is back at 30.

    From minute 50 on it is gone again.
    """
    staged = stage()
    staged.began = time.time() - 3600
    for minute in range(61):
        members = () if 20 <= minute < 30 or minute >= 50 else (member("app", 1, orders=[0], refunds=[0]),)
        read = [100 * (9 if 10 <= minute < 30 else min(minute, 49))]
        topics = [topic(name, [100 * minute]) for name in ("orders", "refunds")]
        staged.poll(staged.began + 60 * minute, topics, [group(NAME, members, orders=read, refunds=read)])
    return staged


def test_a_groups_troubles_have_a_start_a_length_and_their_causes(page, night):
    visit(page, f"{night.url}/?group={NAME}")
    starts = [page.evaluate("time => clock(time)", night.began + 60 * minute) for minute in (51, 11)]
    assert column(page, "troubles", "Start") == starts
    assert column(page, "troubles", "Length") == ["9m and goes on", "19m"]
    assert column(page, "troubles", "Worst status") == ["Stopped", "Stalled"]
    assert column(page, "troubles", "Cause") == [
        "No members orders, refunds",
        "Stuck partition → No members orders, refunds",
    ]


def test_the_past_is_still_told_while_kafka_is_down_and_after_the_group_has_gone(page, night):
    down = Snapshot(Reading(reached=False), {}, time.time(), "no broker answers")
    night.poller.published = replace(
        night.poller.published, snapshot=down, last_success=night.began + 55 * 60
    )
    visit(page, f"{night.url}/?group={NAME}")
    assert column(page, "troubles", "Length") == ["4m when last seen", "19m"]

    night.poll(night.began + 61 * 60, [], [])
    visit(page, f"{night.url}/?view=changes")
    assert column(page, "changes", "Became")[0] == "Gone It no longer has this topic"
    page.get_by_role("link", name=NAME).first.click()
    expect(page.locator(".empty")).to_contain_text("There is no such group")
    assert column(page, "troubles", "Length") == ["10m", "19m"]


def test_a_loss_is_marked(page, stage):
    staged, now = stage(), time.time()
    for ago, start in (180, 0), (120, 0), (60, 0), (0, 50):
        log = topic("orders", [100])
        log = replace(log, starts=topic("orders", [start]).ends)
        staged.poll(now - ago, [log], [group("parked", orders=[5])])
    visit(page, f"{staged.url}/?group=parked")
    assert column(page, "troubles", "Worst status") == ["Stopped Lost records"]


def test_the_menus_filter_the_recent_changes(page, troubled):
    names = page.locator("#changes tbody a")
    visit(page, troubled.url)
    page.get_by_role("combobox", name="team").select_option(label="nightly")
    page.get_by_role("link", name="Recent changes").click()
    expect(page.get_by_role("heading", name="Recent changes")).to_be_focused()
    assert set(names.all_text_contents()) == {"nightly-report"}
    page.get_by_role("combobox", name="team").select_option(label="payments")
    expect(names.first).to_have_text("payments-cards")
    assert set(names.all_text_contents()) == {"payments-cards"}
    assert column(page, "changes", "Became")[0] == "Stalled Late Stuck partition"
    page.get_by_role("combobox", name="Topic").select_option(label="pages")
    expect(page.locator(".empty")).to_have_text("No change is on record.")
