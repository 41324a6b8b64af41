"""Fetches past a commit, over the direct link. Only the headers of batches are read, never a record."""

import asyncio
import struct
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from lagexporter.model.questions import ReadTails
from lagexporter.model.reading import MALFORMED, TIMED_OUT, TailAnswer, TailAnswers, TailQuery
from lagexporter.reader.direct.brokers import Brokers, required
from lagexporter.reader.direct.codec import Api, reason_of
from lagexporter.reader.direct.link import Broker, DirectLink
from lagexporter.reader.direct.wire import CallError, Wire
from lagexporter.reader.tails import rounds
from lagexporter.reader.trouble import Trouble

_FETCH = Api("fetch", 1, range(4, 13))  # 4 came with transactions; 13 has ids for names.
_READ_COMMITTED = 1
# A broker leaves out a batch that is larger than was asked for, unless it is the answer's first.
_FIRST_BYTES, _GROWTH, _MOST_BYTES = 2048, 16, 2 << 20
_PREFIX = struct.Struct(">qi4xb")  # base offset, length from there on, format
_HEADER = struct.Struct(">21xhi16xq6xi")  # attributes, last offset's distance, producer, records
_TRANSACTIONAL, _CONTROL = 0x10, 0x20


class _Batch(NamedTuple):
    first: int
    last: int
    producer: int | None = None
    """None outside a transaction."""
    is_marker: bool = False
    is_empty: bool = False


async def fetch_tails(link: DirectLink, trouble: Trouble, question: ReadTails) -> TailAnswers:
    brokers = Brokers(link, [Broker(*each) for each in question.brokers.items()], trouble)
    found, deadline = TailAnswers([], {}), time.monotonic() + question.budget

    async def ask_round(leader: Broker, queries: Iterable[TailQuery]) -> bool:
        """Returns False if the broker gave up waiting for remote storage. Its reads are then still in line."""
        places, size = {query: query.position for query in queries}, _FIRST_BYTES
        while places and time.monotonic() < deadline:
            try:
                answers = await brokers.ask(leader, partial(_fetch, places, size))
            except CallError as error:
                found.failures.update(dict.fromkeys(places, error.reason))
                break
            places, size = _take(found, places, answers), min(size * _GROWTH, _MOST_BYTES)
            if places and not any(answer.records for answer in answers.values()):
                found.failures.update(dict.fromkeys(places, TIMED_OUT))
                return False
        return True

    async def ask_leader(leader: Broker) -> None:
        remote_answers = True
        for queries in rounds(question.by_leader.get(leader.id, ()), question.untiered):
            spared = {
                query for query in queries if not remote_answers and query.topic not in question.untiered
            }
            found.failures.update(dict.fromkeys(spared, TIMED_OUT))
            remote_answers &= await ask_round(leader, (query for query in queries if query not in spared))

    await asyncio.gather(*map(ask_leader, brokers.members))
    return found


async def _fetch(places: Mapping[TailQuery, int], size: int, wire: Wire) -> dict[tuple[str, int], Any]:
    schema, by_topic = required(wire, _FETCH), defaultdict(list)
    for query, offset in places.items():
        by_topic[query.topic].append(
            schema.part(
                "FetchPartition", partition=query.partition, fetch_offset=offset, partition_max_bytes=size
            )
        )
    response = await wire.ask(
        schema,
        max_wait=timedelta(0),
        min_bytes=0,
        max_bytes=_MOST_BYTES,
        isolation_level=_READ_COMMITTED,
        topics=tuple(schema.part("FetchTopic", topic=t, partitions=tuple(p)) for t, p in by_topic.items()),
        forgotten_topics_data=(),
    )
    if not response.responses and getattr(response, "throttle_time", None):
        raise CallError("throttled")
    return {
        (topic.topic, each.partition_index): each for topic in response.responses for each in topic.partitions
    }


def _take(
    found: TailAnswers, places: Mapping[TailQuery, int], answers: Mapping[tuple[str, int], Any]
) -> dict[TailQuery, int]:
    """Returns where to go on, for the queries that are not settled."""
    unsettled = {}
    for query, offset in places.items():
        answer = answers.get((query.topic, query.partition))
        if answer is None or answer.error_code:
            found.failures[query] = reason_of(answer.error_code) if answer else MALFORMED
            continue
        clear_until, found_record = _first_record(answer, offset)
        stable = answer.last_stable_offset if answer.last_stable_offset >= 0 else answer.high_watermark
        if found_record or clear_until >= min(stable, query.end):
            found.answers.append(TailAnswer(query, clear_until, found_record))
        else:
            unsettled[query] = clear_until
    return unsettled


def _first_record(answer: Any, offset: int) -> tuple[int, bool]:
    """The first offset that a read_committed consumer would be given, or else how far the answer goes."""
    aborts = sorted((each.first_offset, each.producer_id) for each in answer.aborted_transactions or ())
    aborting: set[int | None] = set()
    for batch in _batches(answer.records or b""):
        while aborts and aborts[0][0] <= batch.last:
            aborting.add(aborts.pop(0)[1])
        if batch.is_marker:
            aborting.discard(batch.producer)
        elif not (batch.is_empty or batch.producer in aborting):
            return max(batch.first, offset), True
        offset = max(batch.last + 1, offset)
    return offset, False


def _batches(data: bytes) -> Iterator[_Batch]:
    """The last one may be cut short, and counts if its header is whole."""
    at = 0
    while at + _PREFIX.size <= len(data):
        first, length, format_ = _PREFIX.unpack_from(data, at)
        if format_ < 2:  # From before transactions. If it is compressed, this offset is its last.
            yield _Batch(0, first)
        elif at + _HEADER.size <= len(data):
            attributes, distance, producer, count = _HEADER.unpack_from(data, at)
            producer = producer if attributes & _TRANSACTIONAL else None
            yield _Batch(first, first + distance, producer, bool(attributes & _CONTROL), not count)
        at += max(length, 0) + 12  # The offset and the length itself are not counted in it.
