"""How long look-ups by time are held back, on a made-up clock."""

from concurrent.futures import Future

from lagexporter.reader.admin.pauses import Flight, Pauses


def test_a_topics_pause_doubles_up_to_ten_minutes_and_is_forgotten():
    pauses, asked = Pauses(), []
    for second in range(2200):
        if not pauses.holds("orders", second):
            asked.append(second)
            pauses.failed("orders", second)
    assert asked == [0, 30, 90, 210, 450, 930, 1530, 2130]
    assert not pauses.holds("another", 2200)

    pauses.failed("orders", 5000)
    assert (pauses.holds("orders", 5029), pauses.holds("orders", 5030)) == (True, False)


def test_a_lost_batch_closes_its_broker_for_as_long_as_kafka_may_work_on_it():
    turn, flight = Pauses().turn_at(1), Flight([], [Future()], sent=100)
    assert turn.take(100)
    turn.leave(flight)

    assert (turn.settle(104, timeout=5), turn.take(104)) == (None, False)
    assert (turn.settle(106, timeout=5), turn.settle(107, timeout=5)) == (flight, None)
    assert (turn.take(129), turn.take(130)) == (False, True)
