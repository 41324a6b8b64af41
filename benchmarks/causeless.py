"""The stepped daemon with all that belongs to causes taken out, to show what they add."""

from benchmarks.stepped import run
from lagexporter.lag import judge
from lagexporter.lag.causes.trace import Trace
from lagexporter.lag.history import History


def _nothing(*_: object) -> None:
    return None


if __name__ == "__main__":
    for owner, name in (
        (Trace, "observe"),
        (Trace, "look_closer"),
        (History, "_record_memberships"),
        (judge, "needs_cause"),
    ):
        setattr(owner, name, _nothing)
    run()
