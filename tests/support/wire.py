"""The few Kafka requests that the Python client cannot or will not send."""

import socket
import struct
import uuid

from kio.schema.describe_share_group_offsets.v1.response import DescribeShareGroupOffsetsResponse
from kio.serial import entity_reader

from tests.support.waiting import until

_OFFSET_COMMIT, _DELETE_GROUPS, _ELECT_LEADERS, _STREAMS_GROUP_HEARTBEAT = 8, 42, 43, 88
_ALTER_PARTITION_REASSIGNMENTS, _DESCRIBE_SHARE_GROUP_OFFSETS = 45, 90
_GONE = struct.pack(">h", 0), struct.pack(">h", 69)  # no error, or GROUP_ID_NOT_FOUND
_NULL = _NO_TAGS = b"\0"


def commit(node, group, topic, offset, *, member="", epoch=-1):
    """Commit on partition 0, under any group id. The node must be the group's coordinator."""
    partition = struct.pack(">iqi", 0, offset, -1) + _text("") + _NO_TAGS
    body = _text(group) + struct.pack(">i", epoch) + _text(member) + _NULL
    body += _array(_text(topic) + _array(partition) + _NO_TAGS)
    until(lambda: _ask(node, _OFFSET_COMMIT, 9, body)[-5:-3] == b"\0\0")  # the partition's error code


def delete_group(lab, group):
    """A group that is not found counts, as an earlier try may have done it and lost the answer."""
    body = _array(_text(group))
    until(lambda: any(_ask(node, _DELETE_GROUPS, 2, body)[-4:-2] in _GONE for node in lab.nodes))


def elect_preferred_leaders(node):
    """Ask for it, on every partition."""
    _ask(node, _ELECT_LEADERS, 2, b"\0" + _NULL + struct.pack(">i", 30_000))


def reassign(node, topic, partition, replicas):
    """Ask for it."""
    target = struct.pack(">i", partition) + _array(*(struct.pack(">i", each) for each in replicas)) + _NO_TAGS
    body = struct.pack(">i", 30_000) + _array(_text(topic) + _array(target) + _NO_TAGS)
    _ask(node, _ALTER_PARTITION_REASSIGNMENTS, 0, body)


def share_lags(node, group):
    """One for each partition, negative if unknown. None at all unless the node is the group's coordinator."""
    answer = _ask(node, _DESCRIBE_SHARE_GROUP_OFFSETS, 1, _array(_text(group) + _NULL + _NO_TAGS))
    (found,) = entity_reader(DescribeShareGroupOffsetsResponse)(answer, 0)[0].groups
    return [-1 if each.error_code else each.lag for topic in found.topics for each in topic.partitions]


def join_streams_group(node, group, topic):
    """Join as a Streams application (KIP-1071) that reads one topic. Returns its member id and epoch."""
    member = str(uuid.uuid4())
    subtopology = _text("0") + _array(_text(topic)) + _array() * 5 + _NO_TAGS
    topology = b"\1" + struct.pack(">i", 0) + _array(subtopology) + _NO_TAGS
    body = _text(group) + _text(member) + struct.pack(">ii", 0, 0) + _NULL * 2 + struct.pack(">i", 300_000)
    body += topology + _array() * 3  # and no active, standby or warm-up tasks
    body += _text(str(uuid.uuid4())) + b"\xff" + _array() + _NULL * 2 + b"\0"  # no endpoint, tags or shutdown

    def joined():
        answer = _ask(node, _STREAMS_GROUP_HEARTBEAT, 0, body)
        assert answer[4:6] == b"\0\0", answer
        return answer

    (epoch,) = struct.unpack_from(">i", until(joined).partition(member.encode())[2])
    return member, epoch


def _ask(node, api, version, body):
    """The body of the answer to a request of a flexible version. A lost connection is "not yet" to `until`."""
    request = struct.pack(">hhih", api, version, 1, -1) + _NO_TAGS + body + _NO_TAGS
    host, port = node.address.split(":")
    try:
        with socket.create_connection((host, int(port)), timeout=60) as link, link.makefile("rb") as stream:
            link.sendall(struct.pack(">i", len(request)) + request)
            (size,) = struct.unpack(">i", stream.read(4))
            return stream.read(size)[5:]
    except (OSError, struct.error) as error:
        raise AssertionError(f"no answer from {node.address}: {error}") from None


def _text(text):
    """Bytes are sent as they are, so they need not be UTF-8."""
    data = text if isinstance(text, bytes) else text.encode()
    return _length(len(data)) + data


def _array(*items):
    return _length(len(items)) + b"".join(items)


def _length(count):
    assert count < 127, "only one-byte lengths are written"
    return bytes([count + 1])
