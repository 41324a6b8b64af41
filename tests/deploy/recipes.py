"""The pod fragments in the docs, as a reader would copy them."""

import re

import yaml

from tests.support.tools import ROOT


def _fragments():
    page = (ROOT / "docs/offset-reached.md").read_text()
    return [yaml.safe_load(text) for text in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]


def startup_probes():
    """The containers of each recipe."""
    return [fragment["containers"] for fragment in _fragments() if "containers" in fragment]


def init_containers():
    (found,) = (fragment["initContainers"] for fragment in _fragments() if "initContainers" in fragment)
    return found
