"""The direct link by itself, in the test's own process."""

import time

from lagexporter.reader.direct.finding import list_groups
from lagexporter.reader.direct.wire import Wire, WireSettings


async def list_groups_at(address, connection):
    """The groups, or the CallError."""
    wire = Wire(address, WireSettings(connection))
    try:
        return await wire.run(list_groups, lambda: 60, time.monotonic())
    finally:
        wire.close()
