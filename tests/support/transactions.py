"""Transactions on a lab. Each ends with a marker, which takes an offset of its own."""

from lagexporter.lab import clients
from tests.support.kafka import unique
from tests.support.waiting import until


def begin(lab, topic, count):
    """A producer whose open transaction holds that many records."""
    producer = clients.producer(
        lab.bootstrap, {"transactional.id": unique(), "transaction.timeout.ms": 600_000}
    )
    clients.retried(lambda: producer.init_transactions(30), "begin a transaction")
    producer.begin_transaction()
    for _ in range(count):
        producer.produce(topic, b"record", partition=0)
    assert producer.flush(clients.TIMEOUT) == 0
    return producer


def finish(lab, topic, producer, *, abort=False):
    """Returns once the marker, which the broker writes afterwards, is in the log."""
    before = clients.log_ends(lab.bootstrap, topic, 1)
    end = producer.abort_transaction if abort else producer.commit_transaction
    clients.retried(lambda: end(30), "end a transaction")
    until(lambda: clients.log_ends(lab.bootstrap, topic, 1) > before)


def transact(lab, topic, count, *, abort=False):
    finish(lab, topic, begin(lab, topic, count), abort=abort)


def overlapping(lab, topic):
    """Five records and then two markers."""
    first, second = begin(lab, topic, 3), begin(lab, topic, 2)
    finish(lab, topic, first)
    finish(lab, topic, second)
