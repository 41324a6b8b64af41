"""Write dashboards/*.json: python -m grafana.generate"""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from . import group, overview

FOLDER = Path(__file__).parent / "dashboards"


def dashboards() -> dict[str, str]:
    """Each file's name and text."""
    files = {}
    for name, builder in {"overview": overview.build(), "group": group.build()}.items():
        board = builder.build()
        for number, panel in enumerate(board.panels or [], start=1):
            panel.id_val = number  # links to a panel, and alerts on it, need one
        files[f"{name}.json"] = JSONEncoder(sort_keys=True, indent=2).encode(board) + "\n"
    return files


if __name__ == "__main__":
    for name, text in dashboards().items():
        (FOLDER / name).write_text(text)
