"""The YAML fragments in the docs, as a reader would copy them."""

import re

import yaml

from tests.support.tools import ROOT


def _fragments(name="offset-reached.md"):
    page = (ROOT / "docs" / name).read_text()
    return [yaml.safe_load(text) for text in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]


def startup_probes():
    """The containers of each recipe."""
    return [fragment["containers"] for fragment in _fragments() if "containers" in fragment]


def init_containers():
    (found,) = (fragment["initContainers"] for fragment in _fragments() if "initContainers" in fragment)
    return found


def autoscaling(key, value=None):
    """The one fragment that has this key, and this value if one is given."""
    (found,) = (each for each in _fragments("autoscaling.md") if key in each and value in (None, each[key]))
    return found
