"""Reads what the programs export. prometheus-client's parser would take seconds for each scrape."""

import gzip
import re
from collections.abc import Iterator

from benchmarks.fleet import Lags

_LABEL = re.compile(r'(\w+)="([^"]*)"')


class Exposition:
    def __init__(self, compressed: bytes) -> None:
        self._text = "\n" + gzip.decompress(compressed).decode()

    @property
    def series(self) -> int:
        return self._text.count("\n") - self._text.count("\n#") - 1

    def samples(self, name: str) -> Iterator[tuple[dict[str, str], float]]:
        for found in re.finditer(rf"\n{name}(\{{.*\}})? (\S+)", self._text):
            yield dict(_LABEL.findall(found[1] or "")), float(found[2])

    def total(self, name: str) -> float:
        return sum(value for _, value in self.samples(name))

    def by_group(self, name: str) -> dict[str, float]:
        return {labels["consumergroup"]: value for labels, value in self.samples(name)}

    def lags(self, name: str, group: str, topic: str, partition: str) -> Lags:
        return {(at[group], at[topic], int(at[partition])): round(lag) for at, lag in self.samples(name)}


def disagreement(reported: Lags, truth: Lags) -> str | None:
    if reported == truth:
        return None
    wrong = [key for key in reported.keys() | truth.keys() if reported.get(key) != truth.get(key)]
    first = min(wrong)
    return (
        f"{len(wrong):,} of {len(truth):,} differ: {first} is {reported.get(first)}, not {truth.get(first)}"
    )
