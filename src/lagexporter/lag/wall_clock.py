"""Whether the wall clock can be trusted. Only look-ups need it, because records are stamped by it."""

_STEP = 2.0  # Seconds. Less than this is the jitter of reading two clocks.
_PROBATION = 600.0


class WallClock:
    """After a step, nobody knows which setting the producers share. The new one is believed once it has lasted."""

    def __init__(self) -> None:
        self._believed: float | None = None
        self._candidate: tuple[float, float] | None = None
        """A new setting, and when it was first seen."""

    def see(self, shift: float, now: float) -> float | None:
        """Takes a reading's `epoch_shift`, and returns it unless it is in doubt."""
        if self._believed is not None and abs(shift - self._believed) > _STEP:
            if self._candidate is None or abs(shift - self._candidate[0]) > _STEP:
                self._candidate = shift, now
            if now - self._candidate[1] < _PROBATION:
                return None
        self._believed, self._candidate = shift, None
        return shift
