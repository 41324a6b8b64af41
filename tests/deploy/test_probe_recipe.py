"""The startupProbe recipes of docs/offset-reached.md answer as the page says. test_kubernetes.py admits them."""

import subprocess

import pytest

from tests.deploy.recipes import startup_probes
from tests.support import kafka
from tests.support.tools import require

pytestmark = pytest.mark.tool


def test_both_recipes_pass_only_once_the_group_is_near_the_end(lab, exporter):
    group, topic = kafka.unique("billing"), kafka.create_topic(lab, ends=[150])
    kafka.commit(lab, group, topic, [0])

    def here(text):
        return text.replace("billing", group).replace("orders", topic).replace("kafka:9092", lab.bootstrap)

    (consumer,), (_, sidecar) = startup_probes()
    daemon = exporter(*map(here, sidecar["args"]))
    program, *arguments = consumer["startupProbe"]["exec"]["command"]
    arguments = [here(each).replace("http://lagexporter.kafka:9308", daemon.url) for each in arguments]
    assert arguments[-1].startswith(daemon.url)

    def answers():
        asked = subprocess.run([require(program), *arguments], env={}, capture_output=True, check=False)
        return asked.returncode, daemon.get(here(sidecar["startupProbe"]["httpGet"]["path"])).status

    assert answers() == (22, 503)
    kafka.commit(lab, group, topic, [50])
    assert answers() == (0, 200)
