import gc
import json
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urljoin

import pytest

from lagexporter import __version__
from lagexporter.lab.ports import free_port
from lagexporter.model.policies import Entry
from lagexporter.model.reading import UNREADABLE, Member
from lagexporter.views import answers
from lagexporter.views.ranking import Ranking
from tests.support.staged import START, crowd, group, incidents, mixed_polls, topic
from tests.support.tools import ROOT

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())


@pytest.fixture
def mixed(stage):
    staged = stage()
    mixed_polls(staged)
    return staged


@pytest.fixture
def troubled(stage):
    staged = stage()
    incidents(staged)
    return staged


def names(response):
    return [each["group"] for each in response.json()["groups"]]


def field_names(document):
    if isinstance(document, dict):
        return set(document).union(*map(field_names, document.values()))
    return set().union(*map(field_names, document)) if isinstance(document, list) else set()


@pytest.mark.parametrize("path", GOLDEN)
def test_the_fields_are_pinned(mixed, path):
    response = mixed.get(path)
    body = response.json()
    if path == "/api/v1/status":
        assert body["version"] == __version__
        assert START < body["started"] <= body["now"]
        body |= {"version": "any", "now": "any", "started": "any"}
    assert response.headers["Content-Type"] == "application/json"
    answer = {"status": response.status, "body": body}
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN[path] = answer
        Path(__file__).with_name("golden.json").write_text(json.dumps(GOLDEN, indent=2) + "\n")
    assert answer == GOLDEN[path]


def test_every_field_is_documented():
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("api.md", "statuses.md", "causes.md"))
    fields = field_names([each["body"] for each in GOLDEN.values()])
    assert {field for field in fields if f"`{field}`" not in manual} == set()


def test_lab_2(exporter, billing):
    running = exporter(*billing.flags)
    running.next_poll()
    assert names(running.get("/api/v1/groups")) == [billing.group]
    group = running.get(f"/api/v1/groups/{billing.group}").json()
    rows = [(p["partition"], p["current_offset"], p["log_end_offset"], p["lag"]) for p in group["partitions"]]
    assert rows == [(0, 0, 0, 0), (1, 1, 1, 0), (2, 3, 3, 0), (3, 0, 0, 0), (4, 0, 1, 1), (5, 0, 2, 2)]
    assert (group["total_lag"], group["members"], group["trend"][-1]) == (3, 0, 3)
    absent = running.get(f"/api/v1/groups/{billing.group}-absent")
    assert (absent.status, "no such group" in absent.json()["error"]) == (404, True)
    filtered = running.get("/api/v1/groups/other")
    assert (filtered.status, "--group.filter" in filtered.json()["error"]) == (404, True)


def test_any_name_can_be_asked_for(exporter, odd):
    running = exporter(*odd.flags)
    running.next_poll()
    for name, lag in odd.lags.items():
        encoded = quote(name, safe="")
        for path in f"groups/{encoded}", f"groups/{quote(name)}", f"group?name={encoded}":
            group = running.get(f"/api/v1/{path}").json()
            assert (group.get("group"), group.get("total_lag")) == (name, lag), path


def test_a_shard_says_which_shard_has_the_group(exporter, odd):
    shards = [exporter(*odd.flags, "--shard.count=2", f"--shard.index={index}") for index in range(2)]
    for shard in shards:
        shard.next_poll()
    listed = [names(shard.get("/api/v1/groups")) for shard in shards]
    assert sorted(listed[0] + listed[1]) == sorted(odd.lags)
    response = shards[0].get(f"/api/v1/group?name={quote(listed[1][0], safe='')}")
    assert response.status == 404
    assert response.json()["error"] == "this group belongs to shard 1, and this is shard 0"
    assert response.json()["shard"] == {"index": 0, "count": 2}


def test_an_unreachable_cluster_is_no_empty_cluster(exporter):
    running = exporter("--kafka.server", f"127.0.0.1:{free_port()}", "--kafka.timeout=1s")
    running.scrape_until(lambda scrape: scrape.polls)
    for path in "/api/v1/groups", "/api/v1/groups/billing":
        response = running.get(path)
        body = response.json()
        assert (response.status, body["up"]) == (503, False)
        assert body["error"] == f"cannot tell: {body['problem']}"
        assert not {"groups", "total_lag"} & body.keys()
    assert running.get("/").status == running.get("/api/v1/status").status == 200


