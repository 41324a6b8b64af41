"""Kafka consumer lag: a Prometheus exporter, and `wait` and `describe` for scripts and tests."""

from typing import TYPE_CHECKING

__version__ = "0.3.0"
__all__ = [
    "CannotTellError",
    "Group",
    "LagExporterError",
    "NoSuchGroupError",
    "Owner",
    "Partition",
    "Topic",
    "UsageError",
    "WaitTimeoutError",
    "describe",
    "wait",
    "wait_async",
]

if TYPE_CHECKING:
    from lagexporter.api import (
        CannotTellError,
        Group,
        LagExporterError,
        NoSuchGroupError,
        Owner,
        Partition,
        Topic,
        UsageError,
        WaitTimeoutError,
        describe,
        wait,
        wait_async,
    )
else:

    def __getattr__(name: str) -> object:
        # Lazy, because the worker process imports this package and should load nothing of the parent's stack.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from lagexporter import api

        return getattr(api, name)
