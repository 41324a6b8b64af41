"""The few Kafka requests that build a fleet. A client per group would take minutes where these take seconds."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

NO_MEMBER = (-1, "")
_SESSION_MS = 30 * 60 * 1000  # The longest that brokers allow: such a member needs no heartbeats.


class Request(NamedTuple):
    key: int
    version: int
    body: bytes

    def framed(self) -> bytes:
        return _blob(struct.pack(">hhi", self.key, self.version, 0) + _text("fleet") + self.body)


class Response:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 4  # past the correlation id

    def take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(">" + layout, self._data, self._at)
        self._at += struct.calcsize(">" + layout)
        return values

    def text(self) -> str:
        return bytes(self.take(f"{max(self.take('h')[0], 0)}s")[0]).decode()

    def partition_errors(self, layout: str = "ih") -> set[int]:
        """Of a list of topics with a list of partitions each, whose second field is the error code."""
        errors: set[int] = set()
        for _ in range(self.take("i")[0]):
            self.text()
            errors.update(self.take(layout * self.take("i")[0])[1 :: len(layout)])
        return errors - {0}


def find_coordinator(group: str) -> Request:
    return Request(10, 1, _text(group) + b"\0")


def commit(group: str, offsets: Mapping[str, Sequence[int]], member: tuple[int, str] = NO_MEMBER) -> Request:
    topics = [
        _text(topic) + _list([struct.pack(">iqh", *each, 0) for each in enumerate(commits)])
        for topic, commits in offsets.items()
    ]
    generation, member_id = member
    who = _text(group) + struct.pack(">i", generation) + _text(member_id)
    return Request(8, 2, who + struct.pack(">q", -1) + _list(topics))


def produce(topic: str, partitions: Sequence[int], records: bytes) -> Request:
    data = _list([struct.pack(">i", partition) + _blob(records) for partition in partitions])
    return Request(0, 3, struct.pack(">hhi", -1, -1, 60_000) + _list([_text(topic) + data]))


def log_end(topic: str, partition: int) -> Request:
    question = _text(topic) + _list([struct.pack(">iq", partition, -1)])
    return Request(2, 1, struct.pack(">i", -1) + _list([question]))


def join(group: str, topics: Sequence[str]) -> Request:
    subscription = b"\0\0" + _list([_text(topic) for topic in topics]) + _blob(b"")
    who = _text(group) + struct.pack(">ii", _SESSION_MS, 60_000) + _text("")
    return Request(11, 3, who + _text("consumer") + _list([_text("range") + _blob(subscription)]))


def sync(group: str, member: tuple[int, str], topics: Sequence[str], partitions: int) -> Request:
    numbers = _list([struct.pack(">i", partition) for partition in range(partitions)])
    assignment = b"\0\0" + _list([_text(topic) + numbers for topic in topics]) + _blob(b"")
    generation, member_id = member
    who = _text(group) + struct.pack(">i", generation) + _text(member_id)
    return Request(14, 1, who + _list([_text(member_id) + _blob(assignment)]))


def leave(group: str, member: tuple[int, str]) -> Request:
    return Request(13, 1, _text(group) + _text(member[1]))


def delete(group: str) -> Request:
    return Request(42, 1, _list([_text(group)]))


def batch(times: Sequence[float]) -> bytes:
    """One record batch, with an empty record for each of these times."""
    millis = [round(each * 1000) for each in times]
    records = [b"\0" + _varint(ms - millis[0]) + _varint(n) + b"\1\0\0" for n, ms in enumerate(millis)]
    checked = struct.pack(">hiqqqhi", 0, len(millis) - 1, millis[0], max(millis), -1, -1, -1)
    checked += _list([_varint(len(record)) + record for record in records])
    return bytes(8) + _blob(struct.pack(">ibI", -1, 2, _crc32c(checked)) + checked)


def _text(text: str) -> bytes:
    return struct.pack(">h", len(data := text.encode())) + data


def _blob(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


def _list(items: Sequence[bytes]) -> bytes:
    return struct.pack(">i", len(items)) + b"".join(items)


def _varint(number: int) -> bytes:
    rest, data = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        data.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*data, rest])


def _crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF
