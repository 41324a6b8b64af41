"""Rendering the chart, and reading what it rendered as a kubelet would."""

import re
import subprocess
from functools import partial
from typing import NamedTuple

import yaml

from lagexporter.lab.ports import HOST, free_port
from tests.support.tools import ROOT, require

CHART = ROOT / "deploy/helm/lagexporter"
SCENARIOS = sorted(path.name.removesuffix("-values.yaml") for path in CHART.glob("ci/*-values.yaml"))
NAMESPACE = "streaming"


def helm(*args, scenario="minimal", values=None):
    """Run Helm with a scenario from ci/, and `values` over it."""
    files = ["--values", CHART / f"ci/{scenario}-values.yaml"] if scenario else []
    return subprocess.run(
        [require("helm"), *args, "--namespace", NAMESPACE, *files, "--values", "-"],
        input=yaml.safe_dump(values or {}),
        capture_output=True,
        text=True,
        check=False,
    )


def render(scenario="minimal", values=None, release="lag", chart=CHART):
    result = helm("template", release, chart, scenario=scenario, values=values)
    assert result.returncode == 0, result.stderr
    return Manifests(result.stdout)


class Pod(NamedTuple):
    """One pod's container. `files` has what the volumes hold, by path."""

    name: str
    command: list[str]
    args: list[str]
    env: dict[str, str]
    files: dict[str, str]

    def listening_on(self, address, peer=None):
        """The same, but not on every interface. It asks `peer` for the state, or else a port where nobody is."""
        args = [re.sub(r"^(--web\.listen-address=):\d+$", rf"\g<1>{address}", arg) for arg in self.args]
        assert args != self.args
        here = partial(re.sub, r"http://\S+", f"http://{peer or f'{HOST}:{free_port()}'}")
        env = {name: here(value) for name, value in self.env.items()}
        return self._replace(args=args, env=env, command=list(map(here, self.command)))

    def write_files(self, root):
        for path, text in self.files.items():
            file = root / path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)


class Manifests:
    def __init__(self, text):
        self.text = text
        self.objects = [each for each in yaml.safe_load_all(text) if each]

    def all(self, *kinds):
        return [each for each in self.objects if each["kind"] in kinds]

    def one(self, *kinds):
        (found,) = self.all(*kinds)
        return found

    @property
    def workload(self):
        return self.one("Deployment", "StatefulSet")

    @property
    def container(self):
        """The first, which is also the one that `kubectl exec` and `kubectl logs` pick."""
        return self.workload["spec"]["template"]["spec"]["containers"][0]

    def pods(self, secrets=None):
        """`secrets` holds each Secret's keys and values, by its name."""
        name, count = self.workload["metadata"]["name"], self.workload["spec"]["replicas"]
        return [self._pod(f"{name}-{ordinal}", secrets or {}) for ordinal in range(count)]

    def _pod(self, name, secrets):
        env = {each["name"]: _variable(each, name, secrets) for each in self.container["env"]}
        command, args = (
            [_expand(word, env) for word in self.container.get(key, [])] for key in ("command", "args")
        )
        volumes = {each["name"]: each for each in self.workload["spec"]["template"]["spec"]["volumes"]}
        files = {
            f"{mount['mountPath']}/{key}": text
            for mount in self.container["volumeMounts"]
            for key, text in self._content(volumes.get(mount["name"], {}), secrets).items()
        }
        return Pod(name, command, args, env, files)

    def _content(self, volume, secrets):
        if source := volume.get("configMap"):
            data = {each["metadata"]["name"]: each["data"] for each in self.all("ConfigMap")}
            return data.get(source["name"], {}) if source.get("optional") else data[source["name"]]
        if source := volume.get("secret"):
            data = secrets[source["secretName"]]
            return (
                {item["path"]: data[item["key"]] for item in source["items"]} if "items" in source else data
            )
        return {}


def _variable(variable, pod_name, secrets):
    match variable:
        case {"value": value}:
            return value
        case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
            return secrets[name][key]
        case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
            return pod_name
    raise ValueError(variable)


def _expand(word, env):
    """Kubernetes replaces $(NAME) by a variable that exists, and $$ by $."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda found: "$" if found[0] == "$$" else env.get(found[1], found[0]), word
    )
