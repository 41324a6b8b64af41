"""Where the state comes from and where it goes. No fault here costs more than one log line."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import structlog

from lagexporter.model.clock import epoch_shift, steady_time
from lagexporter.service.exporter_client import ExporterClient, NoAnswerError
from lagexporter.service.fleet import Fleet
from lagexporter.service.poller import Poller
from lagexporter.state.format import LARGEST, BadStateError, StoredState, parse
from lagexporter.state.reading import restored
from lagexporter.state.writing import has_state, state_of
from lagexporter.text import exact_duration

SAVE_EVERY = 60.0
PATIENCE = 10.0
"""Seconds for which a peer or a disk may hold up the start or the end, and a poll may hold up a save."""
_TOO_LARGE = f"it is larger than the limit of {LARGEST >> 20} MiB"

_Result = TypeVar("_Result")
log = structlog.get_logger()


class Keeper:
    def __init__(self, fleet: Fleet) -> None:
        """Raises SettingsError."""
        settings = fleet.settings.state
        self._fleet, self._shard = fleet, fleet.settings.shard.own
        self._file = Path(os.path.realpath(settings.file)) if settings.file else None
        self._sources: dict[str, Callable[[], StoredState]] = {}
        if self._file:
            self._sources[str(self._file)] = partial(_read, self._file)
        if settings.peer:
            peer = ExporterClient(settings.peer, settings.tls, "--state.from", "--state.tls")
            self._sources[peer.url] = lambda: parse(peer.get_bytes("state", LARGEST))
        self._saving, self._stopping = threading.Lock(), threading.Event()
        self._is_failing = False

    def restore(self) -> None:
        """Before the first poll."""
        states, began = {}, time.monotonic()
        readings = {source: _begun(read) for source, read in self._sources.items()}
        for source, reading in readings.items():
            try:
                states[source] = reading.result(max(began + PATIENCE - time.monotonic(), 0))
            except FileNotFoundError as error:
                log.info("no state to take over", source=source, cause=_reason(error))
            except (OSError, NoAnswerError, BadStateError) as error:
                log.warning("cannot use the state", source=source, cause=_reason(error))
        for poller in self._fleet.pollers if states else ():
            self._restore_cluster(poller, states, began)

    def _restore_cluster(self, poller: Poller, states: dict[str, StoredState], began: float) -> None:
        name, selection = poller.cluster.name, poller.cluster.selection(self._shard)
        told, shift = log.bind(kafka_cluster=name) if name else log, epoch_shift()
        now, own_shard = steady_time() + shift, (self._shard.index, self._shard.count)
        found = {
            source: each for source in states for each in states[source]["clusters"] if each["name"] == name
        }
        if not found:
            told.info("no state to take over", source=" ".join(states), cause="it lacks this cluster")

        def merit(source: str) -> tuple[bool, int]:
            """Another shard's state may be newer, but has few of our groups or none."""
            return states[source]["shard"] == own_shard, found[source]["origin"]

        for source in sorted(found, key=merit, reverse=True):
            try:
                history, journal = restored(
                    found[source], poller.monitor.history.rules, selection, shift, now
                )
            except BadStateError as error:
                told.warning("cannot use the state", source=source, cause=str(error))
                continue
            poller.begin_with(history, journal)
            age = round(now - found[source]["origin"] / 1000)
            groups, took = len(history.groups), round(time.monotonic() - began, 3)
            told.info("state restored", source=source, groups=groups, age_seconds=age, seconds=took)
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
            self.save(PATIENCE / 2)

    def save(self, patience: float = 0.0) -> None:
        if not (self._file and any(map(has_state, self._fleet.pollers))):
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


def _read(file: Path) -> StoredState:
    """What cannot be read is set aside, or the next save would destroy it. It may be a later version's."""
    _require_plain(file)
    size = file.stat().st_size
    try:
        if size > LARGEST:
            raise BadStateError(_TOO_LARGE)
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
                    raise BadStateError(_TOO_LARGE)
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
        return f"no answer within {exact_duration(PATIENCE)}"
    return getattr(error, "strerror", None) or str(error)
