"""The same odd network or reply before both paths: `auto` gives the same series, without falling back."""

import re
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import pytest
from kio.schema.errors import ErrorCode

from lagexporter.lab.ports import HOST
from lagexporter.service.oneshot import inspector
from lagexporter.settings.load import settings_from
from lagexporter.views.deflate import as_text
from lagexporter.views.exposition import Options, join, render
from tests.support.both_paths import series
from tests.support.exporter import Scrape
from tests.support.kafka import commit, unique
from tests.support.puppet import Puppet, assignment
from tests.support.relay import API_VERSIONS, FIND_COORDINATOR, OFFSET_FETCH, SASL_HANDSHAKE
from tests.support.relayed import after_polls, is_whole, through
from tests.support.rewriting import DESCRIBE_GROUPS, LIST_GROUPS, edited, is_flexible
from tests.support.secure import PASSWORD
from tests.support.waiting import until

pytestmark = pytest.mark.cluster

LAGS = {"billing": 3, "joined": 7}
REQUEST_TIMED_OUT, LOADING = ErrorCode.request_timed_out, ErrorCode.coordinator_load_in_progress
GROUP_CALLS = OFFSET_FETCH, FIND_COORDINATOR, DESCRIBE_GROUPS, LIST_GROUPS
UNKNOWN_TAG = b"\x01\x63\x03new"  # One tagged field: number 99, of three bytes.
# kio writes none of these, so each goes out under a stand-in.
NULL_TEXT, NULL_BYTES, NOT_UTF_8 = "<null>", b"<nothing>", "<latin>"
STAND_INS = {
    b"\0\0\0\x09<nothing>": b"\xff" * 4,
    b"\x0a<nothing>": b"\0",
    b"\0\x06<null>": b"\xff" * 2,
    b"\x07<null>": b"\0",
    b"<latin>": b"caf\xe9 \xff\xfe",
}


def once(applies):
    """True for the first exchange to which it applies."""
    seen = []
    return lambda exchange: applies(exchange) and not seen and not seen.append(exchange)


def is_the_links(exchange):
    """The AdminClient's greeting names its software."""
    return exchange.key == API_VERSIONS and b"confluent-kafka" not in exchange.frame


def hangs_up_once(applies):
    return lambda relay: setattr(relay, "hangs_up_on", once(applies))


def answers(key, edit, *, only_once=False):
    def arrange(relay):
        applies = (once if only_once else lambda test: test)(lambda exchange: exchange.key == key)

        def rewrite(exchange):
            if not applies(exchange):
                return exchange.answer
            frame = edited(key, exchange.version, exchange.answer, edit)
            for stand_in, meant in STAND_INS.items():
                frame = frame.replace(stand_in, meant)
            return frame

        relay.rewrites = rewrite

    return arrange


def each(*path, **fields):
    """An edit that sets the fields of all that lies along the path. A step that this version lacks is skipped."""

    def edit(found, steps=path):
        if not steps:
            return replace(
                found, **{name: new(found) if callable(new) else new for name, new in fields.items()}
            )
        if not hasattr(found, steps[0]):
            return edit(found, steps[1:])
        return replace(found, **{steps[0]: tuple(edit(item, steps[1:]) for item in getattr(found, steps[0]))})

    return edit


def split_in_two(group):
    return tuple(replace(topic, partitions=(one,)) for topic in group.topics for one in topic.partitions)


def tags_in_header_and_body(relay):
    def rewrite(exchange):
        frame = exchange.answer
        if exchange.key in GROUP_CALLS and is_flexible(exchange.key, exchange.version):
            return frame[:4] + UNKNOWN_TAG + frame[5:-1] + UNKNOWN_TAG
        return frame

    relay.rewrites = rewrite


def tags_in_partitions(relay):
    """A partition ends with its leader epoch, empty metadata, an error code and its tags."""

    def rewrite(exchange):
        if exchange.key != OFFSET_FETCH:
            return exchange.answer
        frame, count = re.subn(rb"(?<=\xff{4}\x01\0\0)\0", lambda _: UNKNOWN_TAG, exchange.answer)
        assert count
        return frame

    relay.rewrites = rewrite


def null_list_of_members(relay):
    def rewrite(exchange):
        if exchange.key != DESCRIBE_GROUPS or not is_flexible(exchange.key, exchange.version):
            return exchange.answer
        return exchange.answer.replace(b"Empty\x01\x01\x01", b"Empty\x01\x01\0")

    relay.rewrites = rewrite


def drops_open_connections_in_silence(relay):
    newest = relay.connections
    relay.holds = lambda exchange: exchange.connection <= newest


class Oddity(NamedTuple):
    arrange: Callable = lambda relay: None
    settings: dict = {}  # noqa: RUF012
    on_kept_connections: bool = False
    stops_librdkafka: bool = False
    """Then `auto` must give what it gives without the oddity."""


