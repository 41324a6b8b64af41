"""Text kept only in compressed form, in pieces that join into one gzip stream without being compressed again."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from isal import isal_zlib

_RAW = -15
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_LAST_BLOCK = b"\x03\0"
_SLICE = 256 * 1024
_BATCH = 64 * 1024


class Segment(NamedTuple):
    """Deflate blocks that refer to nothing before them and do not end the stream."""

    deflated: bytes
    crc: int
    length: int


def compress(texts: Iterable[bytes]) -> Segment:
    compressor = isal_zlib.compressobj(1, wbits=_RAW)
    blocks, crc, length = [], 0, 0
    for data in _batches(texts):
        blocks.append(compressor.compress(data))
        crc, length = isal_zlib.crc32(data, crc), length + len(data)
    blocks.append(compressor.flush(isal_zlib.Z_FULL_FLUSH))
    return Segment(b"".join(blocks), crc, length)


def _batches(texts: Iterable[bytes]) -> Iterator[bytes]:
    """Large enough to compress quickly, and small enough to stay in the processor's cache."""
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text)
        if size > _BATCH:
            yield b"".join(batch)
            batch, size = [], 0
    yield b"".join(batch)


def as_gzip(segments: Sequence[Segment]) -> tuple[int, Iterator[bytes | memoryview]]:
    """The length and the slices of a single gzip member: not every client reads past the first."""
    crc = length = 0
    for segment in segments:
        crc, length = isal_zlib.crc32_combine(crc, segment.crc, segment.length), length + segment.length
    parts = [_GZIP_HEADER, *(segment.deflated for segment in segments)]
    parts.append(_LAST_BLOCK + struct.pack("<II", crc, length & 0xFFFFFFFF))
    return sum(map(len, parts)), _slices(parts)


def _slices(parts: Iterable[bytes]) -> Iterator[bytes | memoryview]:
    small = b""
    for part in parts:
        if len(small) + len(part) <= _SLICE // 4:
            small += part
            continue
        yield small
        small = b""
        yield from (memoryview(part)[at : at + _SLICE] for at in range(0, len(part), _SLICE))
    yield small


def as_text(segments: Sequence[Segment]) -> tuple[int, Iterator[bytes]]:
    """The length and the slices of the plain text, inflated only as fast as it is sent."""
    return sum(segment.length for segment in segments), (data for s in segments for data in _inflate(s))


def _inflate(segment: Segment) -> Iterator[bytes]:
    inflater, deflated = isal_zlib.decompressobj(wbits=_RAW), memoryview(segment.deflated)
    step = _SLICE // 16
    for at in range(0, len(deflated), step):
        data = inflater.decompress(deflated[at : at + step], _SLICE)
        while data:
            yield data
            data = inflater.decompress(inflater.unconsumed_tail, _SLICE)
