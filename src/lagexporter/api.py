"""`lagexporter.wait`, `wait_async` and `describe`. All Kafka calls run in a child process."""

import asyncio
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from lagexporter.lag.snapshot import GroupLag
from lagexporter.service.oneshot import DEFAULT_TIMEOUT, Ending, Inspector, inspector
from lagexporter.settings import Settings, SettingsError
from lagexporter.settings.load import settings_from
from lagexporter.text import exact_duration
from lagexporter.views.documents import group_document
from lagexporter.views.sentences import reason_of
from lagexporter.views.table import table
from lagexporter.waiting.reached import Result
from lagexporter.waiting.targets import (
    COUNTS,
    DURATIONS,
    SWITCHES,
    Target,
    TargetError,
    check_group_id,
    listed,
    make_target,
)
from lagexporter.worker.supervisor import Worker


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
    # Fields that 0.1.0 lacked are left out of comparisons, here and below, so that what was equal stays equal.
    lag_seconds: float | None = field(default=None, compare=False)
    lag_uncertainty_seconds: float | None = field(default=None, compare=False)
    stalled_seconds: float | None = field(default=None, compare=False)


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
    blocked_offsets: int | None = field(default=None, compare=False)
    objective_seconds: float | None = field(default=None, compare=False)
    late: bool | None = field(default=None, compare=False)
    alerts: str = field(default="all", compare=False)
    input_rate: float | None = field(default=None, compare=False)
    output_rate: float | None = field(default=None, compare=False)
    cause: str | None = field(default=None, compare=False)
    evidence: Mapping[str, Any] | None = field(default=None, compare=False)
    finding: str | None = field(default=None, compare=False)
    advice: str | None = field(default=None, compare=False)
    time_to_loss_seconds: float | None = field(default=None, compare=False)
    overtaken: int | None = field(default=None, compare=False)
    backlog_seconds: float | None = field(default=None, compare=False)
    backlog_uncertainty_seconds: float | None = field(default=None, compare=False)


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
    protocol: str | None = field(default=None, compare=False)
    late: bool | None = field(default=None, compare=False)
    labels: Mapping[str, str] = field(default_factory=dict, compare=False)
    cause: str | None = field(default=None, compare=False)
    members_needed: int | None = field(default=None, compare=False)
    rebalances: int | None = field(default=None, compare=False)
    member_lags: tuple[MemberLag, ...] | None = field(default=None, compare=False)
    partly_hidden: bool = field(default=False, compare=False)
    backlog_seconds: float | None = field(default=None, compare=False)
    backlog_uncertainty_seconds: float | None = field(default=None, compare=False)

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
    with _AsUsageErrors(), Worker() as worker:
        check_group_id(group)
        checked = _settings(bootstrap_servers, properties, settings)
        client = inspector(checked, worker, None, [group])
        _warn(checked, client)
        snapshot = client.describe([group])
        if not snapshot.up:
            raise CannotTellError(snapshot.explanation)
        if (found := snapshot.groups.get(group)) is None:
            nearest = client.nearest_group(group)
            raise NoSuchGroupError(
                f"there is no group {group!r}" + (f"; did you mean {nearest!r}?" if nearest else "")
            )
        if found.reading.failure:
            raise CannotTellError(table(group_document(found)))
        return _group(found)


def wait(
    group: str,
    *,
    bootstrap_servers: str | Sequence[str] | None = None,
    timeout: float | timedelta = DEFAULT_TIMEOUT,
    topic: str | Sequence[str] = (),
    partition: int | None = None,
    offset: int | None = None,
    at: Sequence[tuple[str, int, int] | str] = (),
    exact: bool = False,
    max_lag: int | None = None,
    max_lag_seconds: float | timedelta | None = None,
    ready: bool = False,
    hold: float | timedelta = 0,
    properties: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Group:
    """Block until the group reaches the target: by default, the log ends as they stand now.

    With `ready` alone, until the group is stable and every partition has an owner.
    Returns the read that showed it. Raises WaitTimeoutError after `timeout`. A number is seconds.
    """
    with _AsUsageErrors(), Worker() as worker:
        target = _target(locals())
        checked = _settings(bootstrap_servers, properties, settings)
        client = inspector(checked, worker, None, [group])
        _warn(checked, client)
        ending = client.wait(target)
    return _reached(target, ending)


async def wait_async(
    group: str,
    *,
    bootstrap_servers: str | Sequence[str] | None = None,
    timeout: float | timedelta = DEFAULT_TIMEOUT,  # noqa: ASYNC109
    topic: str | Sequence[str] = (),
    partition: int | None = None,
    offset: int | None = None,
    at: Sequence[tuple[str, int, int] | str] = (),
    exact: bool = False,
    max_lag: int | None = None,
    max_lag_seconds: float | timedelta | None = None,
    ready: bool = False,
    hold: float | timedelta = 0,
    properties: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Group:
    """`wait` for asyncio. Cancelling it ends the wait and its child process."""
    with _AsUsageErrors(), Worker() as worker:
        target = _target(locals())
        checked = _settings(bootstrap_servers, properties, settings)
        client = await asyncio.to_thread(inspector, checked, worker, None, [group])
        _warn(checked, client)
        ending = await client.wait_async(target)
    return _reached(target, ending)


def _reached(target: Target, ending: Ending) -> Group:
    verdict = ending.verdict
    last = _group(verdict.group) if verdict.group else None
    if last and verdict.result is Result.REACHED:
        return last
    reason, rows = "; ".join(filter(None, [reason_of(verdict), ending.hint])), last.table if last else ""
    error = WaitTimeoutError(
        f"group {target.group!r} did not reach its target in {exact_duration(target.timeout)}: "
        f"{reason}\n\n{rows}".rstrip()
    )
    error.result, error.reason, error.group, error.table = verdict.result.value, reason, last, rows
    raise error


def __tracebackhide__(failure: Any) -> bool:  # noqa: N807
    """Tells pytest to leave this module's frames out of a failure, unless that is a bug of ours."""
    return failure is not None and isinstance(failure.value, LagExporterError)


class _AsUsageErrors:
    """A class, since `contextmanager` would put a frame of its own into the traceback."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, SettingsError | TargetError):
            text = str(error).replace("--kafka.server", "bootstrap_servers")
            raise UsageError(text.replace("--kafka.property", "properties")) from None


def _target(arguments: Mapping[str, Any]) -> Target:
    options = {name: arguments[name] for name in ("group", "topic", "at", *COUNTS, *SWITCHES, *DURATIONS)}
    for name in DURATIONS:
        if isinstance(options[name], timedelta):
            options[name] = options[name].total_seconds()
    return make_target(**options)


def _settings(servers: object, properties: object, settings: object) -> Settings:
    tree = _mapping(settings, "settings")
    kafka = tree["kafka"] = _mapping(tree.get("kafka"), "settings['kafka']")
    spelt = {}
    if servers is not None:
        expected = "HOST:PORT or a list of them"
        kafka["server"] = (
            [servers] if isinstance(servers, str) else list(listed(servers, "bootstrap_servers", expected))
        )
        spelt["kafka.server"] = "bootstrap_servers"
    if given := _mapping(properties, "properties"):
        kafka["property"] = _mapping(kafka.get("property"), "settings['kafka']['property']") | given
        spelt["kafka.property"] = "properties"
    try:
        return settings_from(tree)
    except SettingsError as error:
        setting, colon, reason = str(error).partition(":")
        raise SettingsError(spelt.get(setting, setting) + colon + reason) from None


def _mapping(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise UsageError(
            f"{name} must be a dict, not of type {type(value).__name__}"
        )  # It may be a password.
    if not all(isinstance(key, str) for key in value or ()):
        raise UsageError(f"{name} must have strings as its keys")
    return dict(value or {})


def _warn(settings: Settings, client: Inspector) -> None:
    for note in (*settings.notes, *client.cluster.connector.notes):
        warnings.warn(note, stacklevel=3)


def _group(group: GroupLag) -> Group:
    document = group_document(group)
    shown = table(document)
    document["topics"] = tuple(Topic(**topic) for topic in document["topics"])
    document["partitions"] = tuple(
        Partition(**one | {"owner": one["owner"] and Owner(**one["owner"])}) for one in document["partitions"]
    )
    if (members := document["member_lags"]) is not None:
        document["member_lags"] = tuple(
            MemberLag(**one | {"owner": Owner(**one["owner"])}) for one in members
        )
    return Group(**document, table=shown)