PARTITIONS = "groups", "topics", "partitions"
ODDITIES = {
    "the first connection is closed": Oddity(hangs_up_once(is_the_links)),
    "a login is cut off": Oddity(hangs_up_once(lambda exchange: exchange.key == SASL_HANDSHAKE)),
    "a fetch of commits is cut off": Oddity(
        hangs_up_once(lambda exchange: exchange.key == OFFSET_FETCH), stops_librdkafka=True
    ),
    "idle connections are dropped in silence": Oddity(
        drops_open_connections_in_silence, {"kafka.timeout": "4s"}, on_kept_connections=True
    ),
    "finding a coordinator times out": Oddity(
        answers(FIND_COORDINATOR, each("coordinators", error_code=REQUEST_TIMED_OUT), only_once=True)
    ),
    "a listing finds the coordinator loading": Oddity(
        answers(LIST_GROUPS, each(error_code=LOADING, groups=()), only_once=True), stops_librdkafka=True
    ),
    "a fetch of commits times out": Oddity(
        answers(OFFSET_FETCH, each("groups", error_code=REQUEST_TIMED_OUT, topics=()), only_once=True),
        stops_librdkafka=True,
    ),
    "a partition's commit times out": Oddity(
        answers(
            OFFSET_FETCH, each(*PARTITIONS, error_code=REQUEST_TIMED_OUT, committed_offset=-1), only_once=True
        ),
        stops_librdkafka=True,
    ),
    "unknown tags in header and body": Oddity(tags_in_header_and_body),
    "unknown tags in partitions": Oddity(tags_in_partitions),
    "a null assignment": Oddity(
        answers(DESCRIBE_GROUPS, each("groups", "members", member_assignment=NULL_BYTES))
    ),
    "null metadata of a member": Oddity(
        answers(DESCRIBE_GROUPS, each("groups", "members", member_metadata=NULL_BYTES))
    ),
    "a null list of members": Oddity(null_list_of_members),
    "a null protocol type": Oddity(answers(LIST_GROUPS, each("groups", protocol_type=NULL_TEXT))),
    "commit metadata that is not UTF-8": Oddity(answers(OFFSET_FETCH, each(*PARTITIONS, metadata=NOT_UTF_8))),
    "commits that name a topic twice": Oddity(answers(OFFSET_FETCH, each("groups", topics=split_in_two))),
    "a size limit in hexadecimal": Oddity(
        settings={"kafka.property": {"receive.message.max.bytes": "0x4000000"}}
    ),
    "one family of addresses": Oddity(settings={"kafka.property": {"broker.address.family": "v4"}}),
}


@pytest.fixture(scope="module", autouse=True)
def joined(cluster):
    commit(cluster, "joined", "orders", [2, 1])
    member = Puppet(cluster, "joined", "orders").own(assignment(b"orders", 0, 1))
    yield
    member.leave()


@pytest.fixture
def reader(relay, worker):
    """Each has a client id of its own, and so new connections."""

    def make(path, settings):
        given = {
            "kafka.server": relay.address,
            "kafka.timeout": "20s",
            "kafka.group_calls": path,
            "group.filter": f"^({'|'.join(LAGS)})$",
            "topic.filter": "^orders$",
            "lag.read_tail": False,
            "sasl.enabled": True,
            "sasl.mechanism": "scram-sha256",
            "sasl.username": "exporter",
            "sasl.password": PASSWORD,
        } | settings
        given["kafka.property"] = {"client.id": unique(), **given.get("kafka.property", {})}
        return inspector(settings_from(given), worker)

    return make


def series_of(reading, groups):
    snapshot = reading.describe(groups, ages=False)
    assert (snapshot.complete, snapshot.explanation) == (True, None)
    scrape = Scrape(b"".join(as_text(join([render(snapshot, Options(owners=True))]))[1]).decode())
    assert scrape.by("consumergroup", "kafka_consumergroup_total_lag") == LAGS
    return series(scrape)


@pytest.mark.parametrize("oddity", ODDITIES.values(), ids=ODDITIES)
def test_auto_gives_the_admin_clients_series(relay, reader, oddity):
    def read(path, groups, arrange):
        relay.behave()
        reading = reader(path, oddity.settings)
        if oddity.on_kept_connections:
            series_of(reading, groups)
        arrange(relay)
        found = series_of(reading, groups)
        assert reading.cluster.connector.paths.why_not_direct is None
        return found

    for groups in [], list(LAGS):  # A poll, and a read by name.
        expected = read(
            "admin-client", groups, (lambda _: None) if oddity.stops_librdkafka else oddity.arrange
        )
        assert read("auto", groups, oddity.arrange) == expected


def test_no_connection_is_used_that_has_idled_beyond_the_setting(relay, reader):
    reading = reader("auto", {"kafka.property": {"connections.max.idle.ms": "500"}})
    series_of(reading, [])
    (first,) = {exchange.connection for exchange in relay.of(OFFSET_FETCH)}
    until(lambda: time.monotonic() > relay.of(OFFSET_FETCH)[-1].answered + 0.6)
    before = len(relay.exchanges)

    series_of(reading, [])

    assert first not in {exchange.connection for exchange in relay.exchanges[before:]}


@pytest.mark.tool
def test_a_name_with_two_addresses_of_which_the_first_is_silent(relay, exporter, names, tmp_path):
    (tmp_path / "hosts").write_text(f"127.0.0.2 pair.test\n{HOST} pair.test\n")
    relay.rewrites = lambda exchange: exchange.answer.replace(HOST.encode(), b"pair.test")
    with socket.create_server(("127.0.0.2", int(relay.address.split(":")[1]))):
        daemon = exporter(*through(relay), "--kafka.timeout=2s")
        daemon.scrape_until(
            is_whole
        )  # librdkafka takes the addresses in any order, so this may not be the first.
        scrape = after_polls(daemon, 2)

    assert is_whole(scrape)
    assert scrape.by("path", "lagexporter_group_calls_info") == {"direct": 1}
