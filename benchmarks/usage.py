"""What a process and its children use. Linux only."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SAMPLE_EVERY = 0.05


def family(pid: int) -> list[psutil.Process]:
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def cpu_seconds(pids: Iterable[int]) -> float:
    # The id that clock_getcpuclockid(3) returns. /proc counts only in hundredths of a second.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def megabytes(processes: Iterable[psutil.Process]) -> float:
    """Proportional set size, which counts a page that they share once."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def anonymous(processes: Iterable[psutil.Process]) -> float:
    """In MiB, as a container's limit is. No file backs these pages, so the kernel cannot take them back."""
    kibibytes = 0
    for process in processes:
        with suppress(FileNotFoundError, ProcessLookupError):
            rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            kibibytes += int(rollup.partition("\nAnonymous:")[2].split()[0])
    return kibibytes / 1024


@dataclass
class Peak:
    megabytes: float = 0.0


@contextmanager
def peak_memory(pid: int, measure: Callable[[list[psutil.Process]], float] = megabytes) -> Iterator[Peak]:
    peak, done, processes = Peak(), threading.Event(), family(pid)

    def sample() -> None:
        while not done.wait(_SAMPLE_EVERY):
            peak.megabytes = max(peak.megabytes, measure(processes))

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        yield peak
    finally:
        done.set()
        sampler.join()
    peak.megabytes = max(peak.megabytes, measure(family(pid)))
