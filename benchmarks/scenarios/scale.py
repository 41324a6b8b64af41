"""Larger fleets, less detail and a slower network."""

from benchmarks.bench import Bench, Refresh, typical
from benchmarks.exposition import Exposition, disagreement
from benchmarks.fleet import Fleet, Lags
from benchmarks.report import Cell, progress

_LONG_RUNS = 2
_MOST_POLLS = 30
_DETAILS = "partition", "topic"
_REQUESTS, _CONNECTIONS = "Broker requests a poll", "New connections a poll"


def distant(bench: Bench) -> None:
    """A moving fleet behind a proxy that delays every round trip."""
    fleet, milliseconds = bench.fleet, bench.options.round_trip_ms
    bench.proxy.round_trip = milliseconds / 1000
    try:
        run = _steady(bench, fleet, proxied=True)
    finally:
        bench.proxy.round_trip = 0
    bench.report.table(f"With {milliseconds} ms of round trip", [_row(fleet, run)])
    bench.report.target(f"a refresh at {milliseconds} ms of round trip, s", run.wall, 2)


def large(bench: Bench) -> None:
    """Ten times the groups, against the reference fleet."""
    fleet, groups = bench.fleet, bench.options.large_groups
    reference = _steady(bench, fleet)
    rows, limit = [_row(fleet, reference)], 1.1 * groups / len(fleet.groups)
    _resize(fleet, groups)
    run = _steady(bench, fleet)
    bench.report.table("A large fleet, moving", [*rows, _row(fleet, run)])
    bench.report.target(f"{groups:,} groups: wall time / the reference's", run.wall / reference.wall, limit)
    bench.report.target(
        f"{groups:,} groups: memory / the reference's", run.megabytes / reference.megabytes, limit
    )
    details = [_size(bench, fleet, detail) for detail in _DETAILS]
    bench.report.table("Series, memory and requests of the large fleet", details)


def many(bench: Bench) -> None:
    """Very many memberless groups of one partition each."""
    groups = bench.options.many_groups
    fleet = Fleet(bench.writer, "many", bench.options.topics, partitions=1, topics_a_group=1)
    progress(f"committing for {groups:,} groups")
    fleet.set_groups(range(groups))
    with bench.exporter() as exporter:
        runs = {label: bench.refresh(exporter, fleet, label) for label in ("first", "second")}
    bench.report.table("Many groups", [{"Poll": label, **_row(fleet, run)} for label, run in runs.items()])
    bench.report.target(f"{groups:,} groups: the longer poll, s", max(run.wall for run in runs.values()), 10)


def sizes(bench: Bench) -> None:
    """Series, memory, broker requests and new connections by fleet size and --metrics.detail."""
    fleet = bench.fleet
    rows = []
    for groups in max(len(fleet.groups) // 10, 1), len(fleet.groups):
        _resize(fleet, groups)
        rows += [_size(bench, fleet, detail) for detail in _DETAILS]
    bench.report.table("Series, memory and requests", rows)
    for measure, limit in (_REQUESTS, 99), (_CONNECTIONS, 0):
        bench.report.target(measure.lower(), max(int(row[measure]) for row in rows), limit)


def _size(bench: Bench, fleet: Fleet, detail: str) -> dict[str, Cell]:
    """Of the first steady poll that needs no look-up, through the proxy, which counts the requests."""
    with bench.exporter(f"--metrics.detail={detail}", proxied=True) as exporter:
        exporter.start_probe_worker()
        exporter.poll()  # The second poll proves the first tails, and opens the connections for that.
        lookups = Exposition(exporter.refresh()).total("lagexporter_timestamp_lookups_total")
        for _ in range(_MOST_POLLS):
            bench.proxy.requests = bench.proxy.connections = 0
            run, exposition = bench.measure(exporter, f"{len(fleet.groups):,} groups by {detail}")
            requests, connections = bench.proxy.requests, bench.proxy.connections
            searched, lookups = run.lookups > lookups, run.lookups
            if not searched:
                break
        bench.check("look-ups end", f"still searching after {_MOST_POLLS} polls" if searched else None)
        wrong = exporter.fault(exposition) or _wrong_sums(exposition, fleet)
        bench.check("lagexporter reports every topic's lag", wrong)
        compressed = len(exporter.scrape())
    return {
        "Groups": len(fleet.groups),
        "Group-partitions": fleet.rows,
        "Detail": detail,
        "Series": run.series,
        "Scrape, gzip MB": compressed / 1e6,
        "Peak PSS, MB": run.megabytes,
        _REQUESTS: requests,
        _CONNECTIONS: connections,
    }


def _wrong_sums(exposition: Exposition, fleet: Fleet) -> str | None:
    truth: Lags = {}
    for (group, topic, _), lag in fleet.lags().items():
        truth[group, topic, 0] = truth.get((group, topic, 0), 0) + lag
    sums = exposition.samples("kafka_consumergroup_lag_sum")
    return disagreement({(at["consumergroup"], at["topic"], 0): round(lag) for at, lag in sums}, truth)


def _steady(bench: Bench, fleet: Fleet, *, proxied: bool = False) -> Refresh:
    runs = []
    with bench.exporter(proxied=proxied) as exporter:
        exporter.start_probe_worker()
        exporter.poll()  # Ages need no search after the next move, so one poll is warm-up enough.
        for turn in range(min(bench.options.runs, _LONG_RUNS)):
            fleet.move()
            runs.append(bench.refresh(exporter, fleet, f"{len(fleet.groups):,} groups, run {turn + 1}"))
    return typical(runs)


def _resize(fleet: Fleet, groups: int) -> None:
    progress(f"resizing the fleet to {groups:,} groups")
    fleet.set_groups(range(groups))


def _row(fleet: Fleet, run: Refresh) -> dict[str, Cell]:
    return {"Groups": len(fleet.groups), "Group-partitions": fleet.rows, **run.row()}
