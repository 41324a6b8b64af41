"""What the page says about a group."""

import re
import time
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from lagexporter.model.reading import NO_COMMIT
from lagexporter.text import duration, exact_duration
from tests.support.shells import AWKWARD_NAMES, arguments_of, deleting
from tests.support.staged import LONG_CLIENT, LONG_GROUP, group, kinds, left_topic, member, topic
from tests.views.page.looking import cells, column, listed, visit

DASH = "\N{EN DASH}"


def test_the_list_has_causes_lateness_and_labels(page, troubled):
    visit(page, troubled.url)
    assert column(page, "groups", "Status") == [
        "Stalled Late Stuck partition",
        "Stopped No members",
        "Falling behind Hot partition",
        "Falling behind Too few members",
        "Caught up",
    ]
    assert column(page, "groups", "Group")[0].endswith("team=payments tier=gold")


def test_a_stuck_partition_says_which_and_since_when(page, troubled):
    visit(page, f"{troubled.url}/?group=payments-cards")
    assert column(page, "partitions", "Partition") == ["0", "1 Stuck", "2"]
    assert column(page, "partitions", "Age") == ["0s", "≥ 2m15s ≤ 2m30s", "0s"]
    since = page.evaluate("time => clock(time)", troubled.poller.published.snapshot.time - 135)
    assert column(page, "partitions", "Unmoved for") == [DASH, f"2m15s since {since}", DASH]
    assert cells(page, "topics")[0][4:7] == ["30s missed", "12", "8"]
    row = troubled.get("/api/v1/groups/payments-cards").json()["topics"][0]
    expect(page.locator(".cause > *")).to_have_text(
        ["Stuck partition on cards", row["finding"], row["advice"]]
    )
    expect(page.locator(".cause code")).to_have_text(re.compile("^kafka-console-consumer.sh .* --offset 120"))


def test_a_tolerated_lag_is_not_marked_beside_a_stuck_partition(page, stage):
    staged = stage()
    staged.go_by(tolerance=1)
    for ago in 90, 45, 0:
        staged.poll(time.time() - ago, [topic("orders", [9, 9, 9])], [group("parked", orders=[8, 2, 9])])
    visit(page, f"{staged.url}/?group=parked")
    assert column(page, "partitions", "Partition") == ["0", "1 Stuck", "2"]


def test_a_hot_partition_and_its_member(page, troubled):
    visit(page, f"{troubled.url}/?group={LONG_GROUP}")
    assert column(page, "partitions", "Partition") == ["0", "1", "2 Hot"]
    assert column(page, "members", "Lag") == ["1,249,990", "0", "0"]
    assert column(page, "members", "Member")[0].startswith(f"{LONG_CLIENT}-3 /192.0.2.3")
    expect(page.locator(".facts")).not_to_contain_text("needs")


def test_of_many_partitions_those_that_need_a_look_come_first(page, stage):
    staged = stage()
    page.set_viewport_size({"width": 1280, "height": 800})
    staged.poll(time.time(), [topic("orders", [0] * 229 + [5000])], [group("wide", orders=[0] * 230)])
    visit(page, f"{staged.url}/?group=wide")
    assert column(page, "partitions", "Partition")[:3] == ["229", "0", "1"]
    expect(page.locator("#partitions tbody").get_by_text("5,000").last).to_be_in_viewport()
    page.get_by_role("link", name="Partition", exact=True).click()
    expect(page.locator("#partitions tbody td").first).to_have_text("0")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#partitions tbody td").first).to_have_text("200")


def test_a_commit_beyond_the_end_is_marked_with_what_to_do(page, stage):
    staged = stage()
    staged.poll(time.time(), [topic("orders", [50, 50])], [group("far", orders=[50, 500])])
    visit(page, f"{staged.url}/?group=far")
    assert column(page, "partitions", "Partition") == ["0", "1 Ahead"]
    expect(page.locator(".cause")).to_contain_text("Ahead on orders")
    expect(page.locator(".cause")).to_contain_text("partition 1")
    assert "orders:1" in arguments_of(page.locator(".cause code").inner_text())


@pytest.mark.parametrize("commits", [[NO_COMMIT, NO_COMMIT], [NO_COMMIT, 9]])
def test_records_that_wait_for_a_first_commit_have_one_age(page, stage, commits):
    staged, now = stage(), time.time()
    new = group("new", (member("app", 1, orders=[0, 1]),), orders=commits)
    for ago in 122, 60, 0:
        staged.poll(now - ago, [topic("orders", [9, 9])], [new])
    visit(page, f"{staged.url}/?group=new")
    assert column(page, "partitions", "Age")[0] == column(page, "topics", "Age")[0] == "≥ 2m2s"
    expect(page.locator(".facts dd").nth(1)).to_have_text("≥ 2m2s")
    visit(page, staged.url)
    assert column(page, "groups", "Age") == ["≥ 2m2s"]


