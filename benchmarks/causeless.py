"""The stepped daemon without causes and members needed, to show what they add."""

from benchmarks.stepped import run
from lagexporter.lag import history, judge


def _nothing(*_: object) -> None:
    return None


if __name__ == "__main__":
    judge.cause_of = judge.members_needed = history.usual_input = _nothing
    run()
