"""A short cut to the age of a group that keeps up, which is most groups. It gives what `unread.py` would."""

from collections.abc import Sequence
from operator import le

from lagexporter.lag.age.oldest import age_between
from lagexporter.lag.age.timeline import Timeline, is_loose
from lagexporter.lag.age.unread import NO_BACKLOG, Ages
from lagexporter.lag.progress import NOT_STUCK
from lagexporter.lag.track import Track

_CAUGHT_UP = Ages(NO_BACKLOG, None)


class NewestBrackets:
    """The bracket below each log end of a topic. A group that stands in these needs no search of the timelines."""

    def __init__(self, timelines: Sequence[Timeline], now: float, resolution: float) -> None:
        self._now, self._resolution = now, resolution
        self._floors = [timeline.offsets[-2] for timeline in timelines]
        self._earliest = sorted([(timeline.after[-2], p) for p, timeline in enumerate(timelines)])
        self._latest = sorted([(timeline.before[-1], p) for p, timeline in enumerate(timelines)])
        self._ages: dict[tuple[float, float], Ages | None] = {}

    def ages(self, track: Track) -> Ages | None:
        """For a row within its log. None if the short cut does not apply, or leaves the age loose."""
        row, progress = track.offsets, track.progress
        if progress is None or track.cleared:
            return None
        if progress.first_stalled == NOT_STUCK:
            return _CAUGHT_UP
        if progress.first_standing < self._now or not all(map(le, self._floors, row.commits.tolist())):
            return None
        stalled_since = progress.stalled_since
        bounds = _first_behind(self._earliest, stalled_since), _first_behind(self._latest, stalled_since)
        if bounds not in self._ages:
            loose = is_loose(*bounds, self._now, self._resolution)
            self._ages[bounds] = None if loose else Ages(age_between(*bounds, self._now), None)
        return self._ages[bounds]


def _first_behind(times: Sequence[tuple[float, int]], stalled_since: Sequence[float]) -> float:
    """The first of the times whose partition has a backlog."""
    for time, partition in times:
        if stalled_since[partition] != NOT_STUCK:
            return time
    return NOT_STUCK
