"""The clock for all that is measured in seconds. It is the same in every process of a machine."""

import sys
import time


def steady_time() -> float:
    """Nobody can set it, and on Linux it runs on while the machine sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


def epoch_shift() -> float:
    """What turns a steady time into seconds since the epoch, by the wall clock as it is set now."""
    return time.time() - steady_time()
