import json
import re
import signal
import time

import aiohttp
import pytest
from aiohttp import web
from playwright.sync_api import expect
from yarl import URL

from lagexporter.lab.ports import free_port
from lagexporter.lag.snapshot import Snapshot, Status
from lagexporter.model.reading import Reading
from lagexporter.views.published import Published
from tests.support import kafka
from tests.support.staged import crowd, group, mixed_polls, serving, topic
from tests.views.page.looking import cells, column, listed, visit


def test_lab_2_then_its_owners_without_a_reload(page, exporter, lab):
    orders, billing = kafka.create_topic(lab, ends=[0, 1, 3, 0, 1, 2]), kafka.unique("billing")
    kafka.commit(lab, billing, orders, [0, 1, 3, 0, 0, 0])
    page.goto(exporter("--kafka.server", lab.bootstrap, "--group.filter", billing).url)
    page.get_by_role("link", name=billing).click()
    expect(page.locator("#partitions")).to_be_visible()
    assert cells(page, "partitions", "thead")[0][:4] == [
        "Partition",
        "Current offset",
        "Log end offset",
        "Lag",
    ]
    assert column(page, "topics", "Topic")[0].startswith(orders)
    table = ["0 0 0 0", "1 1 1 0", "2 3 3 0", "3 0 0 0", "4 0 1 1", "5 0 2 2"]
    assert [row[:4] for row in cells(page, "partitions")] == [row.split() for row in table]
    assert column(page, "partitions", "Lag", "tfoot") == ["3"]
    expect(page.locator(".meaning")).to_contain_text("no active members")

    page.get_by_role("link", name="All groups").focus()
    with kafka.Member(lab, billing, orders, client_id="<b>app</b>") as member:
        member.commit([0, 1, 3, 0, 1, 2])
        expect(page.locator(".heading .badge")).to_have_text("Caught up")
        expect(page.locator("#partitions tbody .owner > .name")).to_have_text(["<b>app</b>"] * 6)
        assert "127.0.0.1" in column(page, "partitions", "Owner")[0]
    expect(page.get_by_role("link", name="All groups")).to_be_focused()


def test_names_stay_text_and_their_links_work(page, exporter, odd):
    response = page.goto(exporter(*odd.flags).url)
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    expect(listed(page)).to_have_count(len(odd.lags))
    links = dict(listed(page).evaluate_all("links => links.map(link => [link.textContent, link.href])"))
    page.get_by_role("searchbox").fill("<script>")
    expect(listed(page)).to_have_text(["<script>alert(1)</script>"])
    for name, lag in odd.lags.items():
        shown = name.replace("\n", "\\n")
        page.goto(links[shown])
        expect(page.locator("#partitions tfoot .number.strong")).to_have_text(str(lag))
        expect(page.locator(".heading h1")).to_have_text(shown)
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)


def test_clusters_and_one_that_is_unreachable(page, exporter, lab, billing, tmp_path):
    east = {"server": [lab.bootstrap]}
    west = {"server": [f"127.0.0.1:{free_port()}"], "timeout": "1s"}
    clusters = [
        {"name": "east", "kafka": east, "group": {"filter": billing.group}},
        {"name": "west", "kafka": west},
    ]
    (tmp_path / "settings.yaml").write_text(json.dumps({"clusters": clusters}))
    running = exporter("--config.file", tmp_path / "settings.yaml")
    page.goto(running.url)
    listed(page).click()
    expect(page.locator("#partitions")).to_be_visible()
    assert URL(page.url).query["cluster"] == "east"
    page.get_by_role("link", name="west unreachable").click()
    expect(page.locator("#banners")).to_contain_text("Kafka could not be read.")
    expect(page.locator("#content")).to_be_empty()
    page.goto(f"{running.url}/?cluster=north")
    expect(page.locator("#banners")).to_contain_text("cluster must be one of: east, west")
    assert running.get("/api/v1/groups").status == 400


def test_it_says_when_the_exporter_hangs_or_is_gone(page, exporter, billing):
    running = exporter(*billing.flags)
    page.goto(running.url)
    expect(listed(page)).to_have_count(1)
    running.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("The exporter is not answering.")
        expect(page.locator("#content")).to_have_css("opacity", "0.5")
    finally:
        running.process.send_signal(signal.SIGCONT)
    expect(page.locator("#silence")).to_be_empty()
    expect(page.locator("#content")).to_have_css("opacity", "1")
    running.stop()
    expect(page.get_by_role("alert")).to_contain_text("may no longer be true")


def test_it_says_since_when_kafka_is_down(page, stage):
    staged, now = stage(), time.time()
    down = Snapshot(Reading(reached=False), {}, now, "no broker answers")
    staged.poller.published = Published(None, down)
    page.goto(staged.url)
    expect(page.locator("#banners")).to_contain_text("It has not been read since the exporter started, at ")
    expect(page.locator("#freshness")).to_have_text("Never read")
    staged.poller.published = Published(None, down, last_success=now - 7200)
    since = page.evaluate("time => clock(time)", now - 7200)
    expect(page.locator("#banners")).to_contain_text(f"It was last read at {since}.")
    expect(page.locator("#freshness")).to_have_text(re.compile(r"Last read 2h(\dm)? ago"))


