"""Waiting on conditions."""

import time


def until(condition, timeout=90, every=0.1):
    """Return the first true value of `condition()`. An AssertionError from it means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = condition()
            assert value, f"still {value!r} after {timeout} s"
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(every)
        else:
            return value