def test_nothing_is_known_before_the_first_poll(stage):
    staged = stage()
    assert staged.get("/api/v1/groups").status == staged.get("/api/v1/groups/billing").status == 503


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "auditor secret parked new billing done"),
        ("sort=lag", "parked billing done auditor new secret"),
        ("sort=age", "parked new billing done auditor secret"),
        ("sort=name", "auditor billing done new parked secret"),
        ("sort=name&offset=1&limit=2", "billing done"),
        ("limit=0", ""),
        ("offset=99", ""),
        ("search=BILL", "billing"),
        ("search=orders+park", "parked"),
        ("search=.*", ""),
        ("status=stopped&status=caught_up", "parked done"),
        ("status=unknown&search=audit", "auditor"),
    ],
)
def test_search_order_and_paging(mixed, query, expected):
    assert names(mixed.get(f"/api/v1/groups?{query}")) == expected.split()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("label=team=payments", "payments-cards payments-ledger"),
        ("label=team=payments&label=team=search", "payments-cards payments-ledger search-indexer"),
        ("label=team=payments&label=tier=gold", "payments-cards"),
        ("label=team=payments&label=tier=", "payments-ledger"),
        ("label=team=payments&status=stalled", "payments-cards"),
        ("label=team=pay", ""),
        ("label=note=<b>a=b</b>", "search-indexer"),
        ("label=colour=red", ""),
        ("topic=cards", "payments-cards payments-ledger"),
        ("topic=card", ""),
        ("topic=synonyms&label=team=search", "search-indexer"),
        ("late=true", "payments-cards"),
        ("late=false&topic=cards", "payments-ledger"),
        ("unused=true", "nightly-report"),
        ("unused=false&topic=synonyms", "search-indexer"),
    ],
)
def test_filters_narrow_the_list(troubled, query, expected):
    assert names(troubled.get(f"/api/v1/groups?sort=name&{query}")) == expected.split()


def test_a_group_is_unused_after_a_day_without_a_member_or_a_commit(stage):
    staged, owner = stage(), (Member("m", "app", "/192.0.2.7", {"orders": [0]}),)

    def unused_after(hours, checkpoint, members=()):
        groups = [
            group("never-joins", orders=[checkpoint]),
            group("leaves", members, orders=[0]),
            group("never-seen", orders=[0]),
            group("stuck", owner, orders=[0]),
            replace(group("members-unknown", orders=[0]), members=None, members_failure="timed_out"),
            replace(group("partly-hidden", orders=[0]), hides_topics=True),
        ]
        staged.poll(START + 3600 * hours, [topic("orders", [9])], groups)
        found = staged.get("/api/v1/groups?unused=true&sort=name")
        assert staged.get("/api/v1/groups").json()["matching_unused"] == len(names(found))
        return names(found)

    unused_after(0, 1, owner)
    assert unused_after(2, 2) == unused_after(23, 2) == ["never-seen"]
    assert unused_after(25, 2) == ["leaves", "never-seen"]
    assert unused_after(27, 2) == ["leaves", "never-joins", "never-seen"]


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("nb\u00a0sp", r"NB\u{A0}sp"),
        ("a\nb\tc", r"a\nb\tc"),
        (r"c:\new", r"c:\new"),
        (" a\u200db", r"␣a\u{200d}"),
    ],
)
def test_a_name_is_found_as_the_page_spells_it(stage, name, typed):
    staged = stage()
    staged.poll(START, [topic("orders", [1])], [group(each, orders=[0]) for each in (name, "nbsp ab new")])
    assert names(staged.get(f"/api/v1/groups?search={quote(typed)}")) == [name]
    assert names(staged.get("/api/v1/groups?search=" + quote(r"\u{110000}"))) == []


def test_only_the_matching_counts_follow_the_search(troubled):
    everything = troubled.get("/api/v1/groups").json()
    assert everything["matching_statuses"] == everything["statuses"]
    for query in "search=payments-", "label=team=payments":
        found = troubled.get(f"/api/v1/groups?{query}&status=stopped").json()
        assert {s: n for s, n in found["matching_statuses"].items() if n} == {"stalled": 1, "caught_up": 1}
        assert (found["matching"], found["statuses"]) == (0, everything["statuses"])
        assert found["label_values"]["team"] == ["checkout", "nightly", "payments", "search"]


def test_label_values_are_bounded_and_keep_the_commonest(stage):
    staged = stage()
    many = Entry(labels={f"more{n:02}": "x" for n in range(30)})
    staged.go_by(policies=[Entry("^group-0029", labels={"id": "z"}), Entry("-(?P<id>.+)"), many])
    crowd(staged, START, count=300)
    values = staged.get("/api/v1/groups?limit=0").json()["label_values"]
    assert (len(values), len(values["id"]), values["id"][-1]) == (20, 200, "z")
    assert "00289" not in values["id"]
    assert names(staged.get("/api/v1/groups?label=id=00289")) == ["group-00289"]


