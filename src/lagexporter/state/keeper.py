"""Where the state comes from and where it goes. No fault here costs more than one log line."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import structlog

from lagexporter.model.clock import epoch_shift, steady_time
from lagexporter.model.selection import Shard
from lagexporter.service.exporter_client import ExporterClient, NoAnswerError
from lagexporter.service.fleet import Fleet
from lagexporter.service.poller import Poller
from lagexporter.state.format import (
    FORMAT,
    LARGEST,
    TOO_LARGE,
    BadStateError,
    StoredCluster,
    StoredState,
    parse,
)
from lagexporter.state.mapping import Restored, pieces_of

SAVE_EVERY = 60.0
PATIENCE = 10.0
"""Seconds for which a peer or a disk may hold up the start or the end, and a poll may hold up a save."""

_Result = TypeVar("_Result")
log = structlog.get_logger()


def state_of(fleet: Fleet, *, patience: float = 0.0) -> Iterator[bytes]:
    """The JSON, in pieces. For up to `patience` seconds in all, it pauses while a poll is under way."""
    shard, deadline = fleet.settings.shard, time.monotonic() + patience
    yield b'{"lagexporter_state":%d,"shard":[%d,%d],"clusters":[' % (FORMAT, shard.index, shard.count)
    for number, poller in enumerate(filter(_has_state, fleet.pollers)):
        monitor = poller.monitor
        yield b",\n" if number else b"\n"
        for piece in pieces_of(
            poller.cluster.name, monitor.history, poller.journal.changes, monitor.lock, epoch_shift()
        ):
            yield piece
            poller.idle.wait(deadline - time.monotonic())
    yield b"]}\n"


def _has_state(poller: Poller) -> bool:
    return poller.monitor.history.now != 0


class _Source(NamedTuple):
    name: str
    state: StoredState


class Keeper:
    def __init__(self, fleet: Fleet) -> None:
        """Raises SettingsError."""
        settings = fleet.settings.state
        self._fleet, self._shard = fleet, Shard(fleet.settings.shard.index, fleet.settings.shard.count)
        self._file = Path(os.path.realpath(settings.file)) if settings.file else None
        self._peer = (
            ExporterClient(settings.peer, settings.tls, "--state.from", "--state.tls")
            if settings.peer
            else None
        )
        self._saving, self._stopping = threading.Lock(), threading.Event()
        self._is_failing = False

    def restore(self) -> None:
        """Before the first poll."""
        readers: dict[str, Callable[[], StoredState]] = {}
        if self._file:
            readers[str(self._file)] = partial(_read, self._file)
        if self._peer:
            readers[self._peer.url] = partial(_ask, self._peer)
        sources, deadline = [], time.monotonic() + PATIENCE
        for name, reading in [(name, _begun(read)) for name, read in readers.items()]:
            try:
                sources.append(_Source(name, reading.result(max(deadline - time.monotonic(), 0))))
            except FileNotFoundError as error:
                log.info("no state to take over", source=name, cause=_reason(error))
            except (OSError, NoAnswerError, BadStateError) as error:
                log.warning("cannot use the state", source=name, cause=_reason(error))
        for poller in self._fleet.pollers:
            self._restore_cluster(poller, sources)

    def _restore_cluster(self, poller: Poller, sources: list[_Source]) -> None:
        def merit(found: tuple[_Source, StoredCluster]) -> tuple[bool, int]:
            """Another shard may be newer, but has few of our groups or none."""
            return found[0].state.shard == (self._shard.index, self._shard.count), found[1].origin

        name, selection = poller.cluster.name, poller.cluster.selection(self._shard)
        told, shift = log.bind(kafka_cluster=name) if name else log, epoch_shift()
        now = steady_time() + shift
        found = [(source, each) for source in sources for each in source.state.clusters if each.name == name]
        if sources and not found:
            told.info("no state to take over", source=sources[0].name, cause="it lacks this cluster")
        for source, stored in sorted(found, key=merit, reverse=True):
            try:
                restored = Restored(stored, poller.monitor.history.rules, selection, shift, now)
            except BadStateError as error:
                told.warning("cannot use the state", source=source.name, cause=str(error))
                continue
            restored.on_void = poller.void_state
            poller.begin_with(restored, restored.journal)
            age = round(now - stored.origin / 1000)
            told.info("state restored", source=source.name, groups=len(restored.groups), age_seconds=age)
            return

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Once a minute, and at the end of the block."""
        if self._file:
            threading.Thread(target=self._save_often, name="lagexporter-state", daemon=True).start()
        try:
            yield
        finally:
            self._stopping.set()
            try:
                _begun(self.save).result(PATIENCE)
            except TimeoutError as error:
                self._failed(error)

    def _save_often(self) -> None:
        while not self._stopping.wait(SAVE_EVERY):
            self.save(patience=PATIENCE / 2)

    def save(self, patience: float = 0.0) -> None:
        if not (self._file and any(map(_has_state, self._fleet.pollers))):
            return
        with self._saving:
            try:
                _replace(self._file, state_of(self._fleet, patience=patience))
            except Exception as error:  # Even a bug must not end the saving.
                self._failed(error)
                return
            if self._is_failing:
                log.info("the state is being saved again", file=str(self._file))
            self._is_failing = False

    def _failed(self, error: Exception) -> None:
        if not self._is_failing:
            log.warning("cannot save the state", file=str(self._file), cause=_reason(error))
        self._is_failing = True


def _begun(work: Callable[[], _Result]) -> Future[_Result]:
    """On a thread that nobody has to wait for, which a pool's would be. A disk or a peer may hang for ever."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="lagexporter-state", daemon=True).start()
    return future


def _ask(peer: ExporterClient) -> StoredState:
    return parse(peer.get_bytes("state", LARGEST))


def _read(file: Path) -> StoredState:
    """What cannot be read is set aside, or the next save would destroy it. It may be a later version's."""
    _require_plain(file)
    size = file.stat().st_size
    try:
        if size > LARGEST:
            raise BadStateError(TOO_LARGE)
        return parse(file.read_bytes())
    except (OSError, BadStateError) as error:
        with suppress(OSError):
            aside = file.replace(f"{file}.unread")
            raise BadStateError(f"{_reason(error)}; it is now {aside.name}") from None
        raise


def _replace(file: Path, pieces: Iterator[bytes]) -> None:
    _require_plain(file)
    draft = Path(f"{file}.new")  # Always the same, so that a process that is killed leaves one at most.
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as output:
            for piece in pieces:
                output.write(piece)
                if output.tell() > LARGEST:
                    raise BadStateError(TOO_LARGE)
            output.flush()
            os.fsync(output.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _require_plain(file: Path) -> None:
    if file.exists() and not file.is_file():
        raise BadStateError("it is not a plain file")


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer within {PATIENCE:g}s"
    return getattr(error, "strerror", None) or str(error)
