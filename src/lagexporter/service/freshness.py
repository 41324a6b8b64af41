"""How long what was read may be believed: until the next read is due, and then while that shows signs of life."""

from math import inf

from lagexporter.model.clock import steady_time as now

_SILENCE = 30.0
"""Seconds beyond --kafka.timeout. More than it takes to give up on a silent worker and start another."""
_LONGEST_EXTENSION = 600.0
"""Seconds. A poll that is busy for ever must not keep the last one's numbers alive for ever."""


class Freshness:
    """The poll thread tells it what happens. Any thread may read `expired`."""

    def __init__(self, interval: float, timeout: float) -> None:
        self.stood_still = False
        """This poll went without a sign of life for too long, so what it read before that is old."""
        self._interval = interval
        self._patience = self._least_patience = timeout + _SILENCE
        self._began = self._last_sign = self._expiry = self._latest_expiry = inf

    @property
    def expired(self) -> bool:
        return now() > self._expiry

    def retime(self, interval: float, timeout: float) -> None:
        """Between two polls."""
        self._patience += timeout + _SILENCE - self._least_patience
        self._interval, self._least_patience = interval, timeout + _SILENCE

    def until_due(self) -> float:
        return self._began + self._interval - now()

    def poll_began(self) -> None:
        self._began = self._last_sign = now()
        self.stood_still = False
        self.progress()

    def progress(self) -> None:
        if self._began == inf:  # The worker is only checking the settings.
            return
        moment = now()
        self.stood_still |= moment - self._last_sign > self._patience
        self._last_sign = moment
        if moment <= self._expiry:  # Waking up does not make old numbers new.
            self._expiry = min(moment + self._patience, self._latest_expiry)

    def poll_ended(self) -> None:
        """Counts from the last sign of life, so that a pause just before this call is not missed."""
        # Computing and rendering give no signs, and the last poll is the best guess at how long they take.
        self._patience = self._least_patience + 2 * (self._last_sign - self._began)
        self._expiry = max(self._began + self._interval, self._last_sign) + self._patience
        self._latest_expiry = self._expiry + _LONGEST_EXTENSION


class Pulse:
    """The signs of life of a loop that reads without a break. Any thread may read `silent`."""

    def __init__(self, timeout: float) -> None:
        self._patience = timeout + _SILENCE
        self._last_sign = now()
        self._stood_still = False

    @property
    def silent(self) -> bool:
        return now() - self._last_sign > self._patience

    def beat(self) -> None:
        self._stood_still |= self.silent
        self._last_sign = now()

    def stood_still(self) -> bool:
        """Since this was last asked."""
        self.beat()
        stood_still, self._stood_still = self._stood_still, False
        return stood_still
