"""Where the chart's pods keep their state, and whom they ask for it."""

import subprocess

import pytest

from tests.deploy.chart import render

pytestmark = pytest.mark.tool

FILE, FROM = "LAGEXPORTER_STATE__FILE", "LAGEXPORTER_STATE__FROM"


def state_variables(manifests):
    return [each["name"] for each in manifests.container["env"] if "STATE" in each["name"]]


def test_a_pod_has_a_file_and_asks_the_service():
    manifests = render(values={"service": {"port": 80}})
    (pod,), mount = manifests.pods(), manifests.container["volumeMounts"][1]

    assert pod.env[FROM] == f"http://{manifests.one('Service')['metadata']['name']}:80"
    assert pod.env[FILE] == f"{mount['mountPath']}/state.json"
    assert {"name": mount["name"], "emptyDir": {}} in manifests.workload["spec"]["template"]["spec"][
        "volumes"
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"state": {"enabled": False}}, []),
        ({"config": {"State.File": "/data/state.json"}}, [FROM]),
        ({"config": {"state": {"from": "https://lag:9308"}}}, [FILE]),
        ({"extraEnv": [{"name": FROM, "value": "http://user:password@lag:9308"}]}, [FILE, FROM]),
        ({"config": {"server": {"tls": {"enabled": True}}}}, [FILE]),
        ({"config": {"web": {"config": {"file": "/web.yml"}}}}, [FILE]),
        ({"shards": 2}, [FILE]),
    ],
)
def test_the_chart_sets_only_what_can_work_and_the_user_has_not(values, expected):
    assert state_variables(render(values=values)) == expected


def test_a_shards_pod_asks_the_other_replica_of_its_shard():
    def started(pod):
        script = pod.command[2].replace("exec lagexporter", f"echo ${FROM}")
        return subprocess.check_output(["sh", "-c", script], env=pod.env, text=True).split()

    manifests = render("sharded")
    names, service = [pod.name for pod in manifests.pods()], manifests.workload["spec"]["serviceName"]
    assert [started(pod) for pod in manifests.pods()] == [
        [f"http://{names[twin]}.{service}:9308", f"--shard.index={twin % 3}"] for twin in (3, 4, 5, 0, 1, 2)
    ]


def test_a_claim_takes_the_place_of_the_pods_own_folder():
    claim = {"accessModes": ["ReadWriteOnce"]}
    manifests = render("sharded", {"replicas": 1, "state": {"volumeClaim": claim}})
    (template,) = manifests.workload["spec"]["volumeClaimTemplates"]

    assert template == {"metadata": {"name": manifests.container["volumeMounts"][1]["name"]}, "spec": claim}
    assert "emptyDir" not in manifests.text
    assert FROM not in manifests.text
