"""The benchmark's command line."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.scenarios.ages import ages
from benchmarks.scenarios.compare import idle, live, moving, scrapers
from benchmarks.scenarios.extras import causes, policies
from benchmarks.scenarios.hold import hold
from benchmarks.scenarios.mirror import mirror
from benchmarks.scenarios.scale import distant, large, many, sizes
from benchmarks.scenarios.serving import crowd, probes, scrapes
from benchmarks.scenarios.soak import soak
from benchmarks.scenarios.stages import stages
from benchmarks.scenarios.state import bigstate, state
from benchmarks.scenarios.weight import describe, memory, small

LABS = [
    [
        idle,
        moving,
        memory,
        scrapers,
        scrapes,
        probes,
        crowd,
        stages,
        distant,
        live,
        causes,
        state,
        sizes,
        hold,
        large,
        policies,
        bigstate,
    ],
    [small, describe, ages, soak, many, mirror],
]
"""The scenarios in the order in which they run. Those of one list share a lab; `large` leaves its fleet large."""

_NUMBERS = [  # flag, default, least, meaning
    ("brokers", 3, 1, "Kafka nodes"),
    ("topics", 200, 2, "topics of the fleet"),
    ("partitions", 25, 1, "partitions of each topic"),
    ("groups", 2000, 1, "groups of the fleet, on two topics each"),
    ("runs", 5, 1, "measured refreshes of each program"),
    ("kafka-exporter-runs", 1, 0, "in how many of those kafka_exporter takes part, as it is slow"),
    ("kafka-timeout", 5, 1, "lagexporter's --kafka.timeout, in seconds"),
    ("memory-window", 40, 1, "memory: lagexporter's --status.window, in seconds"),
    ("live-groups", 200, 1, "live: groups with a member"),
    ("round-trip-ms", 70, 1, "distant, hold: the delay that the proxy adds"),
    ("large-groups", 20_000, 1, "large, policies, bigstate: groups"),
    (
        "state-window",
        60,
        1,
        "state, bigstate: --status.window, in seconds. The fleet moves for that long first",
    ),
    ("many-groups", 65_000, 1, "many: groups"),
    ("mirrored-partitions", 100_000, 1, "mirror: partitions that have a position"),
    ("soak-polls", 2000, 10, "soak: polls"),
    ("stalled-readers", 50, 1, "crowd: readers of /metrics that take nothing"),
    ("idle-connections", 1000, 1, "crowd: connections that ask nothing"),
    ("crowd-seconds", 15, 1, "crowd: how long they stay"),
    ("hold-seconds", 3600, 1, "hold: how long to stay up"),
    ("move-every", 0, 0, "hold: seconds between moves of the fleet, or 0 for none"),
]


def parse(arguments: Sequence[str] | None) -> Namespace:
    scenarios = {each.__name__: each.__doc__ for lab in LABS for each in lab}
    parser = ArgumentParser(
        prog="python -m benchmarks",
        usage="%(prog)s [SCENARIO ...] [options]",
        description="Measures lagexporter on the embedded Kafka. The targets are meant for the default sizes.",
        epilog="scenarios:\n" + "\n".join(f"  {name:9} {meaning}" for name, meaning in scenarios.items()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all but hold")
    parser.add_argument("--kminion", type=_program, metavar="PATH", help="compare with this program")
    parser.add_argument("--kafka-exporter", type=_program, metavar="PATH", help="compare with this program")
    parser.add_argument("--json", type=_output, metavar="PATH", help="also save the results, with every run")
    for flag, default, least, meaning in _NUMBERS:
        parser.add_argument(
            f"--{flag}",
            type=partial(_number, least),
            default=default,
            metavar="N",
            help=f"{meaning} ({default})",
        )
    options = parser.parse_intermixed_args(arguments)
    if unknown := [name for name in options.scenarios if name not in scenarios]:
        parser.error(f"there is no scenario {unknown[0]!r}; there are {', '.join(scenarios)}")
    options.scenarios = options.scenarios or [name for name in scenarios if name != hold.__name__]
    return options


def _number(least: int, text: str) -> int:
    if not text.isdecimal() or int(text) < least:
        raise ArgumentTypeError(f"must be a whole number, {least} or more")
    return int(text)


def _program(text: str) -> Path:
    if not (Path(text).is_file() and os.access(text, os.X_OK)):
        raise ArgumentTypeError(f"{text} is not a program")
    return Path(text).resolve()


def _output(text: str) -> Path:
    if Path(text).is_dir() or not os.access(Path(text).parent, os.W_OK):
        raise ArgumentTypeError(f"cannot write {text}")
    return Path(text)
