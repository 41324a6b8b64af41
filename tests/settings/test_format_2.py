"""The keys that came after the first format."""

from pathlib import Path

import pytest
import yaml

from tests.deploy.chart import render

SAMPLE = Path(__file__).with_name("format-2.yaml").read_text()
GROUP_CALLS = {"east": "admin-client", "west": "direct", "lake": "auto"}


def group_calls(settings):
    return {each.kafka.name: each.kafka.group_calls for each in settings.each_cluster()}


def test_the_second_format_still_loads(load):
    assert group_calls(load(yaml=SAMPLE)) == GROUP_CALLS


@pytest.mark.tool
def test_the_chart_passes_it_on(load):
    config = yaml.safe_load(SAMPLE)
    config["kafka"]["server"] = None  # The tests' base values name one.
    (text,) = render(values={"config": config}).one("ConfigMap")["data"].values()
    assert group_calls(load(yaml=text)) == GROUP_CALLS
