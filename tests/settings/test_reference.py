"""The names of settings are pinned, and their reference is current.

After a change to the model: `UPDATE_GOLDEN=1 uv run pytest tests/settings/test_reference.py`.
"""

import os
from pathlib import Path

from lagexporter.settings.flags import Parser, add_flags
from lagexporter.settings.options import OPTIONS, by_heading
from tests.support.tools import ROOT

MARKER = "<!-- The rest is generated from the settings model by tests/settings/test_reference.py. -->\n"


def compare(path, expected):
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(expected)
    assert path.read_text() == expected


def test_names_and_defaults_are_pinned():
    """People's charts hold these. Lines may be added; changing one breaks somebody."""
    rows = [(each.flag, each.alias, each.variable, each.default) for each in OPTIONS.values()]
    compare(
        Path(__file__).with_name("names.txt"),
        "".join(" ".join(filter(None, row)) + "\n" for row in sorted(rows)),
    )


def test_the_reference_is_current():
    page = ROOT / "docs" / "settings.md"
    text = page.read_text().partition(MARKER)[0] + MARKER
    for heading, options in by_heading().items():
        text += f"\n## {heading}\n\n| Flag | Default | Meaning |\n| --- | --- | --- |\n"
        for each in options:
            flag = f"`{f'{each.flag} {each.metavar}'.strip()}`" + (f", `{each.alias}`" if each.alias else "")
            text += f"| {flag} | {f'`{each.default}`' if each.default else ''} | {each.description} |\n"
    compare(page, text)


def test_help_is_grouped_and_shows_each_flag_once():
    parser = Parser(usage="lagexporter [FLAGS]")
    add_flags(parser)
    lines = parser.format_help().splitlines()
    assert [line.removesuffix(":") for line in lines if line.removesuffix(":") in by_heading()] == [
        *by_heading()
    ]
    listed = [line.split()[0].rstrip(",") for line in lines if line.startswith("  --")]
    assert sorted(listed) == sorted(each.flag for each in OPTIONS.values())
