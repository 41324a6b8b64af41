"""What the two ways of fetching a tail have in common."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator

from lagexporter.model.reading import TailQuery

_MOST_LOCAL = 250
_MOST_REMOTE = 16  # As for look-ups: on a tiered topic, each may take one of the broker's few remote readers.


def rounds(queries: Iterable[TailQuery], untiered: Collection[str]) -> Iterator[list[TailQuery]]:
    """What may be asked at once. No round holds a partition twice."""
    waiting = deque(queries)
    while waiting:
        taken: dict[tuple[str, int], TailQuery] = {}
        put_off, maybe_remote = [], 0
        while waiting and len(taken) < _MOST_LOCAL and maybe_remote < _MOST_REMOTE:
            query = waiting.popleft()
            if taken.setdefault((query.topic, query.partition), query) is query:
                maybe_remote += query.topic not in untiered
            else:
                put_off.append(query)
        waiting.extendleft(reversed(put_off))
        yield list(taken.values())
