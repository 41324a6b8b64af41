"""The labels that scrape configurations add must not matter when the exporter's pod moves."""

import pytest

from tests.deploy.alerts.consumers import healthy, losing, stopped
from tests.deploy.alerts.stories import Exporter, Fires, restarted, tell

pytestmark = pytest.mark.tool

# For each configuration: the labels that stay, and those that change when the pod is replaced.
CONFIGURATIONS = {
    "Strimzi's PodMonitor": (
        ["namespace", "container", "endpoint", "strimzi_io_cluster", "strimzi_io_kind", "strimzi_io_name"],
        ["kubernetes_pod_name", "node_name", "node_ip"],
    ),
    "the prometheus chart, which copies the pod's labels": (
        ["namespace", "app_kubernetes_io_name", "app_kubernetes_io_instance"],
        [
            "node",
            "pod_template_hash",
            "controller_revision_hash",
            "statefulset_kubernetes_io_pod_name",
            "apps_kubernetes_io_pod_index",
            "topology_kubernetes_io_zone",
            "service_istio_io_canonical_revision",
            "app_kubernetes_io_version",
            "helm_sh_chart",
        ],
    ),
    "older and hand-written": (
        ["kubernetes_namespace", "kubernetes_name"],
        ["kubernetes_pod_name", "kubernetes_node", "pod_name", "pod_ip"],
    ),
    "OpenTelemetry": (
        ["k8s_namespace_name", "k8s_deployment_name", "service_name"],
        ["k8s_pod_name", "k8s_pod_uid", "k8s_node_name", "k8s_replicaset_name", "service_instance_id"],
    ),
}


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_a_pod_that_moves_changes_nothing(tmp_path, configuration):
    staying, changing = CONFIGURATIONS[configuration]
    same = dict.fromkeys(staying, "same")
    pods = restarted(stopped, 20)
    for pod in pods:
        pod.labels = same | dict.fromkeys(changing, pod.instance)
    tell(tmp_path, pods, Fires("ConsumerStopped", 16, 16, labels=same), minutes=35)


def test_labels_that_are_named_like_two_of_the_exporters_own_change_nothing(tmp_path):
    own = {"alerts": "on", "cause": "good"}
    exporter = Exporter(losing, kafka_labels=own)
    tell(tmp_path, [exporter], Fires("ConsumerRecordsLost", 10, 10, labels=own), minutes=12)


def test_what_older_rules_recorded_with_such_a_label_is_no_absent_exporter(tmp_path):
    recorded = {"series": 'lagexporter:up{job="lagexporter", node_name="a"}', "values": "1 stale"}
    tell(tmp_path, [Exporter(healthy, labels={"node_name": "a"})], history=[recorded], minutes=10)
