"""A recording, which is the output of `describe --watch --json`, read back as the readings that it came from."""

import gzip
import zlib
from array import array
from collections.abc import Iterator, Sequence
from io import BufferedReader, TextIOWrapper
from itertools import count
from pathlib import Path
from typing import Annotated, NamedTuple

import structlog
from pydantic import BaseModel, Field, ValidationError

from lagexporter.model.reading import (
    NO_COMMIT,
    NO_LEADER,
    UNREADABLE,
    GroupReading,
    GroupType,
    Member,
    Offsets,
    Problem,
    Reading,
    TopicReading,
    filled,
)
from lagexporter.settings.errors import SettingsError, reason_of

_LONGEST_LINE = 64 << 20
_MOST = 100_000
"""Partitions of a topic, and members of a group."""
_GZIP_MAGIC = b"\x1f\x8b"
_NOT_RECORDED = "not_recorded"

_Offset = Annotated[int, Field(ge=0, lt=1 << 63)]
log = structlog.get_logger()


class _Owner(BaseModel, frozen=True):
    consumer_id: str
    client_id: str
    host: str


class _Partition(BaseModel):
    topic: str
    partition: int = Field(ge=0, lt=_MOST)
    current_offset: _Offset | None
    log_start_offset: _Offset | None
    log_end_offset: _Offset | None
    lag: _Offset | None = None
    backlog: _Offset | None = None
    owner: _Owner | None


class _Group(BaseModel):
    group: str
    type: GroupType
    state: str
    members: int | None = Field(ge=0, le=_MOST)
    idle_members: int | None = 0
    """Null where the owners are unknown."""
    rebalances: _Offset | None = None
    protocol: str | None = None
    error: str | None = None
    partly_hidden: bool = False
    partitions: list[_Partition]


class _Line(BaseModel):
    up: bool
    complete: bool
    timestamp: float | None = Field(ge=0, lt=1e11)
    cluster: str | None = None
    problem: str | None = None
    groups: list[_Group]
    missing: list[str] = []


class Poll(NamedTuple):
    reading: Reading
    timestamp: float | None
    """None where a daemon had no poll to give."""
    cluster: str | None
    problem: str | None
    missing: Sequence[str]


def polls_in(path: Path) -> Iterator[Poll]:
    """One at a time. Raises SettingsError at the first bad line."""
    latest = -1.0
    for number, line in _lines(path):
        if line.timestamp is not None:
            if line.timestamp < latest:
                log.warning("a line is skipped, as it is older than one before it", line=number)
            if line.timestamp <= latest:
                continue
            latest = line.timestamp
        yield Poll(_reading(line), line.timestamp, line.cluster, line.problem, line.missing)
    if latest < 0:
        raise SettingsError(f"{path} holds no poll; record one with: lagexporter describe --watch --json")


def _lines(path: Path) -> Iterator[tuple[int, _Line]]:
    number = 0
    try:
        with path.open("rb") as file, _text_of(file) as text:
            for number in count(1):
                if not (line := text.readline(_LONGEST_LINE)):
                    return
                if len(line) == _LONGEST_LINE:
                    raise SettingsError(f"{path}, line {number}: longer than the limit of 64 MiB")
                if line.strip():
                    yield number, _parsed(line, f"{path}, line {number}")
    except EOFError:
        log.warning("the recording is cut off, and ends before this line", line=number)
    except (OSError, zlib.error) as error:
        raise SettingsError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _text_of(file: BufferedReader) -> TextIOWrapper:
    """Bytes that are not UTF-8 are kept, so that they fail on their own line."""
    unpacked = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_MAGIC) else file
    return TextIOWrapper(unpacked, encoding="utf-8-sig", errors="surrogateescape")


def _parsed(line: str, where: str) -> _Line:
    try:
        return _Line.model_validate_json(line.encode())
    except UnicodeEncodeError:
        raise SettingsError(f"{where}: not UTF-8 text; save it as UTF-8") from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        if first["type"] == "json_invalid" and line.startswith("{") and not line.endswith("\n"):
            raise EOFError from None
        if first["type"] == "json_invalid" or not first["loc"]:
            raise SettingsError(f"{where}: not a line of `describe --watch --json`") from None
        raise SettingsError(
            f"{where}: {'.'.join(map(str, first['loc']))}: {reason_of(first['msg'])}"
        ) from None


def _reading(line: _Line) -> Reading:
    problems = [] if line.complete else [Problem("recording", "incomplete", 1, "the cluster")]
    if not line.up or line.timestamp is None:
        return Reading(reached=False, problems=problems)
    topics = _logs([one for group in line.groups for one in group.partitions])
    return Reading(
        reached=True,
        cluster_id=line.cluster,
        topics=topics,
        groups=[_group(group, topics, complete=line.complete) for group in line.groups],
        ends_read=(line.timestamp, line.timestamp),
        problems=problems,
    )


def _logs(partitions: Sequence[_Partition]) -> dict[str, TopicReading]:
    """A daemon's groups may come from two polls. The earlier start and the later end then fit all commits."""
    widths = {one.topic: one.partition + 1 for one in sorted(partitions, key=lambda one: one.partition)}
    logs = {name: _unread_log(name, width) for name, width in widths.items()}
    for one in partitions:
        starts, ends, at = logs[one.topic].starts, logs[one.topic].ends, one.partition
        if one.log_start_offset is not None and not 0 <= starts[at] < one.log_start_offset:
            starts[at] = one.log_start_offset
        if one.log_end_offset is not None:
            ends[at] = max(one.log_end_offset, ends[at])
    return logs


def _unread_log(name: str, width: int) -> TopicReading:
    leaders, replicas, ends = filled(NO_LEADER, width), array("q"), filled(UNREADABLE, width)
    return TopicReading(name, leaders, replicas, replicas, replicas, filled(UNREADABLE, width), ends, ends)


def _group(group: _Group, logs: dict[str, TopicReading], *, complete: bool) -> GroupReading:
    topics = {one.topic for one in group.partitions}
    commits: dict[str, Offsets] = {name: filled(UNREADABLE, len(logs[name].ends)) for name in topics}
    lags = {name: offsets[:] for name, offsets in commits.items()}
    for one in group.partitions:
        if one.current_offset is not None:
            commits[one.topic][one.partition] = one.current_offset
        elif complete or one.backlog is not None:
            commits[one.topic][one.partition] = NO_COMMIT
        if one.lag is not None:
            lags[one.topic][one.partition] = one.lag
    return GroupReading(
        group.group,
        group.type,
        group.state,
        _members(group),
        commits,
        share_lags=lags if group.type == "share" else None,
        epoch=group.rebalances,
        ownership_known=group.idle_members is not None or group.protocol is not None,
        failure=group.error,
        members_failure=_NOT_RECORDED if group.members is None and not complete else None,
        protocol=group.protocol,
        hides_topics=group.partly_hidden,
    )


def _members(group: _Group) -> tuple[Member, ...] | None:
    """One that is no partition's owner shows only in the count, and has no name."""
    if group.members is None:
        return None
    assignments: dict[_Owner, dict[str, list[int]]] = {}
    for one in group.partitions:
        if one.owner:
            assignments.setdefault(one.owner, {}).setdefault(one.topic, []).append(one.partition)
    owners = [
        Member(owner.consumer_id, owner.client_id, owner.host, owned) for owner, owned in assignments.items()
    ]
    # A share group's members have partitions in common, and a line names only one for each.
    shared = owners[0].assignment if owners and group.type == "share" else {}
    return (*[Member("", "", "", shared)] * (group.members - len(owners)), *owners)
