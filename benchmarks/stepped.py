"""The real daemon, except that a poll or a save starts with a line on standard input and not by the clock.

A measured window then holds exactly one poll, and the fleet never moves during it.
"""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from lagexporter import lean
from lagexporter.__main__ import main

_keepers = []


def _poll_on_request(poller) -> None:
    with open(0, "rb", buffering=0, closefd=False) as requests:  # A buffer's lock would block the exit.
        for line in requests:
            with ThreadPoolExecutor(1) as beside:
                if b"save" in line:
                    beside.submit(_keepers[0].save, 5.0)
                if b"poll" in line:
                    poller.idle.clear()
                    poller._poll(time.monotonic())
                    poller.idle.set()
            print(flush=True)
    os.kill(os.getpid(), signal.SIGTERM)  # The benchmark has gone.


def run() -> None:
    lean.prepare_main_process()  # As in the real daemon, it comes before these imports.
    from lagexporter.service import freshness
    from lagexporter.service.poller import Poller

    Poller._run = _poll_on_request  # type: ignore[method-assign, assignment]
    freshness.now = lambda: 0.0  # No poll is ever overdue.
    if any(word.startswith("--state.file") for word in sys.argv):
        from lagexporter.state.keeper import Keeper

        Keeper._save_often = lambda self: _keepers.append(self)  # type: ignore[method-assign]  # noqa: PLW0108
    sys.exit(main())


if __name__ == "__main__":
    run()
