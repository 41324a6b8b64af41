"""The rule for how long numbers may be served, on a clock that the test moves."""

import pytest

from lagexporter.service import freshness


class Loop:
    """Polls every 15 s, and may stand still for 35 s."""

    def __init__(self, monkeypatch):
        self.time = 0
        monkeypatch.setattr(freshness, "now", lambda: self.time)
        self.rule = freshness.Freshness(interval=15, timeout=5)

    def work(self, seconds, signs_every):
        for _ in range(seconds // signs_every):
            self.time += signs_every
            self.rule.progress()

    def poll(self, seconds=1, signs_every=1):
        """Whether its numbers may be published."""
        self.rule.poll_began()
        self.work(seconds, signs_every)
        good = not self.rule.stood_still
        self.rule.poll_ended()
        return good

    def expired_at(self, time):
        self.time = time
        return self.rule.expired


@pytest.fixture
def loop(monkeypatch):
    return Loop(monkeypatch)


def test_numbers_last_until_the_next_poll_is_overdue(loop):
    loop.poll()

    assert (loop.expired_at(15 + 35 + 2), loop.expired_at(15 + 35 + 3)) == (False, True)


def test_progress_keeps_them_but_not_for_ever(loop):
    loop.poll()
    loop.rule.poll_began()

    loop.work(600, signs_every=30)
    assert not loop.rule.expired
    loop.work(60, signs_every=30)
    assert loop.rule.expired


def test_only_a_new_poll_ends_the_expiry(loop):
    loop.poll()
    loop.time += 120

    loop.rule.poll_began()
    loop.work(2, signs_every=1)
    assert loop.rule.expired
    loop.rule.poll_ended()
    assert not loop.rule.expired


def test_a_poll_with_a_pause_in_it_does_not_count(loop):
    assert [loop.poll(), loop.poll(120, signs_every=120), loop.poll()] == [True, False, True]


def test_a_poll_that_always_computes_for_long_counts_from_the_second_on(loop):
    assert [loop.poll(120, signs_every=120) for _ in range(3)] == [False, True, True]


def test_a_first_poll_that_hangs_expires_too(loop):
    loop.rule.progress()  # The settings are checked by the same worker.
    assert not loop.expired_at(1000)
    loop.rule.poll_began()

    assert (loop.expired_at(1035), loop.expired_at(1036)) == (False, True)
