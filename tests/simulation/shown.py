"""Takes a snapshot through every view. None may fail, or show a number that is no number."""

import json
import re

from lagexporter.lag.parts import on_topic
from lagexporter.views.deflate import as_text
from lagexporter.views.documents import group_document
from lagexporter.views.explanation import explain
from lagexporter.views.exposition import Options, join, render
from lagexporter.views.table import table

_SAMPLE = re.compile(r"(\w+)(?:\{.*\})? (\S+)")
_NO_WORDS = re.compile(r"\b(None|nan|inf)\b|(?<![\w-])-\d|Upgrade it")
_MAY_BE_NEGATIVE = "retention_left_seconds"


def show(snapshot, *, show_all):
    for group in snapshot.groups.values():
        for each in filter(None, [group, on_topic(group, "t")]):
            _show_group(group_document(each))
    _, parts = as_text(join([render(snapshot, Options(show_all=show_all, owners=True))]))
    samples = [line for line in b"".join(parts).decode().splitlines() if not line.startswith("#")]
    assert len({line.rpartition(" ")[0] for line in samples}) == len(samples), "a series is repeated"
    for line in samples:
        name, value = _SAMPLE.fullmatch(line).groups()
        assert float(value) >= 0 or name.endswith(_MAY_BE_NEGATIVE), line
        assert value != "+Inf" or name.endswith("uncertainty_seconds"), line


def _show_group(document):
    document = json.loads(json.dumps(document, allow_nan=False), object_hook=_without_negatives)
    words = [table(document, wide=True), *(line for lines in explain(document).paragraphs for line in lines)]
    assert not [text for text in words if _NO_WORDS.search(text)]


def _without_negatives(fields):
    for name, value in fields.items():
        assert not isinstance(value, int | float) or value >= 0 or name == _MAY_BE_NEGATIVE, fields
    return fields