def test_one_topic_of_a_group(page, troubled):
    visit(page, f"{troubled.url}/?group=search-indexer")
    expect(page.locator(".facts")).to_contain_text("needs 3")
    page.get_by_role("link", name="synonyms").click()
    expect(page.locator(".heading .badge")).to_have_text("Caught up")
    assert column(page, "partitions", "Lag") == ["0"]
    visit(page, f"{troubled.url}/?group=search-indexer&topic=typo")
    expect(page.locator(".empty")).to_contain_text("no commit and no assignment on this topic")
    page.get_by_role("link", name="Show all topics").click()
    expect(page.locator("#partitions tbody tr")).to_have_count(5)


def test_of_thousands_of_members_those_furthest_behind_are_shown(page, stage):
    staged, count = stage(), 3000
    members = tuple(member("app", n, orders=[n]) for n in range(count))
    staged.poll(time.time(), [topic("orders", range(count))], [group("wide", members, orders=[0] * count)])
    visit(page, f"{staged.url}/?group=wide")
    assert column(page, "members", "Lag") == [f"{lag:,}" for lag in range(2999, 2989, -1)]
    page.get_by_role("link", name="Show more").click()
    expect(page.locator("p.pager")).to_contain_text("The 200 with the most lag, of 3,000 members")


def test_one_cause_on_many_topics_is_said_once(page, stage):
    staged, names = stage(), [f"topic{n}" for n in range(5)]
    for ago in 90, 45, 0:
        topics = [topic(name, [9]) for name in names]
        staged.poll(time.time() - ago, topics, [group("dead", **{name: [0] for name in names})])
    visit(page, f"{staged.url}/?group=dead")
    expect(page.locator(".cause h2")).to_have_text(["No members on topic0 and 4 other topics"])


def test_words_agree_with_numbers(page, troubled):
    visit(page, f"{troubled.url}/?group=payments-ledger")
    expect(page.locator(".meaning")).to_contain_text("Its lag of 1 is within the tolerance")
    age = "([least, doubt]) => h('p', age(least, doubt)).textContent"
    for bounds, said in [
        ((12 * 3600 + 180, 30 * 60 + 1), "≥ 12h3m ≤ 12h34m"),
        ((12 * 3600 + 180, 15), "12h3m"),
        ((90, None), "≥ 1m30s"),
        ((0, 14.2), "≤ 15s"),
        ((0, None), "unknown"),
        ((0, 0), "0s"),
    ]:
        assert page.evaluate(age, list(bounds)) == said


def test_a_duration_reads_as_the_commands_print_it(page, stage):
    visit(page, stage().url)
    spans = [0, 0.25, 59.9, 60, 60.1, 102, 3599, 3630, 86399.5, 86400, 187_260, 400 * 86400]
    assert page.evaluate("spans => spans.map(it => duration(it))", spans) == [*map(duration, spans)]
    assert page.evaluate("spans => spans.map(exactDuration)", spans) == [*map(exact_duration, spans)]


def test_names_are_readable_and_found(page, stage):
    coder, persian = "👩🏽\u200d💻-❤\ufe0f\u200d🔥", "می\u200cکنم"
    shown = {
        coder: coder,
        persian: persian,
        " ": "␣",
        "a b ": "a b␣",
        "a\u200db": r"a\u{200d}b",
        "a\u202eb": r"a\u{202e}b",
        "a\u00a0b": r"a\u{a0}b",
        "\u3164": r"\u{3164}",
    }
    staged = stage()
    staged.poll(time.time(), [topic("orders", [1])], [group(name, orders=[0]) for name in shown])
    visit(page, staged.url)
    assert listed(page).all_text_contents() == [shown[name] for name in sorted(shown)]
    for typed, found in (persian, [persian]), (coder, [coder]), (persian.replace("\u200c", ""), [persian]):
        page.get_by_role("searchbox").fill(typed)
        expect(listed(page)).to_have_text(found)
    for spelt in r"a\u{a0}b", r"\u{3164}", r"a\u{200d}b":
        page.get_by_role("searchbox").fill(spelt)
        expect(listed(page)).to_have_text([spelt])
    page.get_by_role("searchbox").fill(" ")
    expect(listed(page)).to_have_text(["␣", "a b␣"])
    listed(page).first.click()
    expect(page.locator("#partitions")).to_be_visible()


def test_a_shell_reads_the_offered_command_back_as_the_groups_name(page, stage):
    staged = stage()
    left_topic(staged, AWKWARD_NAMES, time.time() - 105)
    for name in AWKWARD_NAMES:
        visit(page, f"{staged.url}/?group={quote(name, safe='')}")
        assert arguments_of(page.locator(".cause code").inner_text()) == deleting(name, "orders")


def test_other_kinds_of_group(page, stage):
    staged = stage()
    kinds(staged, time.time())
    visit(page, staged.url)
    assert column(page, "groups", "Lag") == ["unknown", "7", "4", DASH]
    for name, said, unsaid in [
        ("queue", "lag counts unacknowledged records", "Its members could not be read"),
        ("app", "describes a Streams group only with Describe on all of its topics", "no active members"),
        ("workers", "Kafka Connect workers, which consumes nothing", "unknown"),
        ("blocked", "An open transaction holds back 7 offsets", "unacknowledged"),
    ]:
        visit(page, f"{staged.url}/?group={name}")
        expect(page.locator("#content")).to_contain_text(said)
        expect(page.locator("#content")).not_to_contain_text(unsaid)