def test_by_attention_healthy_groups_keep_their_places_below_late_and_old_ones(stage):
    staged = stage()
    staged.go_by(policies=[Entry("late", values={"objective": 10})])
    orders, statuses = set(), set()
    for step in range(16):
        end = 1000 + 100 * step
        behind = {"a": 3 * (step % 2), "b": 5 * (step % 3), "c": 0, "old": 600, "tardy-late": 200}
        groups = [group(name, orders=[end - lag]) for name, lag in behind.items()]
        staged.poll(START + 15 * step, [topic("orders", [end])], groups)
        if step > 8:
            orders.add(" ".join(names(staged.get("/api/v1/groups?sort=attention"))))
            statuses.add(staged.get("/api/v1/groups/a").json()["status"])
    assert orders == {"tardy-late old a b c"}
    assert statuses == {"steady", "caught_up"}


def test_a_topic_narrows_the_group(troubled):
    def figures(query):
        body = troubled.get(f"/api/v1/groups/search-indexer{query}").json()
        assert {row["topic"] for row in body["topics"] + body["partitions"]} == set(body["topic_names"])
        assert sum(member["lag"] for member in body["member_lags"]) == body["total_lag"]
        fields = "topic_names", "partition_count", "total_lag", "status", "cause", "members_needed"
        return [*(body[field] for field in fields), body["lag_seconds"] > 0, len(body["trend"])]

    behind = [7200, "falling_behind", "too_few_members", 3, True]
    assert figures("") == [["pages", "synonyms"], 5, *behind, 13]
    assert figures("?topic=pages") == [["pages"], 4, *behind, 0]
    assert figures("?topic=synonyms") == [["synonyms"], 1, 0, "caught_up", None, None, False, 0]
    whole = troubled.get("/api/v1/groups/payments-cards").json()
    assert troubled.get("/api/v1/group?name=payments-cards&topic=cards").json() == whole


@pytest.mark.parametrize(("kind", "needed"), [("classic", 4), ("share", 9)])
def test_a_topic_needs_no_more_members_than_it_can_use(troubled, kind, needed):
    indexer = troubled.poller.published.snapshot.groups["search-indexer"]
    indexer.members_needed, indexer.reading.type = 9, kind
    assert troubled.get("/api/v1/groups/search-indexer?topic=pages").json()["members_needed"] == needed


def test_a_topic_that_is_absent_or_unknown_never_reads_as_no_lag(stage):
    staged = stage(topic={"exclude": "^hidden$"})
    reader = group("reader", orders=[3], broken=[1, 1])
    groups = [reader, replace(group("rebalancing", orders=[3]), ownership_known=False)]
    groups += [
        replace(reader, name="denied", failure="denied"),
        replace(reader, name="app", hides_topics=True),
    ]
    staged.poll(START, [topic("orders", [5])], groups, unavailable_topics={"broken": "leaderless"})

    def answer(name, topic):
        response = staged.get(f"/api/v1/groups/{name}?topic={topic}")
        return response.status, *map(response.json().get, ("total_lag", "status", "unknown_partitions"))

    assert answer("reader", "orders") == answer("app", "orders") == (200, 2, "warming_up", 0)
    assert answer("reader", "broken") == (200, None, "unknown", 2)
    assert answer("denied", "orders") == (200, None, "unknown", None)
    assert answer("reader", "ordres") == answer("rebalancing", "hidden") == (404, None, None, None)
    assert answer("rebalancing", "ordres") == answer("app", "ordres") == (503, None, None, None)
    assert "--topic.exclude" in staged.get("/api/v1/groups/reader?topic=hidden").json()["error"]
    mixed_polls(staged, START + 15)
    assert answer("billing", "ordres") == (503, None, None, None)


def test_members_come_furthest_behind_first_and_no_more_than_the_limit(stage):
    staged = stage()
    members = tuple(Member(f"m{n}", "app", "/192.0.2.7", {"orders": [n]}) for n in range(4))
    staged.poll(START, [topic("orders", [5, 9, UNREADABLE, 7])], [group("wide", members, orders=[0] * 4)])
    for query, lags in ("", [None, 9, 7, 5]), ("?limit=2&offset=2", [None, 9]), ("?limit=0", []):
        assert [
            each["lag"] for each in staged.get(f"/api/v1/groups/wide{query}").json()["member_lags"]
        ] == lags


def test_by_attention_a_stuck_partition_comes_before_larger_backlogs(stage):
    staged = stage()
    owner = (
        Member("m", "app", "/192.0.2.7", {"orders": [0, 1, 2]}),
        Member("n", "app", "/h", {"orders": [3]}),
    )
    for step in range(12):
        end = 1000 * (step + 1)
        groups = [group("wide", owner, orders=[end, end - 50, end - 90, 5], other=[0, 9, 0])]
        staged.poll(
            START + 15 * step,
            [topic("orders", [end, end, end, 7]), topic("other", [0, 5, UNREADABLE])],
            groups,
        )
    rows = staged.get("/api/v1/groups/wide?sort=attention&limit=5").json()["partitions"]
    places = [f"{row['topic']}:{row['partition']}" for row in rows]
    assert places == ["orders:3", "other:1", "other:2", "orders:2", "orders:1"]


