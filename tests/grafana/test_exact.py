"""Panels' queries in promtool, on series whose past is known exactly."""

import pytest
import yaml

from tests.grafana.viewer import View, grafana_code
from tests.support.prometheus import promtool

pytestmark = pytest.mark.tool

CHOSEN = {"job": "lag", "namespace": "", "cluster": "", "group": "a"}


@pytest.fixture
def check(tmp_path):
    """Of a panel's first query, ten minutes into series that have a sample each second."""

    def run(name, title, scraped, expected, **more):
        view = View(None, grafana, name, **CHOSEN, **more)
        expr = f"round({view.as_sent(view.panels[title]['targets'][0]['expr'])}, 10)"
        samples = [{"labels": labels, "value": value} for labels, value in expected.items()]
        story = {
            "interval": "1s",
            "input_series": [{"series": series, "values": values} for series, values in scraped.items()],
            "promql_expr_test": [{"expr": expr, "eval_time": "10m", "exp_samples": samples}],
        }
        (tmp_path / "story.yml").write_text(yaml.safe_dump({"tests": [story]}))
        result = promtool("test", "rules", tmp_path / "story.yml")
        assert result.returncode == 0, result.stdout

    with grafana_code() as grafana:
        yield run


@pytest.mark.parametrize("ad_hoc", [{}, {"env": "prod"}], ids=str)
def test_time_spent_late_counts_once_through_replicas_topics_and_a_new_pod(check, ad_hoc):
    pods = {
        "old": "0x100 1+1x199 stale",
        "replica": "0x100 1+1x199 stale",
        "new": "_x301 0+1x100 100x200",
    }
    late = 'kafka_consumergroup_late_seconds_total{job="lag", env="prod", consumergroup="a"'
    scraped = {
        f'{late}, topic="{topic}", instance="{pod}"}}': values
        for pod, values in pods.items()
        for topic in "xy"
    }
    check("overview", "Longest time late", scraped, {'{job="lag", consumergroup="a"}': 300}, ad_hoc=ad_hoc)
    check("group", "Time spent late", scraped, {'{consumergroup="a"}': 300}, ad_hoc=ad_hoc)


def test_an_exporter_that_is_gone_does_not_make_way_for_another_environments(check):
    scraped = {}
    for env, until in ("prod", 100), ("test", 600):
        target = f'{{job="lag", instance="{env}", env="{env}"}}'
        scraped[f"lagexporter_up{target}"] = f"1x{until} stale"
        scraped[f"lagexporter_last_success_timestamp_seconds{target}"] = f"1+1x{until} stale"
    check("overview", "Last good poll", scraped, {"{}": 0}, filters='env="test"')
    check("overview", "Last good poll", scraped, {}, filters='env="prod"')
