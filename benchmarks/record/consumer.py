"""A consumer on librdkafka or aiokafka. `Member` in scenes.py explains the arguments."""

import asyncio
import os
import sys
import time

from aiokafka import AIOKafkaConsumer
from confluent_kafka import Consumer


def librdkafka(options: dict[str, str]) -> None:
    def due(fault: str) -> bool:
        return options["fault"] == fault and time.time() >= float(options["at"])

    settings = {
        "bootstrap.servers": options["bootstrap"],
        "group.id": options["group"],
        "client.id": options["id"],
        "auto.offset.reset": "earliest",
    }
    consumer = Consumer(settings | {name: value for name, value in options.items() if "." in name})
    consumer.subscribe(options["topics"].split(","))
    while True:
        record = consumer.poll(1)
        if record is not None and not record.error():
            if options["fault"] == "crash" and record.key() == b"poison":
                os._exit(1)
            time.sleep(float(options["work"]))
        if due("pause-all"):
            consumer.pause(consumer.assignment())
        elif due("pause-one"):
            consumer.pause([each for each in consumer.assignment() if each.partition == 1])


async def aiokafka(options: dict[str, str]) -> None:
    async with AIOKafkaConsumer(
        *options["topics"].split(","),
        bootstrap_servers=options["bootstrap"],
        group_id=options["group"],
        client_id=options["id"],
        auto_offset_reset="earliest",
    ) as consumer:
        async for _ in consumer:
            await asyncio.sleep(float(options["work"]))


if __name__ == "__main__":
    given = dict(argument.split("=", 1) for argument in sys.argv[1:])
    if given["client"] == "aiokafka":
        asyncio.run(aiokafka(given))
    else:
        librdkafka(given)
