"""Samples as OTLP requests of bounded size, in OpenTelemetry's own message classes.

Its SDK would build them too, but its data points have no flags, and so cannot say that a series has ended.
"""

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.metrics.v1 import metrics_pb2

from lagexporter import __version__
from lagexporter.otlp.samples import Family, Sample

MOST_POINTS = 2000
MOST_LABEL_BYTES = 512 * 1024  # A group's name can be 32 kB long.

_STARTED = time.time_ns()
_ENDED = metrics_pb2.DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK
_LABEL = re.compile(rb'\w+="[^"\\]*(?:\\.[^"\\]*)*"')
_ESCAPE = re.compile(r"\\(.)")


def requests(samples: Iterable[Sample], resource: Mapping[str, str], time_ns: int) -> Iterator[bytes]:
    """Each is made only when it is asked for."""
    batch = _Batch(resource, time_ns)
    for sample in samples:
        batch.add(*sample)
        if batch.count >= MOST_POINTS or batch.label_bytes >= MOST_LABEL_BYTES:
            yield batch.request.SerializeToString()
            batch = _Batch(resource, time_ns)
    if batch.count:
        yield batch.request.SerializeToString()


def rejected_points(answer: bytes, content_type: str) -> int | None:
    """A collector may answer 200 and still leave some out. None if the answer is not a collector's."""
    if answer and content_type.startswith("text/"):  # Some text happens to be valid protobuf.
        return None
    reply = ExportMetricsServiceResponse()
    try:
        if answer and content_type == "application/json":  # Not what was asked in, but its meaning is clear.
            json_format.Parse(answer, reply)
        else:
            reply.ParseFromString(answer)
    except (DecodeError, json_format.ParseError, UnicodeDecodeError):
        return None
    return int(reply.partial_success.rejected_data_points)


class _Batch:
    def __init__(self, resource: Mapping[str, str], time_ns: int) -> None:
        self.request = ExportMetricsServiceRequest()
        self.count = self.label_bytes = 0
        sender = self.request.resource_metrics.add()
        sender.resource.attributes.extend(_attribute(*pair) for pair in resource.items())
        self._scope = sender.scope_metrics.add()
        self._scope.scope.name, self._scope.scope.version = "lagexporter", __version__
        self._time = time_ns
        self._points: dict[bytes, Any] = {}

    def add(self, family: Family, series: bytes, value: float | None) -> None:
        name, _, labels = series.partition(b"{")
        if name not in self._points:
            self._points[name] = self._new_metric(name.decode(), family)
        point = self._points[name].add()
        point.MergeFromString(b"".join(map(_point_with, _LABEL.findall(labels))))
        point.time_unix_nano = self._time
        point.as_double = value or 0.0
        if value is None:  # Receivers then ignore the value, but some refuse a point that has none.
            point.flags = _ENDED
        if family.is_counter:
            point.start_time_unix_nano = _STARTED
        self.count += 1
        self.label_bytes += len(labels)

    def _new_metric(self, name: str, family: Family) -> Any:
        """Its list of points. It gets no unit, which Prometheus would add to the name."""
        metric = self._scope.metrics.add(name=name, description=family.description)
        if not family.is_counter:
            return metric.gauge.data_points
        metric.sum.is_monotonic = True
        metric.sum.aggregation_temporality = metrics_pb2.AGGREGATION_TEMPORALITY_CUMULATIVE
        return metric.sum.data_points


@lru_cache(maxsize=8192)
def _point_with(label: bytes) -> bytes:
    """A point with only this label. Joined messages merge, which is far quicker than adding each label anew."""
    name, _, quoted = label.decode().partition("=")
    value = _ESCAPE.sub(lambda found: "\n" if found[1] == "n" else found[1], quoted[1:-1])
    point: bytes = metrics_pb2.NumberDataPoint(attributes=[_attribute(name, value)]).SerializeToString()
    return point


def _attribute(name: str, value: str) -> KeyValue:
    return KeyValue(key=name, value=AnyValue(string_value=value))
