"""Warnings about settings that are accepted, but will not do what they seem to say."""

import re
from collections.abc import Iterator

from lagexporter.settings.compatibility import IGNORED
from lagexporter.settings.errors import quoted
from lagexporter.settings.layers import Given, Layer
from lagexporter.settings.line_ends import secrets_with_line_end
from lagexporter.settings.model import Settings
from lagexporter.settings.options import OPTIONS

_BROKEN_PATTERN = re.compile(r"[\r\n]|\| | \|")  # YAML's `>` turns a line break into a space.


def notes_on(settings: Settings, layers: list[Layer]) -> list[str]:
    as_written = [
        note for layer in layers for path, given in layer.items() for note in _on_value(path, given)
    ]
    return [*_on_ignored(layers), *_on_combinations(settings), *as_written]


def _on_ignored(layers: list[Layer]) -> Iterator[str]:
    for path, reason in IGNORED.items():
        if any(path in layer for layer in layers):
            yield f"{OPTIONS[path].flag} is ignored: {reason}"


def _on_combinations(settings: Settings) -> Iterator[str]:
    for kind in ("group", "topic"):
        if any(getattr(cluster, kind).exclude == "" for cluster in settings.each_cluster()):
            yield f"--{kind}.exclude is empty, which matches and so drops every {kind}"
    if settings.metrics.detail_groups and settings.metrics.detail == "partition":
        yield "--metrics.detail-groups does nothing without --metrics.detail=topic"
    https = settings.server.tls
    if not https.enabled and (
        https.cert_file or https.key_file or https.ca_file or https.mutual_auth_enabled
    ):
        yield "the other --server.tls.* settings do nothing without --server.tls.enabled"
    if https.enabled and https.ca_file and not https.mutual_auth_enabled:
        yield "--server.tls.ca-file verifies no client without --server.tls.mutual-auth-enabled"


def _on_value(path: str, given: Given) -> Iterator[str]:
    for key in secrets_with_line_end(path, given.value):
        name = f"{given.origin}: {key}" if key else given.origin
        yield f"{name} ends with a line break, which is taken as part of the secret"
    if OPTIONS[path].metavar == "REGEX" and _BROKEN_PATTERN.search(str(given.value)):
        yield f"{given.origin} has a line break, or a space beside a |, which a name must then have too"
    if path == "kafka.labels" and isinstance(given.value, str | list):
        text = given.value if isinstance(given.value, str) else ",".join(given.value)
        yield from (f"{given.origin}: {note}" for note in _on_labels(text))


def _on_labels(text: str) -> Iterator[str]:
    """kafka_exporter accepts all of these, so they cannot be errors."""
    seen = set()
    for piece in filter(None, map(str.strip, text.split(","))):
        name, *values = map(str.strip, piece.split("="))
        if not values:
            yield f"{quoted(piece)} adds no label; write it as NAME=VALUE"
            continue
        if len(values) > 1:
            yield f"{quoted(piece)} is cut at its second =; separate labels with commas"
        elif not values[0]:
            yield f"{quoted(name)} is empty, and Prometheus drops an empty label"
        if name in seen:
            yield f"{quoted(name)} is given twice, and the last value counts"
        seen.add(name)
