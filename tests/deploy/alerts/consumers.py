"""Consumers, each as a function from the minute to what a poll shows. Troubles begin at minute 10."""

from dataclasses import replace

from tests.deploy.alerts.stories import Topic


def healthy(minute):
    return Topic(commit=1000 + 600 * minute)


def from_minute_10(trouble):
    return lambda minute: healthy(minute) if minute < 10 else trouble(minute - 10)


def _saw(minute, period):
    """Seconds since the last commit."""
    return minute * 60 % period


@from_minute_10
def slow(since):
    # It falls behind by 500 records a minute, and 15 s of age, under a saw-tooth of 900.
    lag = 500 * since + 10 * _saw(since, 90)
    return Topic("falling_behind", lag, 7000 + 1500 * since, age=min(15 * since, 800))


@from_minute_10
def stalled(since):
    return Topic("stalled" if since >= 5 else "steady", 40, 7000, age=min(60 * since, 800))


def stopped(minute):
    topic = stalled(minute)
    if minute < 10:
        return topic
    return replace(topic, status=topic.status.replace("stalled", "stopped"), unassigned=6)


def never_commits(minute):
    if minute < 10:
        return []
    return Topic("uncommitted", None, None, None, uncommitted=6, uncommitted_backlog=200 + 10 * minute)


@from_minute_10
def old(since):
    return Topic("steady", 500, 7000 + 10 * since, age=1200)


def late(minute):
    topic = healthy(minute) if minute < 10 else Topic("steady", 500, 7000 + 10 * minute, age=90)
    return replace(topic, objective=30)


def left(minute):
    """The group has members, and none has subscribed to the topic since minute 10."""
    topic = stopped(minute)
    return replace(topic, cause="left_topic" if topic.status == "stopped" else None)


def blocked(minute):
    topic = stalled(minute)
    cause = "open_transaction" if topic.status == "stalled" else None
    return replace(topic, blocked=topic.lag, cause=cause)


@from_minute_10
def near_retention(since):
    return Topic("steady", 500, 7000 + 10 * since, age=500, retention=600)


@from_minute_10
def losing(_):
    return Topic(lag=990, commit=7000, lost=990)


@from_minute_10
def ahead(_):
    return Topic("ahead", commit=9000, ahead=990)


def saw_tooth(period, rate=10_000):
    def poll(minute):
        behind = _saw(minute, period) + 0.5
        return Topic("steady", rate * behind, 1e6 + rate * (minute * 60 - behind), age=behind)

    return poll


def batch(loading_minutes, draining_minutes):
    """A million records arrive, and are read at an even pace."""

    @from_minute_10
    def poll(since):
        read = 1e6 * min(since / draining_minutes, 1)
        lag = 1e6 * min(since / loading_minutes, 1) - read
        age = 60 * (since - read / 1e6 * loading_minutes) if lag else 0
        return Topic("catching_up" if lag else "caught_up", lag, 7000 + read, age=age)

    return poll


def abandoned(minute):
    """Left before Prometheus first saw it, on a busy topic whose retention has overtaken it."""
    lag = 50_000 + 5000 * minute
    return Topic("stopped", lag, age=3500 + minute, retention=3600, unassigned=6, lost=int(lag / 2))
