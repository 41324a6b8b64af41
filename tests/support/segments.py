"""A log whose segments and timestamps a test chooses."""

import asyncio

from aiokafka import AIOKafkaProducer

from tests.support.kafka import create_topic

_SEGMENT_BYTES = 1 << 20  # The least that Kafka allows.


def topic_in_segments(lab, segments):
    """Each segment is a list of timestamps in milliseconds, where -1 is none. A large first record starts it."""
    topic = create_topic(lab, config={"segment.bytes": _SEGMENT_BYTES})
    for stamps in segments:
        produce_stamped(lab, topic, stamps, first_size=_SEGMENT_BYTES * 6 // 10)
    return topic


def produce_stamped(lab, topic, stamps, first_size=1):
    """librdkafka cannot write a record without a timestamp."""

    async def send():
        async with AIOKafkaProducer(bootstrap_servers=lab.bootstrap) as producer:
            for number, stamp in enumerate(stamps):
                await producer.send_and_wait(
                    topic, bytes(1 if number else first_size), partition=0, timestamp_ms=stamp
                )

    asyncio.run(send())
