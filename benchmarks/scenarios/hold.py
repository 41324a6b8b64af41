"""A fleet to profile against."""

import time

from benchmarks.bench import Bench


def hold(bench: Bench) -> None:
    """Build the fleet, print its address and keep it up."""
    fleet, options = bench.fleet, bench.options
    bench.proxy.round_trip = options.round_trip_ms / 1000
    print(f"\nbootstrap: {bench.lab.bootstrap}", flush=True)
    print(f"with {options.round_trip_ms} ms of round trip: {bench.proxy.bootstrap}", flush=True)
    deadline = time.monotonic() + options.hold_seconds
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, options.move_every or left))
        if options.move_every:
            fleet.move()
