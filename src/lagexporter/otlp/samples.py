"""Samples, read back from the text that a scrape gets. So the rules for which series exist are written only once.

prometheus-client's parser is too slow at this size, and this text is our own: one sample a line, and no timestamps.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from lagexporter.views import deflate, exposition
from lagexporter.views.published import Published

Page = Mapping[str, Sequence[deflate.Segment]]
"""Exposition text, still compressed, in parts. A series is always in the part of the same name."""


class Family(NamedTuple):
    description: str
    is_counter: bool


Sample = tuple[Family, bytes, float | None]
"""The bytes are `name{labels}`. A value of None says that the series has ended."""
_NO_LINE = Family("", is_counter=False), b"", b""


def page_of(published: Published) -> Page:
    return {name: exposition.join([{name: segment}]) for name, segment in published.segments.items()}


def page_of_text(text: str) -> Page:
    return {"": [deflate.compress([text.encode()])]}


def changes(page: Page, earlier: Sequence[Page]) -> Iterator[Sample]:
    """Every sample of the page, and an end for each series that only earlier pages have.

    A scraper notices by itself that a series is gone. A receiver would go on showing its last value.
    """
    for part in dict.fromkeys(name for each in (page, *earlier) for name in each):
        now, ended = page.get(part, ()), dict[bytes, Family]()
        yield from ((family, series, float(value)) for family, series, value in _read(now))
        for each in earlier:
            ended |= _ended(each.get(part, ()), now)
        yield from ((family, series, None) for series, family in ended.items())


def _ended(before: Sequence[deflate.Segment], now: Sequence[deflate.Segment]) -> dict[bytes, Family]:
    """Both have their series in much the same order. So they are read side by side, and few are held at once."""
    only_before: dict[bytes, Family] = {}
    only_now: set[bytes] = set()
    if not before or before == now:
        return only_before
    for (family, old, _), (_, new, _) in zip_longest(_read(before), _read(now), fillvalue=_NO_LINE):
        if old == new:
            continue
        if new and only_before.pop(new, None) is None:
            only_now.add(new)
        if old in only_now:
            only_now.remove(old)
        elif old:
            only_before[old] = family
    return only_before


def _read(segments: Sequence[deflate.Segment]) -> Iterator[tuple[Family, bytes, bytes]]:
    family, unfinished = Family("", is_counter=False), b""
    for text in deflate.as_text(segments)[1]:
        *lines, unfinished = (unfinished + text).split(b"\n")
        for line in lines:
            if line[:1] != b"#":
                series, _, value = line.rpartition(b" ")
                yield family, series, value
            elif line.startswith(b"# HELP"):
                family = Family(line.split(b" ", 3)[3].decode(), is_counter=False)
            else:
                family = family._replace(is_counter=line.endswith(b" counter"))
