"""Kafka's messages, by kio, in whichever version a broker speaks."""

import dataclasses
import io
from functools import cache
from importlib import import_module
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple

from kio.schema.errors import ErrorCode
from kio.serial import entity_reader, entity_writer

from lagexporter.reader.trouble import reason_named


class Api(NamedTuple):
    name: str
    key: int
    versions: range
    """Those that this package can use."""


LIST_GROUPS = Api("list_groups", 16, range(6))
FIND_COORDINATOR = Api("find_coordinator", 10, range(5))
OFFSET_FETCH = Api("offset_fetch", 9, range(2, 10))  # Before 2 topics must be named; 10 has ids for names.
DESCRIBE_GROUPS = Api("describe_groups", 15, range(7))
CONSUMER_GROUP_DESCRIBE = Api("consumer_group_describe", 69, range(1))
SHARE_GROUP_DESCRIBE = Api("share_group_describe", 77, range(1, 2))
STREAMS_GROUP_DESCRIBE = Api("streams_group_describe", 89, range(1))
DESCRIBE_SHARE_GROUP_OFFSETS = Api("describe_share_group_offsets", 90, range(2))


def reason_of(code: int) -> str:
    """A short name for an error code, fit to be a label value."""
    try:
        return reason_named(ErrorCode(code).name)
    except ValueError:
        return f"error_{code}"


class Schema:
    """One version of one API."""

    def __init__(self, api: Api, version: int) -> None:
        self.version = version
        self._requests = import_module(f"kio.schema.{api.name}.v{version}.request")
        responses = import_module(f"kio.schema.{api.name}.v{version}.response")
        _read_errors_as_numbers(responses)
        stem = api.name.title().replace("_", "")
        self._request = getattr(self._requests, f"{stem}Request")
        self._response = getattr(responses, f"{stem}Response")

    def part(self, name: str, **fields: object) -> Any:
        """A structure within the request."""
        return getattr(self._requests, name)(**fields)

    def encode_request(self, **fields: object) -> bytes:
        """Fields that this version lacks are left out."""
        return _encode(self._request, fields)

    def encode_header(self, correlation_id: int, client_id: str) -> bytes:
        fields = {
            "request_api_key": self._request.__api_key__,
            "request_api_version": self.version,
            "correlation_id": correlation_id,
            "client_id": client_id,
        }
        return _encode(self._request.__header_schema__, fields)

    def decode_header(self, frame: bytes) -> tuple[Any, int]:
        """With its length."""
        return entity_reader(self._response.__header_schema__)(frame, 0)

    def decode_response(self, frame: bytes) -> Any:
        return entity_reader(self._response)(frame, self.decode_header(frame)[1])[0]


schema_of = cache(Schema)


def _encode(kind: Any, fields: dict[str, Any]) -> bytes:
    present = {name: value for name, value in fields.items() if name in kind.__dataclass_fields__}
    buffer = io.BytesIO()
    entity_writer(kind)(buffer, kind(**present))
    return buffer.getvalue()


def _read_errors_as_numbers(module: ModuleType) -> None:
    """kio refuses a whole response for one error code that is newer than it is."""
    for kind in filter(dataclasses.is_dataclass, vars(module).values()):
        for field in dataclasses.fields(kind):
            if field.metadata.get("kafka_type") == "error_code":
                field.metadata = MappingProxyType({**field.metadata, "kafka_type": "int16"})
