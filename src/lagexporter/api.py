"""`lagexporter.wait` and `lagexporter.describe`. They block, and all Kafka calls run in a child process."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from lagexporter.lag.snapshot import GroupLag
from lagexporter.lag.waiting.reached import Result
from lagexporter.lag.waiting.targets import TargetError, make_target
from lagexporter.service.oneshot import DEFAULT_TIMEOUT, Inspector, connect
from lagexporter.settings import SettingsError
from lagexporter.settings.load import settings_from
from lagexporter.views.documents import group_document
from lagexporter.views.sentences import reason_of
from lagexporter.views.table import table


@dataclass(frozen=True, slots=True)
class Owner:
    consumer_id: str
    host: str
    client_id: str


@dataclass(frozen=True, slots=True)
class Partition:
    topic: str
    partition: int
    current_offset: int | None
    log_start_offset: int | None
    log_end_offset: int | None
    lag: int | None
    backlog: int | None
    owner: Owner | None
    lag_seconds: float | None = None
    lag_uncertainty_seconds: float | None = None
    stalled_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class MemberLag:
    owner: Owner
    partitions: int
    lag: int | None


@dataclass(frozen=True, slots=True)
class Topic:
    topic: str
    status: str
    lag: int | None
    lag_seconds: float | None
    lag_uncertainty_seconds: float | None
    stalled_seconds: float | None
    retention_left_seconds: float | None
    catch_up_seconds: float | None
    uncommitted_partitions: int | None
    uncommitted_backlog: int | None
    unassigned_partitions: int | None
    lost_offsets: int | None
    ahead_offsets: int | None
    blocked_offsets: int | None = None
    objective_seconds: float | None = None
    late: bool | None = None
    alerts: str = "all"
    input_rate: float | None = None
    output_rate: float | None = None
    cause: str | None = None
    evidence: Mapping[str, Any] | None = field(default=None, hash=False)
    finding: str | None = None
    advice: str | None = None


@dataclass(frozen=True, slots=True)
class Group:
    """The fields of `describe --json`; None means unknown. As a string it is the table."""

    group: str
    type: str
    state: str
    status: str
    error: str | None
    total_lag: int | None
    lag_seconds: float | None
    lag_uncertainty_seconds: float | None
    members: int | None
    idle_members: int | None
    unknown_partitions: int | None
    topics: tuple[Topic, ...]
    partitions: tuple[Partition, ...]
    table: str = field(repr=False)
    protocol: str | None = None
    late: bool | None = None
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    cause: str | None = None
    members_needed: int | None = None
    rebalances: int | None = None
    member_lags: tuple[MemberLag, ...] | None = None

    def __str__(self) -> str:
        return self.table


class LagExporterError(Exception):
    """The base of all that these calls raise."""


class UsageError(LagExporterError, ValueError):
    """An argument or setting is wrong or ambiguous."""


class NoSuchGroupError(LagExporterError, LookupError):
    """The cluster has no such group, or the filters exclude it."""


class CannotTellError(LagExporterError):
    """Kafka could not be reached, or denied the read."""


class WaitTimeoutError(LagExporterError, TimeoutError):
    """The deadline passed. The message gives the reason, and then the table."""

    result: str
    """`not_reached`, or `unknown` if something could not be read."""
    reason: str
    group: Group | None
    """The last read of the group, if there was one."""
    table: str


def describe(
    group: str,
    *,
    bootstrap_servers: str | Sequence[str] | None = None,
    properties: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Group:
    """Read one group now.

    `properties` are client properties, librdkafka's or Java's. `settings` is shaped like the settings file.
    """
    with _client(bootstrap_servers, properties, settings) as client:
        snapshot = client.describe([group])
        if not snapshot.up:
            raise CannotTellError(snapshot.explanation)
        if (found := snapshot.groups.get(group)) is None:
            nearest = client.nearest_group(group)
            raise NoSuchGroupError(
                f"there is no group {group!r}" + (f"; did you mean {nearest!r}?" if nearest else "")
            )
        if found.reading.failure:
            raise CannotTellError(table(found))
        return _group(found)


def wait(
    group: str,
    *,
    bootstrap_servers: str | Sequence[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    topic: str | Sequence[str] = (),
    partition: int | None = None,
    offset: int | None = None,
    at: Sequence[tuple[str, int, int] | str] = (),
    exact: bool = False,
    max_lag: int | None = None,
    max_lag_seconds: float | None = None,
    hold: float = 0,
    properties: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Group:
    """Block until the group reaches the target: by default, the log ends as they stand now.

    Returns the read that showed it. Raises WaitTimeoutError after `timeout` seconds.
    """
    with _client(bootstrap_servers, properties, settings) as client:
        target = make_target(
            group,
            topic=topic,
            partition=partition,
            offset=offset,
            at=at,
            exact=exact,
            max_lag=max_lag,
            max_lag_seconds=max_lag_seconds,
            hold=hold,
            timeout=timeout,
        )
        ending = client.wait(target)
    verdict = ending.verdict
    last = _group(verdict.group) if verdict.group else None
    if last and verdict.result is Result.REACHED:
        return last
    reason, shown = "; ".join(filter(None, [reason_of(verdict), ending.hint])), last.table if last else ""
    error = WaitTimeoutError(
        f"group {group!r} did not reach its target in {timeout:g} s: {reason}\n\n{shown}".rstrip()
    )
    error.result, error.reason, error.group, error.table = verdict.result.value, reason, last, shown
    raise error


@contextmanager
def _client(
    servers: str | Sequence[str] | None,
    properties: Mapping[str, str] | None,
    settings: Mapping[str, Any] | None,
) -> Iterator[Inspector]:
    tree = dict(settings or {})
    tree["kafka"] = dict(tree.get("kafka") or {})
    if servers is not None:
        tree["kafka"]["server"] = [servers] if isinstance(servers, str) else list(servers)
    if properties:
        tree["kafka"]["property"] = {**tree["kafka"].get("property", {}), **properties}
    try:
        checked = settings_from(tree)
        with connect(checked) as client:
            for note in (*checked.notes, *client.cluster.connector.notes):
                warnings.warn(note, stacklevel=4)
            yield client
    except (SettingsError, TargetError) as error:
        raise UsageError(str(error).replace("--kafka.server", "bootstrap_servers")) from None


def _group(group: GroupLag) -> Group:
    document = group_document(group)
    document["topics"] = tuple(Topic(**topic) for topic in document["topics"])
    document["partitions"] = tuple(
        Partition(**one | {"owner": one["owner"] and Owner(**one["owner"])}) for one in document["partitions"]
    )
    if (members := document["member_lags"]) is not None:
        document["member_lags"] = tuple(
            MemberLag(**one | {"owner": Owner(**one["owner"])}) for one in members
        )
    return Group(**document, table=table(group))
