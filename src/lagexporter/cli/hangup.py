"""SIGHUP reloads the daemon and ends every other command. It is held back until we know which of them runs."""

import signal
import sys


def hold() -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])


def release() -> None:
    """One that came meanwhile arrives now."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
