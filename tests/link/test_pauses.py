"""How long look-ups by time are held back, on a made-up clock."""

from lagexporter.model.memory import Pauses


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
    pauses = Pauses()
    pauses.lost(1, sent=100)

    assert (pauses.spares(1, 129), pauses.spares(1, 130), pauses.spares(2, 100)) == (True, False, False)


def test_of_two_reads_pauses_the_later_end_counts():
    early, late = Pauses(), Pauses()
    for pauses, now in (early, 100), (late, 110):
        pauses.failed("orders", now)
        pauses.lost(1, now)

    assert early.joined(late, 120) == late.joined(early, 120) == late
    assert not early.joined(late, 750).topics
