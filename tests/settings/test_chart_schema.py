"""The chart's schema for `config` is current, and passes all that the exporter accepts.

After a change to the model: `UPDATE_GOLDEN=1 uv run pytest tests/settings/test_chart_schema.py`.
tests/deploy/test_chart_config.py asks Helm itself.
"""

import json
import os

import pytest
from jsonschema import Draft7Validator

from deploy.helm.config_schema import completed
from lagexporter.settings.options import OPTIONS
from lagexporter.settings.policies import Policy
from tests.support.spellings import VALUES, accepted, spellings
from tests.support.tools import ROOT

SCHEMA = ROOT / "deploy/helm/lagexporter/values.schema.json"


def test_it_is_current():
    expected = completed(SCHEMA.read_text())
    if os.environ.get("UPDATE_GOLDEN"):
        SCHEMA.write_text(expected)
    assert SCHEMA.read_text() == expected, "run this file with UPDATE_GOLDEN=1"


@pytest.fixture(scope="module")
def passes():
    validator = Draft7Validator(json.loads(SCHEMA.read_text()))
    return lambda config: validator.is_valid({"config": config})


def assert_none_is_wrongly_refused(passes, configs):
    refused = [config for config in configs if not passes(config)]
    assert refused, "the schema lets everything through"
    assert [config for config in refused if accepted(config)] == []


@pytest.mark.slow
def test_each_setting_takes_every_value_that_the_exporter_takes(passes):
    configs = [{option.key: value} for option in OPTIONS.values() for value in VALUES]
    configs += [{"policies": [{"window": 1, key: value}]} for key in Policy.model_fields for value in VALUES]
    configs += [{key: value} for key in ("policies", "clusters", "kafka", "server.tls") for value in VALUES]
    assert_none_is_wrongly_refused(passes, configs)


def test_each_key_may_be_spelt_in_every_way(passes):
    for option in OPTIONS.values():
        for config in spellings(option.key, None):
            assert passes(config), config
            assert passes({"clusters": [config]}), config
        for config in spellings(f"{option.key}x", 1):
            assert not passes(config), config


@pytest.mark.slow
def test_a_cluster_takes_only_its_own_settings(passes):
    entry = {"Name": 1, "Kafka.Server": "a:1"}
    configs = [
        {"CLUSTERS": [entry | {option.key: value}]} for option in OPTIONS.values() for value in (1, "a")
    ]
    assert_none_is_wrongly_refused(passes, configs)
    assert passes({"clusters": [entry | {"kafka.timeout": 1}]})
    assert not passes({"clusters": [entry | {"poll.interval": 1}]})
