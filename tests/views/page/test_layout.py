"""Widths, colours and axe-core's rules."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.staged import LONG_CLIENT, LONG_GROUP, crowd, group, member, mixed_polls, topic
from tests.support.tools import TOOLS, missing
from tests.views.page.looking import visit

AXE = TOOLS / "axe/node_modules/axe-core/axe.min.js"

CUT_OFF = """() => {
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const cut = [], range = document.createRange();
  while (texts.nextNode()) {
    const text = texts.currentNode;
    range.selectNode(text);
    const {right, width} = range.getBoundingClientRect();
    const broken = /^[\\d,]+$/.test(text.data) && range.getClientRects().length > 1;
    let beyond = right > innerWidth;
    for (let box = text.parentElement; box; box = box.parentElement)
      beyond ||= right > box.getBoundingClientRect().right + 1;
    if (width && (broken || beyond)) cut.push(text.data);
  }
  return cut;
}"""


def test_nothing_is_cut_off_at_any_width(page, troubled):
    def check(query):
        visit(page, f"{troubled.url}/?{query}")
        for width in 320, 390, 721, 1101, 1280:  # 721 and 1101 are the narrowest of their layouts.
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(CUT_OFF) == [], (width, query)
            assert page.evaluate("document.documentElement.scrollWidth") <= width

    check("")
    check(f"group={LONG_GROUP}")
    check("group=payments-cards")
    check("view=changes")
    endless = "x" * 249
    members = tuple(member(endless, n, **{endless: [n]}) for n in range(2))
    wide = group(endless, members, **{endless: [10**12, 0], "orders": [0]})
    troubled.poll(time.time(), [topic(endless, [10**13, 5]), topic("orders", [5])], [wide])
    check("")
    check(f"group={endless}")


@pytest.mark.parametrize("width", [390, 1280])
def test_a_partition_its_lag_and_its_owner_are_in_view_together(page, troubled, width):
    page.set_viewport_size({"width": width, "height": 700})
    visit(page, f"{troubled.url}/?group={LONG_GROUP}")
    row = page.locator("#partitions tbody tr").last
    row.get_by_text(f"{LONG_CLIENT}-3", exact=True).scroll_into_view_if_needed()
    for text in "Hot", "1,249,990", f"{LONG_CLIENT}-3":
        expect(row.get_by_text(text, exact=True)).to_be_in_viewport(ratio=0.99)


SMALL_TARGETS = """() => [...document.querySelectorAll("a[href], select, input")]
  .filter((it) => it.checkVisibility() && !it.closest("p:not(.pager)")) // A link in a sentence has the line's height.
  .filter((it) => Math.min(it.offsetWidth, it.offsetHeight) < 44)
  .map((it) => it.outerHTML)"""


def test_a_phone_has_the_trend_and_targets_for_a_finger(page, troubled):
    page.set_viewport_size({"width": 390, "height": 800})
    for query in "", "group=search-indexer":
        visit(page, f"{troubled.url}/?{query}")
        assert (page.locator(".trend").first.is_visible(), page.evaluate(SMALL_TARGETS)) == (True, [])


def test_light_and_dark(page, stage):
    visit(page, stage().url)

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        style = page.evaluate(
            "(({color, backgroundColor}) => [color, backgroundColor])(getComputedStyle(document.body))"
        )
        return [int(re.search(r"\d+", colour)[0]) > 128 for colour in style]

    assert (brightness("light"), brightness("dark")) == ([False, True], [True, False])


@pytest.mark.parametrize(("width", "scheme"), [(390, "dark"), (1280, "light")])
def test_axe_finds_no_fault(page, troubled, width, scheme):
    if not AXE.exists():
        missing("axe-core is not installed")
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    page.add_init_script(path=AXE)

    def check(query):
        visit(page, f"{troubled.url}/?{query}")
        expect(page.locator("#content")).to_have_css("opacity", "1")
        results = page.evaluate("axe.run({preload: false, rules: {'target-size': {enabled: true}}})")
        faults = {rule["id"]: [node["html"] for node in rule["nodes"]] for rule in results["violations"]}
        assert faults == {}, query
        assert "color-contrast" in {rule["id"] for rule in results["passes"]}

    check("")
    check(f"group={LONG_GROUP}")
    check("group=payments-cards&topic=cards")
    check("view=changes")
    mixed_polls(troubled, time.time())
    check("")
    crowd(troubled, time.time() + 90, count=51)
    check("page=2")
