"""The page by keyboard, through refreshes, and there and back."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.staged import START, crowd, group, topic
from tests.views.page.looking import listed, visit


def lagging(staged, **lags):
    """One more poll, in which every commit has moved on."""
    last = staged.poller.published.snapshot
    now = last.time + 1 if last else START
    end = 100 * round(now - START + 1)
    groups = [group(name, orders=[end - lag]) for name, lag in lags.items()]
    staged.poll(now, [topic("orders", [end])], groups)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def tab_to(page, target):
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("it => it === document.activeElement"):
            return
    pytest.fail(f"Tab does not reach {target}")


def test_the_focus_stays_with_its_group_when_rows_change_places(page, stage):
    staged = stage()
    lagging(staged, a=30, b=20, c=10)
    visit(page, f"{staged.url}/?sort=lag")
    tab_to(page, link(page, "b"))
    link(page, "b").evaluate("it => it.addEventListener('blur', () => (window.blurred = true))")
    for lags in {"b": 40, "c": 30, "a": 20}, {"new": 50, "a": 40, "c": 30, "b": 20}:
        lagging(staged, **lags)
        expect(listed(page)).to_have_text(list(lags))
        assert page.evaluate("[document.activeElement.textContent, window.blurred]") == ["b", None]
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="b", exact=True)).to_be_focused()


def test_the_focus_does_not_pass_to_the_group_that_takes_a_row(page, stage):
    staged = stage()
    lagging(staged, a=30, b=20)
    visit(page, staged.url)
    tab_to(page, link(page, "a"))
    lagging(staged, b=20)
    expect(listed(page)).to_have_text(["b"])
    assert page.evaluate("document.activeElement.tagName") == "BODY"


def test_healthy_groups_stay_put_while_their_lag_flickers(page, stage):
    staged = stage()
    page.set_viewport_size({"width": 390, "height": 800})
    lagging(staged, a=3, b=0, c=0)
    visit(page, staged.url)
    places = [each.bounding_box() for each in listed(page).all()]
    for lags in {"a": 0, "b": 0, "c": 7}, {"a": 0, "b": 0, "c": 0}:
        lagging(staged, **lags)
        row = page.locator("#groups tbody tr", has=link(page, "c"))
        expect(row.locator(".number").first).to_have_text(str(lags["c"]))
        assert listed(page).all_text_contents() == ["a", "b", "c"]
        assert [each.bounding_box() for each in listed(page).all()] == places


@pytest.mark.parametrize("way_back", ["link", "browser"])
def test_the_way_back_leads_to_the_same_list_place_and_focus(page, stage, way_back):
    staged = stage()
    crowd(staged, time.time(), count=200)
    visit(page, staged.url)
    page.get_by_role("searchbox").fill("p-001")
    expect(page.locator(".pager")).to_contain_text("of 100 groups")
    link(page, "Lag").press("Enter")
    expect(listed(page).first).to_have_text("group-00199")
    assert page.evaluate("document.activeElement.textContent") == "Lag"
    link(page, "Next").press("Enter")
    expect(listed(page).first).to_have_text("group-00149")
    expect(listed(page).first).to_be_in_viewport()

    link(page, "group-00120").focus()
    address, top = page.url, page.evaluate("scrollY")
    assert top > 500
    page.keyboard.press("Enter")
    expect(page.locator("#partitions")).to_be_visible()
    if way_back == "link":
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("Enter")
    else:
        page.go_back()
    expect(link(page, "group-00120")).to_be_focused()
    assert (page.url, page.evaluate("scrollY")) == (address, top)
    expect(page.get_by_role("searchbox")).to_have_value("p-001")


def test_a_hang_is_seen_from_far_down_the_list(page, stage):
    staged = stage()
    crowd(staged, time.time(), count=50)
    page.clock.install()
    visit(page, staged.url)
    listed(page).last.focus()
    held = []
    page.route("**/api/v1/*", lambda route: held.append(route))  # noqa: PLW0108 (Playwright refuses a builtin)
    while not held:
        page.clock.run_for(500)
    page.clock.fast_forward("20:00")
    expect(page.locator("#freshness")).to_have_text(re.compile(r"Polled 2\dm"))
    expect(page.get_by_role("alert")).to_contain_text("The exporter is not answering.")
    for part in page.locator("#freshness"), page.get_by_role("alert"):
        expect(part).to_be_in_viewport(ratio=1)
    expect(listed(page).first).not_to_be_in_viewport()


@pytest.mark.parametrize(
    ("role", "name", "choice"),
    [("link", "Stalled", "status=stalled"), ("link", "Lag", "sort=lag"), ("combobox", "tier", "label=tier")],
)
def test_a_search_holds_through_a_choice_that_is_made_before_its_answer(page, troubled, role, name, choice):
    visit(page, troubled.url)
    page.route("**/api/v1/*", lambda route: None)  # The answers are late.
    page.get_by_role("searchbox").fill("pay")
    control = page.locator("main").get_by_role(role, name=name).first
    control.click() if role == "link" else control.select_option(label="gold")
    assert page.url.startswith(f"{troubled.url}/?search=pay&{choice}")
    expect(page.get_by_role("searchbox")).to_have_value("pay")


def test_the_view_follows_the_address_while_the_exporter_is_gone(page, troubled):
    visit(page, troubled.url)
    page.route("**/api/v1/*", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("may no longer be true")
    link(page, "payments-cards").click()
    expect(page.get_by_role("heading", name="payments-cards")).to_be_focused()
    expect(page.locator("#groups")).to_have_count(0)
    expect(page.get_by_role("alert")).not_to_contain_text("What you see")
    page.go_back()
    expect(listed(page)).to_have_count(5)
    link(page, "Stalled 1").click()
    expect(listed(page)).to_have_count(0)  # Not all five, under a chip that says "Stalled".
    page.unroute("**/api/v1/*")
    expect(listed(page)).to_have_text(["payments-cards"])


def test_the_counts_follow_the_search(page, troubled):
    visit(page, troubled.url)
    page.get_by_role("searchbox").fill("payments")
    chips = ["All 2", "Stalled 1", "Stopped 0", "Falling behind 0", "Caught up 1"]
    expect(page.locator(".chips a")).to_have_text(chips)
    link(page, "Stalled 1").click()
    expect(listed(page)).to_have_text(["payments-cards"])


def test_several_statuses_in_the_address_all_count(page, troubled):
    visit(page, f"{troubled.url}/?status=stalled&status=stopped")
    expect(listed(page)).to_have_text(["payments-cards", "nightly-report"])
    expect(page.locator(".chips [aria-current]")).to_have_text(["Stalled 1", "Stopped 1"])
    link(page, "Group").click()
    expect(listed(page)).to_have_text(["nightly-report", "payments-cards"])


def test_labels_filter_the_list(page, troubled):
    visit(page, troubled.url)
    team = page.get_by_role("combobox", name="team")
    team.focus()
    page.keyboard.press("p")
    expect(listed(page)).to_have_text(["payments-cards", "payments-ledger"])
    expect(team).to_be_focused()
    page.get_by_role("combobox", name="tier").select_option(label="(none)")
    expect(listed(page)).to_have_text(["payments-ledger"])
    page.go_back()
    expect(page.locator("option:checked")).to_have_text(["All", "payments", "All", "All"])

    visit(page, f"{troubled.url}/?group=search-indexer")
    link(page, "note=<b>a=b</b>").click()
    expect(listed(page)).to_have_text(["search-indexer"])
    visit(page, f"{troubled.url}/?label=constructor=x&label=constructor=y")
    expect(page.locator("option:checked").nth(-2)).to_have_text("x or y")
    page.get_by_role("combobox", name="constructor").select_option(label="All")
    expect(listed(page)).to_have_count(5)


def test_the_list_narrows_to_a_topics_readers_and_to_late_or_unused_groups(page, troubled):
    visit(page, troubled.url)
    link(page, "Unused 1").click()
    expect(listed(page)).to_have_text(["nightly-report"])
    link(page, "Unused 1").click()
    page.get_by_role("combobox", name="Topic").select_option(label="cards")
    expect(listed(page)).to_have_text(["payments-cards", "payments-ledger"])
    link(page, "Late 1").click()
    expect(listed(page)).to_have_text(["payments-cards"])
    visit(page, f"{troubled.url}/?group=nightly-report")
    link(page, "Show all").click()
    expect(listed(page)).to_have_text(["nightly-report", "search-indexer"])
    expect(page.locator("option:checked").last).to_have_text("synonyms")
