"""Changing a running daemon's settings, in the ways that its users do."""

import http.client
import itertools
import shutil

import yaml

from lagexporter.lab.ports import HOST
from tests.support.exporter import Response

GOOD = "lagexporter_config_last_reload_successful"


def write(file, settings):
    """In place, as an editor may. `settings` is a mapping or the file's text."""
    file.write_text(settings if isinstance(settings, str) else yaml.safe_dump(settings))
    return file


def post_reload(daemon, method="POST", headers=None):
    connection = http.client.HTTPConnection(HOST, daemon.port, timeout=90)
    try:
        connection.request(method, "/-/reload", headers=headers or {})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
    finally:
        connection.close()


def reload_to(daemon, file, settings):
    write(file, settings)
    response = post_reload(daemon)
    assert response.status == 200, response.text


class ConfigMap:
    """A folder as the kubelet keeps it: `file` links into `..data`, which links to the current version."""

    def __init__(self, folder, settings):
        self._folder, self._versions = folder, itertools.count()
        self.swap(settings)
        self.file = folder / "settings.yaml"
        self.file.symlink_to("..data/settings.yaml")

    def swap(self, settings):
        data, version = self._folder / "..data", self._folder / f"..version_{next(self._versions)}"
        former = data.resolve() if data.exists() else None
        version.mkdir()
        write(version / "settings.yaml", settings)
        (self._folder / "..data_tmp").symlink_to(version.name)
        (self._folder / "..data_tmp").replace(data)
        if former:
            shutil.rmtree(former)
