"""Kafka's messages, by kio, in whichever version a broker speaks."""

import io
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from kio.schema.errors import ErrorCode
from kio.serial import entity_reader, entity_writer

from lagexporter.model.reading import reason_named
from lagexporter.reader.direct.lenient import LenientReader


class Api(NamedTuple):
    name: str
    key: int
    versions: range
    """Those that this package can use."""


API_VERSIONS = Api("api_versions", 18, range(1))
SASL_HANDSHAKE = Api("sasl_handshake", 17, range(1, 2))
SASL_AUTHENTICATE = Api("sasl_authenticate", 36, range(2))
LIST_GROUPS = Api("list_groups", 16, range(6))
FIND_COORDINATOR = Api("find_coordinator", 10, range(5))
OFFSET_FETCH = Api("offset_fetch", 9, range(2, 10))  # Before 2 topics must be named; 10 has ids for names.
DESCRIBE_GROUPS = Api("describe_groups", 15, range(7))
CONSUMER_GROUP_DESCRIBE = Api("consumer_group_describe", 69, range(1))
SHARE_GROUP_DESCRIBE = Api("share_group_describe", 77, range(1, 2))
STREAMS_GROUP_DESCRIBE = Api("streams_group_describe", 89, range(1))
DESCRIBE_SHARE_GROUP_OFFSETS = Api("describe_share_group_offsets", 90, range(2))

RETRIABLE = frozenset({"broker_not_available", *(code.name for code in ErrorCode if code.retriable)})
"""What Kafka marks so, and the one more that librdkafka tries again."""


def reason_of(code: int) -> str:
    """A short name for an error code, fit to be a label value."""
    try:
        return reason_named(ErrorCode(code).name)
    except ValueError:
        return f"error_{code}"


class Schema:
    """One version of one API."""

    def __init__(self, api: Api, version: int) -> None:
        self.name, self.version = api.name.title().replace("_", ""), version
        self._requests = import_module(f"kio.schema.{api.name}.v{version}.request")
        responses = import_module(f"kio.schema.{api.name}.v{version}.response")
        self._request = getattr(self._requests, f"{self.name}Request")
        self._response = getattr(responses, f"{self.name}Response")

    def part(self, name: str, **fields: object) -> Any:
        """A structure within the request."""
        return getattr(self._requests, name)(**fields)

    def encode(self, correlation_id: int, client_id: str, fields: dict[str, object]) -> bytes:
        """Fields that this version lacks are left out."""
        header = {
            "request_api_key": self._request.__api_key__,
            "request_api_version": self.version,
            "correlation_id": correlation_id,
            "client_id": client_id,
        }
        buffer = io.BytesIO()
        for kind, values in (self._request.__header_schema__, header), (self._request, fields):
            present = {name: value for name, value in values.items() if name in kind.__dataclass_fields__}
            entity_writer(kind)(buffer, kind(**present))
        return buffer.getvalue()

    def decode(self, frame: bytes) -> Any:
        """Any array in the response may be None. Raises ValueError."""
        header = self._response.__header_schema__
        with suppress(Exception):  # kio's errors have no common base.
            return entity_reader(self._response)(frame, entity_reader(header)(frame, 0)[1])[0]
        reader = LenientReader(frame)
        reader.entity(header)
        return reader.entity(self._response)


schema_of = cache(Schema)
