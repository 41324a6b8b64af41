"""The simulated log answers look-ups and fetches as a real broker's does."""

import time

import pytest

from lagexporter.lab import clients
from lagexporter.model.questions import LookUpTimes, ReadStableOffsets, ReadTails
from lagexporter.model.reading import FIRST_RECORD, NEWEST_RECORD, TailQuery, TimeQuery
from tests.simulation.log import UNSTAMPED, Log
from tests.support.kafka import create_topic, delete_records
from tests.support.segments import topic_in_segments
from tests.support.transactions import begin, finish

# Each is a log's segments, with its records' ages in seconds, and where its start is moved to.
LOGS = {
    "in order": ([[900, 800, 800], [700, 600]], 0),
    "out of order": ([[600, 900, 700], [800, -500, 100]], 1),
    "some unstamped": ([[None, None, 900, None, 800, None]], 0),
    "none stamped": ([[None, None]], 0),
    "a deleted segment": ([[900, 800], [700, 600, 500]], 3),
    "the newest is deleted": ([[900, 100], [700, 600]], 2),
}


@pytest.mark.parametrize("name", LOGS)
def test_look_ups(lab, worker, connector, name):
    segments, start = LOGS[name]
    now, model = round(time.time()) * 1000, Log()
    topic = topic_in_segments(
        lab, [[UNSTAMPED if age is None else now - age * 1000 for age in each] for each in segments]
    )
    for segment in segments:
        model.roll()
        for age in segment:
            model.append(1, 0, UNSTAMPED if age is None else now - age * 1000)
    delete_records(lab, topic, start)
    model.start = start
    times = [FIRST_RECORD, NEWEST_RECORD, *(now - age * 1000 for age in range(-550, 1000, 50))]

    with worker.session(connector(server=lab.bootstrap).connection(), 60) as session:
        found = session.ask(LookUpTimes({1: [TimeQuery(topic, 0, millis) for millis in times]}, 60, {topic}))

    real = {answer.query.millis: (answer.offset, answer.millis) for answer in found.answers}
    simulated = {millis: model.look_up(millis) for millis in times}
    assert real in (simulated, without_deleted_segments(model, times))


def without_deleted_segments(model, times):
    """The broker drops them at its own time."""
    model.drop_segments()
    return {millis: model.look_up(millis) for millis in times}


def test_fetches_and_the_last_stable_offset(lab, worker, connector):
    topic, model = create_topic(lab), Log()

    def begun(count):
        model.append(count, 0, 0, transaction := model.begin())
        return begin(lab, topic, count), transaction

    def finished(pair, outcome):
        finish(lab, topic, pair[0], abort=outcome == "aborted")
        model.finish(pair[1], outcome, 0, 0)

    first, second = begun(2), begun(2)
    finished(first, "aborted")
    finished(second, "committed")
    finished(begun(1), "aborted")
    still_open = begun(1)
    clients.produce(lab.bootstrap, topic)
    model.append(1, 0, 0)
    queries = [TailQuery(topic, 0, position, model.end) for position in range(model.stable + 1)]

    connection = connector(server=lab.bootstrap).connection()
    with worker.session(connection, 60) as session:
        found = session.ask(ReadTails({1: queries}, {1: lab.bootstrap}, 60, {topic}, "any"))
        stable = session.ask(ReadStableOffsets({1: [(topic, 0)]}))

    assert {answer.query: answer[1:] for answer in found.answers} == {
        q: model.first_record(q.position) for q in queries
    }
    assert stable == {topic: {0: model.stable}}
    finished(still_open, "aborted")