def test_unknown_is_never_zero(page, stage):
    staged = stage()
    page.goto(staged.url)
    expect(page.locator("#banners")).to_contain_text("Starting.")
    mixed_polls(staged)
    expect(page.locator("#banners")).to_contain_text("Partial data. Broker 2 is silent.")
    expect(page.locator("#banners")).to_contain_text("Old data.")
    expect(listed(page)).to_have_text(["auditor", "secret", "parked", "new", "billing", "done"])
    assert [row[1:3] for row in cells(page, "groups")] == [
        ["Unknown", "unknown"],
        ["Unknown", "unknown"],
        ["Stopped No members", "50"],
        ["Uncommitted Cause unclear", "no commits"],
        ["Falling behind Hot partition", "30"],
        ["Caught up", "0"],
    ]
    assert cells(page, "groups")[1][3:5] == ["unknown", "unknown"]

    page.goto(f"{staged.url}/?group=auditor")
    expect(page.locator("#content")).to_contain_text("1 partition could not be read.")
    assert [row[1:4] for row in cells(page, "partitions")] == [["2", "5", "3"], ["5", "unknown", "unknown"]]
    assert column(page, "partitions", "Lag", "tfoot") == ["unknown"]
    page.goto(f"{staged.url}/?group=billing")
    expect(page.locator("#topics")).to_contain_text("1 partition without a commit")
    assert cells(page, "partitions")[1][1:4] == ["\N{EN DASH}", "0", "\N{EN DASH}"]
    page.goto(f"{staged.url}/?group=secret")
    expect(page.locator("#content")).to_contain_text("Its commits could not be read. Denied.")
    page.goto(f"{staged.url}/?group=absent")
    expect(page.locator("#content")).to_contain_text("Nothing is known about this group now.")


def test_every_status_has_words_and_a_trend_has_gaps(page, stage):
    page.goto(stage().url)
    assert page.evaluate("Object.keys(STATUSES)") == list(Status)
    drawn = (
        "trendOf({trend: [20, 20, null, 20, 20], status: 'steady'}).querySelector('.line').getAttribute('d')"
    )
    line = page.evaluate(drawn)
    assert line.count("M") == 2
    assert len(set(re.findall(r",([\d.]+)", line))) == 1


def test_a_huge_offset_is_not_rounded(page, stage):
    staged = stage()
    staged.poll(time.time(), [topic("orders", [1])], [group("far", orders=[2**63 - 1])])
    page.goto(f"{staged.url}/?group=far")
    expect(page.locator("#partitions")).to_contain_text(f"{2**63 - 1:,}")


def test_a_crowd_is_searched_and_paged_on_the_server(page, stage):
    staged = stage()
    crowd(staged, time.time())
    with page.expect_response(re.compile("api/v1/groups")) as first:
        page.goto(f"{staged.url}/?sort=lag")
    assert len(first.value.json()["groups"]) == 50
    expect(listed(page).first).to_have_text("group-19999")
    page.get_by_role("link", name="Next").click()
    expect(listed(page).first).to_have_text("group-19949")
    expect(page.locator(".pager")).to_contain_text("100 of 20,000 groups")
    page.get_by_role("searchbox").press_sequentially("p-0777")
    expect(listed(page)).to_have_text([f"group-0777{n}" for n in reversed(range(10))])
    page.get_by_role("link", name="Group", exact=True).click()
    expect(listed(page)).to_have_text([f"group-0777{n}" for n in range(10)])
    expect(page.get_by_role("searchbox")).to_have_value("p-0777")
    page.get_by_role("link", name="Caught up 0").click()
    expect(page.locator("#content")).to_contain_text("No group matches.")
    page.get_by_role("searchbox").clear()
    expect(listed(page)).to_have_text(["group-00000"])


def test_it_says_when_a_reload_has_failed_or_a_policy_file_is_bad(page, stage):
    staged = stage()
    crowd(staged, time.time(), count=1)
    visit(page, staged.url)
    expect(page.locator("#banners")).to_be_empty()
    staged.fleet.last_reload_successful = False
    staged.fleet.settings.policy_files.update({"teams/<b>.yaml": "line 3: a typo", "teams/good.yaml": None})
    expect(page.locator("#banners")).to_contain_text("The settings could not be reloaded.")
    expect(page.locator("#banners")).to_contain_text("A policy file is bad: teams/<b>.yaml. ")


def test_a_shard_says_that_it_is_one(page, stage):
    staged = stage(shard={"index": 1, "count": 3})
    page.goto(staged.url)
    expect(page.locator("#banners")).to_contain_text("This replica is shard 1 of 3.")


@pytest.mark.parametrize(
    ("metrics_path", "address"),
    [("/metrics", "/kafka/lag/"), ("/metrics", "/kafka/lag"), ("/", "/kafka/lag/status")],
)
def test_behind_a_path_prefix(page, stage, metrics_path, address):
    staged = stage(web={"telemetry_path": metrics_path})
    mixed_polls(staged)

    async def forward(request):
        inner = URL(f"{staged.url}/{request.raw_path.removeprefix('/kafka/lag').lstrip('/')}", encoded=True)
        async with aiohttp.request("GET", inner) as answer:
            return web.Response(
                status=answer.status, body=await answer.read(), content_type=answer.content_type
            )

    proxy = web.Application()
    proxy.router.add_get("/kafka/lag{rest:.*}", forward)
    with serving(proxy) as url:
        page.goto(url + address)
        page.get_by_role("link", name="billing").click()
        expect(page.locator("#partitions")).to_be_visible()
        page.get_by_role("link", name="Metrics").click()
        expect(page.locator("body")).to_contain_text("lagexporter_build_info")
