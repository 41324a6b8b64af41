"""The process's first steps. They come before the imports of the rest, which take most of a second."""

import os
import signal
import sys

from lagexporter import __version__, lean
from lagexporter.cli import hangup


def main() -> int:
    hangup.hold()
    # A container's first process gets only the signals that it has a handler for.
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, _end)
    _replace_closed_streams()
    if sys.argv[1:] == ["--version"]:
        print(f"lagexporter {__version__}")
        return 0

    usual = signal.signal(signal.SIGINT, _end)  # Within an import, Ctrl-C would print a traceback.
    lean.prepare_main_process()
    from lagexporter.cli.main import main as run_command

    signal.signal(signal.SIGINT, usual)
    return run_command()


def _end(number: int, _frame: object) -> None:
    os._exit(128 + number)  # The code that a shell gives to an end by that signal.


def _replace_closed_streams() -> None:
    """In this order each gets its own number back, which would otherwise go to some socket."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="backslashreplace"))  # noqa: PTH123, SIM115


if __name__ == "__main__":
    raise SystemExit(main())
