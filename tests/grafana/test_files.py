import re

import pytest

from grafana import causes, generate, statuses
from lagexporter.lag.snapshot import CauseName, Status
from tests.grafana.viewer import load, panels
from tests.support.tools import ROOT

each_dashboard = pytest.mark.parametrize("name", ["overview", "group"])
# They name no cluster. test_live.py shows that they follow the chosen one all the same.
OF_THE_PROCESS = ["lagexporter_config_last_reload_successful", "lagexporter_policy_file_valid"]


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # only the newest Grafana reads that schema
def test_the_committed_json_is_current():
    committed = {file.name: file.read_text() for file in generate.FOLDER.iterdir()}
    assert committed == generate.dashboards(), "run python -m grafana.generate"


def test_statuses_rank_as_in_the_exporter():
    assert list(reversed(statuses.RANKS)) == list(Status)


def test_causes_are_in_the_exporters_order():
    assert list(CauseName) == causes.NAMES


@each_dashboard
def test_panels_are_described_documented_and_show_gaps(name):
    manual = (ROOT / "docs/dashboards.md").read_text()
    for title, panel in panels(load(name)).items():
        assert f"| {title} |" in manual
        assert panel["description"]
        assert panel["datasource"] == {"type": "prometheus", "uid": "${datasource}"}
        if panel["type"] in ("timeseries", "state-timeline"):
            assert panel["fieldConfig"]["defaults"]["custom"]["spanNulls"] is False
            assert panel["fieldConfig"]["defaults"]["unit"]
        else:
            assert all(query["instant"] and not query["range"] for query in panel["targets"])


@each_dashboard
def test_every_series_is_limited_to_the_chosen_cluster(name):
    for panel in panels(load(name)).values():
        for query in panel["targets"]:
            found = re.findall(r"\b((?:kafka_(?!cluster)|lagexporter_)\w+)(\S* \S* \S*)", query["expr"])
            assert found
            for metric, matchers in found:
                needed = ["job", "namespace"] if metric in OF_THE_PROCESS else ["job", "namespace", "cluster"]
                assert re.findall(r"\$\{(\w+)", matchers)[: len(needed)] == needed


@each_dashboard
def test_panels_fit_the_grid_without_overlap(name):
    boxes = [panel["gridPos"] for panel in load(name)["panels"]]
    cells = [(b["x"] + x, b["y"] + y) for b in boxes for x in range(b["w"]) for y in range(b["h"])]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) == 23


def test_the_dashboards_link_to_each_other():
    overview, group = load("overview"), load("group")
    assert overview["links"][0]["url"].startswith(f"/d/{group['uid']}?")
    assert group["links"][0]["url"].startswith(f"/d/{overview['uid']}?")

    overrides = panels(overview)["Groups, worst first"]["fieldConfig"]["overrides"]
    (row_link,) = [p["value"][0]["url"] for o in overrides for p in o["properties"] if p["id"] == "links"]
    needed = [
        each["name"] for each in group["templating"]["list"] if each["type"] == "query" and not each["multi"]
    ]
    assert row_link.startswith(f"/d/{group['uid']}?")
    for url in row_link, overview["links"][0]["url"], group["links"][0]["url"]:
        assert "${filters:queryparam}" in url
    assert re.findall(r"var-(\w+)=\$\{__data\.fields\.\w+:percentencode\}", row_link) == needed
