"""The daemon and the commands on both paths of --kafka.group-calls, side by side."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.exporter import call

PATHS = "direct", "admin-client"
_TIMED = "_seconds", "_rebalances_total"


def flags(address, path):
    return "--kafka.server", address, "--kafka.timeout=30s", f"--kafka.group-calls={path}"


def daemons(exporter, address, *args, **options):
    """A running daemon for each path."""
    return {path: exporter(*flags(address, path), *args, **options) for path in PATHS}


def run_on_both(address, *args):
    """The finished command for each path."""
    return {path: call(*args, *flags(address, path)) for path in PATHS}


def next_polls(running):
    """For each path, a scrape of a poll that began after this call."""
    with ThreadPoolExecutor() as pool:
        scrapes = dict(zip(running, pool.map(lambda each: each.next_poll(), running.values()), strict=True))
    for path, scrape in scrapes.items():
        assert scrape.value("lagexporter_group_calls_info", path=path) == 1, f"{path} is not in use"
        assert scrape.value("lagexporter_worker_restarts_total") == 0, f"{path} lost a worker"
    return scrapes


def series(scrape, **labels):
    """What a scrape says of Kafka. Of a figure that depends on when the polls fell, only that it is there."""
    return {
        _identity(each): "there" if each.name.endswith(_TIMED) else each.value
        for each in scrape.find(**labels)
        if each.name.startswith("kafka_") or each.name == "lagexporter_poll_complete"
        if each.name != "kafka_consumergroup_stuck_offset"  # It comes and goes with the cause.
    }


def _identity(sample):
    """Which cause is given depends on when the polls fell, too."""
    return sample.name, *sorted(pair for pair in sample.labels.items() if pair[0] != "cause")


def agreed(running):
    """The next poll's scrape, which must be the same on both paths."""
    direct, admin_client = next_polls(running).values()
    differences = series(direct).items() ^ series(admin_client).items()
    assert not differences, f"only one path has each of {differences}"
    return direct
