"""aiohttp logs a traceback for each request that it cannot parse, and quotes it, password and all."""

import logging

import structlog
from aiohttp.http import HttpProcessingError
from aiohttp.web import RequestPayloadError

from lagexporter.logs import Seldom


class OneLine(logging.Filter):
    """For aiohttp's logger. An error of our own keeps its traceback."""

    def __init__(self) -> None:
        super().__init__()
        self._seldom = Seldom()

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if not isinstance(error, HttpProcessingError | RequestPayloadError):
            return True
        if self._seldom.due():
            structlog.get_logger().warning("refused a malformed HTTP request", fault=type(error).__name__)
        return False
