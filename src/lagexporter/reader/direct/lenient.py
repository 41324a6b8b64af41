"""Reads what kio refuses and librdkafka takes: new tags and error codes, nulls, text that is not UTF-8."""

import dataclasses
from datetime import timedelta
from functools import cache
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin
from uuid import UUID

_WIDTHS = {"bool": 1, "int8": 1, "int16": 2, "error_code": 2, "uint16": 2, "int32": 4, "int64": 8}


class _Field(NamedTuple):
    name: str
    kind: Any
    """Kafka's name for a plain type, or kio's class for a structure."""
    is_array: bool
    is_nullable: bool


@cache
def _fields_of(entity: Any) -> list[_Field]:
    """All but the tagged ones, of which none is used."""
    fields = []
    for field in dataclasses.fields(entity):
        kinds = get_args(field.type) if get_origin(field.type) in (Union, UnionType) else (field.type,)
        is_array = get_origin(kinds[0]) is tuple
        kind = field.metadata.get("kafka_type") or (get_args(kinds[0]) if is_array else kinds)[0]
        if "tag" not in field.metadata:
            fields.append(_Field(field.name, kind, is_array, NoneType in kinds))
    return fields


class LenientReader:
    """It goes by kio's schemas. A null reads as empty. Raises ValueError if the frame ends too soon."""

    def __init__(self, frame: bytes) -> None:
        self._frame, self._at = frame, 0

    def entity(self, entity: Any) -> Any:
        compact, values = entity.__flexible__, dict[str, Any]()
        for field in _fields_of(entity):
            if field.is_array:
                count = self._length(compact, 4)
                values[field.name] = tuple(self._value(field, compact) for _ in range(count))
            else:
                is_null = field.is_nullable and not isinstance(field.kind, str) and self._number(1) < 0
                values[field.name] = None if is_null else self._value(field, compact)
        for _ in range(self._varint() if compact else 0):
            self._varint()  # the tag
            self._take(self._varint())
        return entity(**values)

    def _value(self, field: _Field, compact: bool) -> Any:
        match field.kind:
            case "string":
                # As Apache Kafka mends text. But a mended id would name some other group, or none.
                errors = "surrogateescape" if field.name == "group_id" else "replace"
                return self._take(self._length(compact, 2)).decode(errors=errors)
            case "bytes":
                return self._take(self._length(compact, 4))
            case "uuid":
                return UUID(bytes=data) if any(data := self._take(16)) else None
            case "timedelta_i32":
                return timedelta(milliseconds=self._number(4))
            case str():
                return self._number(_WIDTHS[field.kind])
        return self.entity(field.kind)

    def _length(self, compact: bool, width: int) -> int:
        return max(self._varint() - 1 if compact else self._number(width), 0)

    def _number(self, width: int) -> int:
        return int.from_bytes(self._take(width), signed=True)

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 35, 7):
            byte = self._take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number is too long")

    def _take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._frame):
            raise ValueError("the frame ends too soon")
        return self._frame[start : self._at]