def test_partitions_are_paged(mixed):
    group = mixed.get("/api/v1/groups/parked?offset=1&limit=1").json()
    assert [each["partition"] for each in group["partitions"]] == [1]
    assert (group["partition_count"], group["total_lag"]) == (2, 50)


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("groups?limit=-1", "limit must be"),
        ("groups?limit=", "limit must be"),
        ("groups?limit=%D9%A3", "limit must be"),
        ("groups?offset=" + "9" * 5000, "offset must be"),
        ("groups?limit=1&limit=2", "limit may be given only once"),
        ("groups?status=fine", "status must be one of: unknown, ahead"),
        ("groups?sort=size", "sort must be one of"),
        ("groups?search=" + "x" * 301, "search must be at most 300"),
        ("groups?cluster=west", "cluster must be left out"),
        ("groups?serach=x", "there is no parameter 'serach'"),
        ("groups?topic=", "topic must be a topic's name"),
        ("groups?late=very", "late must be true or false"),
        ("groups?unused=", "unused must be true or false"),
        ("groups/billing?sort=lag", "sort must be partition or attention"),
        ("groups?label=team", "label must be NAME=VALUE"),
        ("groups?label==red", "label must be NAME=VALUE"),
        ("groups?" + "&".join(["label=a=b"] * 101), "at most 100 times"),
        ("groups/billing?topic=", "topic must be a topic's name"),
        ("groups/billing?topic=a&topic=b", "topic may be given only once"),
        ("groups/billing?name=done", "there is no parameter 'name'"),
        ("group", "name is required"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_parameters_are_named(mixed, path, said):
    response = mixed.get(f"/api/v1/{path}")
    assert response.status == 400
    assert said in response.json()["error"]


@pytest.mark.slow
def test_a_crowd_is_ranked_once_per_poll_only_when_asked_and_beside_the_other_routes(stage, monkeypatch):
    made, began, may_end = [], threading.Event(), threading.Event()

    def held_ranking(*arguments):
        began.set()
        assert may_end.wait(120)
        made.append(weakref.ref(ranking := Ranking(*arguments)))
        return ranking

    monkeypatch.setattr(answers, "Ranking", held_ranking)
    staged = stage()
    crowd(staged, START)
    others = ["/", "/ping", "/metrics", "/api/v1/status"]
    assert {staged.get(path).status for path in [*others, "/api/v1/groups/group-00007"]} == {200}
    assert not began.is_set()

    with ThreadPoolExecutor(3) as clients:
        asked = [clients.submit(staged.get, f"/api/v1/groups?{q}") for q in ("limit=2", "search=1234", "")]
        try:
            assert began.wait(120)
            assert {staged.get(path).status for path in others} == {200}
        finally:
            may_end.set()
    first, found, everything = (names(each.result()) for each in asked)
    assert first == ["group-19999", "group-19998"]
    assert found == [name for name in everything if "1234" in name]
    assert everything == [f"group-{n:05}" for n in reversed(range(20_000))]
    assert len(made) == 1

    crowd(staged, START + 15, count=3)
    gc.collect()
    assert made[0]() is None
    assert len(names(staged.get("/api/v1/groups"))) == 3


@pytest.mark.parametrize(
    ("metrics_path", "page_path"), [("/metrics", "/"), ("/", "/status"), ("/status", "/"), ("/a/b/", "/")]
)
def test_the_page_makes_way_for_the_metrics(stage, metrics_path, page_path):
    staged = stage(web={"telemetry_path": metrics_path})
    assert "lagexporter_build_info" in staged.get(metrics_path).text
    assert "Consumer groups" in staged.get(page_path).text
    for path in "/ping", "/some/deep/path/", "/%0A":
        signpost = staged.get(path)
        assert signpost.status == 200
        links = [part.split('"')[0] for part in signpost.text.split('href="')[1:]]
        assert [urljoin(f"/prefix{path}", link) for link in links] == [
            f"/prefix{page_path}",
            f"/prefix{metrics_path}",
        ]


@pytest.mark.parametrize(
    "path", ["/probe/ofset", "/probe/offset/", "/prob/offset?group=g", "/api/v2/groups", "/-/redy"]
)
def test_a_mistyped_question_does_not_pass(stage, path):
    assert stage().get(path).status == 404
