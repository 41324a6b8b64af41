"""The dashboards' queries on a real Prometheus that scrapes real exporters, deployed in every way."""

import contextlib
import functools
import itertools
from types import SimpleNamespace

import pytest
import yaml

from grafana import causes
from lagexporter.lab import Lab, clients
from lagexporter.lab.ports import HOST, free_port
from lagexporter.lab.scenes import set_up_labs
from tests.grafana.viewer import View, eventually, grafana_code
from tests.support import kafka
from tests.support.background import repeating
from tests.support.exporter import Exporter
from tests.support.prometheus import Prometheus, program, target
from tests.support.waiting import until

pytestmark = [pytest.mark.cluster, pytest.mark.tool]

HEADERS = ["GROUP", "TOPIC", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG"]
LAB_2 = """\
billing orders 0 0 0 0
billing orders 1 1 1 0
billing orders 2 3 3 0
billing orders 3 0 0 0
billing orders 4 0 1 1
billing orders 5 0 2 2"""
ODD_NAMES = ["it's", "back\\slash", "a.*|(b)[c]/d", "größe ✓", "<b>&x=1</b>"]
ONLY_ALONE = ['say "hi"', "line\nbreak"]  # Grafana cannot write these into a regex.
TWIN = kafka.unique("twin")  # a group and a topic of this name are in both clusters
GROUPS = "Groups, worst first"
POLICIES = [
    {"group": "^billing$", "objective": "1s", "labels": {"team": "pay", "tier": "gold"}},
    {"group": "^draining$", "objective": "1s", "labels": {"team": "pay"}},
    {"group": "^patchy$", "objective": "26h", "labels": {"team": "a 'b'.*"}},
    {"group": "^wide$", "include": "bad.yml"},
]

each_deployment = pytest.mark.parametrize(
    "deployment",
    [{"job": "replicas"}, {"job": "shards"}, {"job": "clusters", "cluster": "east"}],
    ids=lambda deployment: deployment["job"],
)


def set_up_groups(east, west, stack):
    set_up_labs(east.bootstrap)
    kafka.commit(east, "patchy", "orders", [0, 1, 3, 0, None, 0])
    kafka.commit(east, "overshot", "orders-progress", 1000)
    for name in [*ODD_NAMES, *ONLY_ALONE, "back`tick", "pay.cards", "pay-cards"]:
        kafka.commit(east, name, "orders-progress", 4)
    for name, partitions in [("wide-b", 12), ("wide-a", 2)]:
        kafka.commit(east, "wide", kafka.create_topic(east, name, partitions), [0] * partitions)
    for cluster, end in [(east, 10), (west, 500)]:
        kafka.commit(cluster, TWIN, kafka.create_topic(cluster, TWIN, ends=[end]), 5)
    kafka.settled(
        [stack.enter_context(kafka.Member(east, "newcomer", "orders-progress")) for _ in range(2)], 1
    )

    kafka.create_topic(east, "backfill", ends=[20_000])
    drainer = clients.consumer(east.bootstrap, "draining")
    stack.callback(drainer.close)
    offsets = itertools.count(0, 5)
    stack.enter_context(
        repeating(lambda: clients.commit_with(drainer, "backfill", {0: next(offsets)}), every=0.2)
    )


@pytest.fixture(scope="module")
def stack(lab, tmp_path_factory):
    program("prometheus")
    folder = tmp_path_factory.mktemp("dashboards")
    with contextlib.ExitStack() as stack:
        grafana = stack.enter_context(grafana_code())
        east = stack.enter_context(Lab())
        set_up_groups(east, lab, stack)

        def exporter(job, *flags, **labels):
            running = Exporter(folder, "--status.window=8s", *flags, interval="1s")
            return target(stack.enter_context(running), job=job, **labels)

        clusters = [
            {"name": "east", "kafka": {"server": east.bootstrap}},
            {
                "name": "west",
                "kafka": {"server": lab.bootstrap},
                "group": {"filter": TWIN},
                "topic": {"filter": TWIN},
            },
            {"name": "zdown", "kafka": {"server": f"{HOST}:{free_port()}"}},
        ]
        (folder / "clusters.yml").write_text(yaml.safe_dump({"clusters": clusters}))
        (folder / "policies.yml").write_text(yaml.safe_dump({"policies": POLICIES}))
        (folder / "bad.yml").write_text("policies: [{objectiv: 1m}]")
        server = f"--kafka.server={east.bootstrap}"
        targets = [
            *(exporter("replicas", server, "--kafka.labels=team=pay", pod=pod) for pod in "ab"),
            *(
                exporter("shards", server, "--shard.count=2", f"--shard.index={i}", namespace="kafka")
                for i in (0, 1)
            ),
            exporter("clusters", f"--config.file={folder / 'clusters.yml'}"),
            exporter("teams", server, f"--config.file={folder / 'policies.yml'}", env="prod"),
            exporter("coarse", server, "--metrics.detail=topic"),
        ]
        prometheus = stack.enter_context(Prometheus(folder, targets))
        view = functools.partial(View, prometheus, grafana)
        yield SimpleNamespace(prometheus=prometheus, view=view, folder=folder)


def shows_table(view, text):
    eventually(lambda: view.table("Partitions"), [HEADERS, *map(str.split, text.splitlines())])


@each_deployment
def test_the_table_of_lab_2(stack, deployment):
    view = stack.view("group", group="billing", **deployment)
    shows_table(view, LAB_2)
    eventually(lambda: view.figure("Total lag"), 3)


@each_deployment
def test_an_uncommitted_partition_has_dashes(stack, deployment):
    view = stack.view("group", group="patchy", **deployment)
    shows_table(view, LAB_2.replace("4 0 1 1", "4 - 1 -").replace("billing", "patchy"))
    eventually(lambda: view.figure("Total lag"), 2)


@each_deployment
def test_a_group_without_commits_keeps_all_columns_and_has_no_total(stack, deployment):
    view = stack.view("group", group="newcomer", **deployment)
    shows_table(view, "newcomer orders-progress 0 - 4 -")
    assert view.figure("Total lag") is None
    eventually(lambda: view.lines("Members"), {"members": 2, "idle": 1})


@each_deployment
def test_a_commit_beyond_the_end_shows_the_real_end(stack, deployment):
    view = stack.view("group", group="overshot", **deployment)
    shows_table(view, "overshot orders-progress 0 1000 4 0")
    eventually(
        lambda: view.lines("Commit and log end"),
        {"orders-progress commit": 1000, "orders-progress log end": 4},
    )


def test_those_tables_needed_two_shards(stack):
    group = 'kafka_consumergroup_status{job="shards", consumergroup=~"patchy|newcomer|overshot"}'
    until(
        lambda: stack.prometheus.query(
            f'{group} unless on (instance, topic) kafka_topic_partitions{{job="shards"}}'
        )
    )


def test_rows_are_in_order_of_topic_and_partition_number(stack):
    rows = [
        f"wide wide-{name} {partition} 0 0 0"
        for name, count in [("a", 2), ("b", 12)]
        for partition in range(count)
    ]
    shows_table(stack.view("group", job="replicas", group="wide"), "\n".join(rows))
    shows_table(stack.view("group", job="replicas", group="wide", topic="wide-a"), "\n".join(rows[:2]))


def test_clusters_are_never_mixed(stack):
    for cluster, end in [("east", 10), ("west", 500)]:
        shows_table(
            stack.view("group", job="clusters", cluster=cluster, group=TWIN),
            f"{TWIN} {TWIN} 0 5 {end} {end - 5}",
        )
    overview = stack.view("overview", job=["clusters", "replicas"], group=TWIN)
    eventually(
        lambda: sorted((row[-1], row[7], row[2]) for row in overview.table(GROUPS)[1:]),
        [("clusters", "east", "5"), ("clusters", "west", "495"), ("replicas", "", "5")],
    )


@pytest.mark.parametrize("name", ODD_NAMES + ONLY_ALONE)
def test_a_group_with_an_odd_name_opens(stack, name):
    view = stack.view("group", job="replicas", group=name)
    eventually(lambda: view.table("Partitions"), [HEADERS, [name, "orders-progress", "0", "4", "4", "0"]])
    assert name in view.options("group")
    assert view.options("topic") == ["orders-progress"]


@pytest.mark.parametrize("name", [*ODD_NAMES, "back`tick"])
def test_odd_names_narrow_the_overview(stack, name):
    overview = stack.view("overview", job="replicas", group=[name, "billing"])
    eventually(lambda: sorted(row[0] for row in overview.table(GROUPS)[1:]), sorted([name, "billing"]))


def test_a_name_that_a_query_cannot_take_is_listed_but_not_offered(stack):
    overview, names = stack.view("overview", job="replicas"), {*ODD_NAMES, *ONLY_ALONE, "back`tick"}
    until(lambda: names <= {row[0] for row in overview.table(GROUPS)})
    assert names - set(overview.options("group")) == set(ONLY_ALONE)
    assert names - set(stack.view("group", job="replicas").options("group")) == {"back`tick"}


@pytest.mark.parametrize("how", [{"filters": 'env="prod"'}, {"ad_hoc": {"env": "prod"}}], ids=str)
def test_a_targets_label_narrows_groups_and_exporters_beside_a_name_with_a_dot(stack, how):
    overview = stack.view("overview", group=["pay.cards"], **how)
    eventually(lambda: [(row[0], row[-1]) for row in overview.table(GROUPS)[1:]], [("pay.cards", "teams")])
    eventually(lambda: (len(overview.lines("Poll duration")), overview.figure("Kafka reached")), (1, 1))
    group = stack.view("group", job="teams", group="pay.cards", topic=["orders-progress", "a.b"], **how)
    shows_table(group, "pay.cards orders-progress 0 4 4 0")
    for view in overview, group:
        for title in view.panels:
            view.results(title)  # It raises what Prometheus refuses.


def test_a_policys_label_narrows_the_groups_and_hides_no_exporter(stack):
    gold = stack.view("overview", filters='tier="gold"')
    eventually(lambda: [row[0] for row in gold.table(GROUPS)[1:]], ["billing"])
    eventually(lambda: [row[0] for row in gold.table("Longest time late")], ["Group", "billing"])
    eventually(lambda: gold.figure("Kafka reached"), 0)  # One cluster is down, and may have such groups.
    assert gold.options("group") == ["billing"]
    patchy = stack.view("group", job="teams", group="patchy", filters='team=~"a.*"')
    shows_table(patchy, LAB_2.replace("4 0 1 1", "4 - 1 -").replace("billing", "patchy"))


def test_a_bad_policy_file_and_a_failed_reload_show(stack):
    def failures(view):
        lines = view.lines("Failed reloads")
        return view.figure("Settings loaded"), [legend.split()[0] for legend in lines if lines[legend]]

    teams, east = stack.view("overview", job="teams"), stack.view("overview", cluster="east")
    eventually(lambda: failures(teams), (0, ["bad.yml"]))
    eventually(lambda: failures(east), (1, []))
    settings = stack.folder / "clusters.yml"
    settings.write_text(settings.read_text() + "polll: {}\n")
    eventually(lambda: failures(east), (0, ["settings"]))


@pytest.mark.parametrize("job", ["replicas", "shards", "coarse"])
def test_the_overview_lists_the_worst_first(stack, job):
    view = stack.view(
        "overview", job=job, group=["orders-review", "billing", "draining", "newcomer", "overshot"]
    )

    def look():
        # Ages and the lag of the draining group move: here they are only known, or a dash.
        return [
            [group, status, "some" if group == "draining" else lag, age != "-", catch_up != "-"]
            for group, status, lag, age, catch_up, *_ in view.table(GROUPS)[1:]
        ]

    eventually(
        look,
        [
            ["overshot", "ahead", "0", True, False],
            ["billing", "stopped", "3", True, False],
            ["newcomer", "uncommitted", "-", False, False],
            ["draining", "catching up", "some", True, True],
            ["orders-review", "caught up", "0", True, False],
        ],
    )
    headers = ["Group", "Status", "Total lag", "Age", "Time to catch up"]
    eventually(lambda: [row[:5] for row in view.table(GROUPS)[:1]], [headers])
    eventually(lambda: view.figure("Groups that need attention"), 3)
    eventually(lambda: (view.figure("Kafka reached"), view.figure("Everything read")), (1, 1))


def test_a_team_sees_its_own_groups_with_lateness_and_cause(stack):
    def rows(view):
        return [[row[0], *row[5:7]] for row in view.table(GROUPS)]

    pay, odd = (stack.view("overview", job="teams", team=team) for team in ["pay", "a 'b'.*"])
    header = ["Group", "Objective", "Cause"]
    eventually(lambda: rows(pay)[:2], [header, ["billing", "late", "no members"]])
    eventually(lambda: [row[:2] for row in rows(pay)[2:]], [["draining", "late"]])
    eventually(lambda: [row[:2] for row in rows(odd)[1:]], [["patchy", "on time"]])
    # The draining group is catching up, so only its lateness counts.
    eventually(lambda: (pay.figure("Late groups"), pay.figure("Groups that need attention")), (2, 2))
    eventually(lambda: odd.figure("Late groups"), 0)
    eventually(
        lambda: rows(stack.view("overview", job="teams", group="orders-review"))[1:],
        [["orders-review", "-", "-"]],
    )
    assert pay.options("team") == ["a 'b'.*", "pay"]
    assert stack.view("group", job="teams", team="pay").options("group") == ["billing", "draining"]


def test_the_objective_is_drawn_beside_the_age(stack):
    view = stack.view("group", job="teams", group="billing")
    eventually(lambda: view.lines("Age of the oldest unread record").get("orders objective"), 1)
    eventually(lambda: view.lines("Lateness"), {"orders": 1})
    until(lambda: view.figure("Time spent late"))
    eventually(lambda: view.lines("Cause"), {"orders": causes.NAMES.index("no_members")})


def test_an_unreachable_cluster_shows_no_numbers(stack):
    view = stack.view("overview", job="clusters", cluster="zdown")
    until(lambda: view.lines("Poll errors"))
    eventually(lambda: (view.figure("Kafka reached"), view.figure("Everything read")), (0, 0))
    assert view.figure("Groups that need attention") is None
    assert view.figure("Last good poll") is None
    assert view.table(GROUPS) == []
    assert view.lines("Largest lag") == {}


@pytest.mark.parametrize("job", ["replicas", "shards", "coarse"])
def test_graphs_count_everything_once(stack, job):
    view = stack.view("group", job=job, group="billing")
    by_partition = {f"orders {partition}": lag for partition, lag in enumerate([0, 0, 0, 0, 1, 2])}
    eventually(lambda: view.lines("Commit and log end"), {"orders commit": 4, "orders log end": 7})
    eventually(lambda: view.lines("Lag by partition"), {"orders": 3} if job == "coarse" else by_partition)
    eventually(lambda: view.figure("Total lag"), 3)

    def draining():
        rates = stack.view("group", job=job, group="draining").lines("Produced and consumed")
        return rates.get("backfill produced"), 0 < rates.get(
            "backfill consumed", 0
        ) < 30  # at most 25 a second

    eventually(draining, (0, True))
    drainer = stack.view("group", job=job, group="draining")
    eventually(lambda: list(drainer.lines("Time to catch up, or to lose records")), ["backfill caught up in"])


NEEDS_A_POLICY = [("Time spent late", "A"), ("Lateness", "A"), ("Age of the oldest unread record", "C")]
# The test above has a group that catches up, and test_kinds.py one that needs members.
NEEDS_BUSY_MEMBERS = [("Time to catch up, or to lose records", "A"), ("Members", "C")]


@pytest.mark.parametrize(
    ("name", "chosen", "without"),
    [
        ("overview", {}, []),
        ("overview", {"filters": 'tier="gold"'}, [(GROUPS, "D")]),  # Its one group is not catching up.
        ("group", {"job": "teams", "filters": 'env="prod", tier="gold"'}, NEEDS_BUSY_MEMBERS),
        ("group", {"job": "teams", "group": "billing"}, NEEDS_BUSY_MEMBERS),
        ("group", {"job": "replicas", "group": "billing"}, NEEDS_A_POLICY + NEEDS_BUSY_MEMBERS),
        ("group", {"job": "shards", "group": "billing"}, NEEDS_A_POLICY + NEEDS_BUSY_MEMBERS),
        ("group", {"job": "clusters", "group": "billing"}, NEEDS_A_POLICY + NEEDS_BUSY_MEMBERS),
    ],
)
def test_every_query_of_every_panel_returns_data(stack, name, chosen, without):
    view = stack.view(name, **chosen)

    def empty():
        return [
            (title, query)
            for title in view.panels
            for query, found in view.results(title).items()
            if all(series.get("value", [0, ""])[1] == "NaN" for series in found)
        ]

    eventually(empty, without)
