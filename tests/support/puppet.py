"""A member of a classic group that does only what it is told, however wrong that is."""

import io
import socket
import struct
from datetime import timedelta

from kio.schema.join_group.v2.request import JoinGroupRequest, JoinGroupRequestProtocol
from kio.schema.join_group.v2.response import JoinGroupResponse
from kio.schema.leave_group.v1.request import LeaveGroupRequest
from kio.schema.leave_group.v1.response import LeaveGroupResponse
from kio.schema.sync_group.v1.request import SyncGroupRequest, SyncGroupRequestAssignment
from kio.schema.sync_group.v1.response import SyncGroupResponse
from kio.serial import entity_reader, entity_writer

from tests.support.waiting import until

_LIFE = timedelta(minutes=5)


def assignment(topic, *partitions):
    """A ConsumerProtocolAssignment. The topic is bytes, so that it need not be UTF-8."""
    layout = f">hih{len(topic)}si{len(partitions)}ii"
    return struct.pack(layout, 0, 1, len(topic), topic, len(partitions), *partitions, -1)


class Puppet:
    """The only member of a group on a lab of one node. It sends no heartbeat, and lasts five minutes."""

    def __init__(self, lab, group, topic, client_id=b"puppet"):
        self._address, self._group, self._client_id = lab.bootstrap, group, client_id
        self._subscription = struct.pack(f">hih{len(topic)}si", 0, 1, len(topic), topic.encode(), -1)
        self._member, self._generation = "", -1

    def own(self, encoded_assignment):
        """Go through a whole rebalance, which leaves the group Stable."""
        self.join()
        mine = SyncGroupRequestAssignment(member_id=self._member, assignment=encoded_assignment)
        request = SyncGroupRequest(
            group_id=self._group, generation_id=self._generation, member_id=self._member, assignments=(mine,)
        )
        self._ask(request, SyncGroupResponse)
        return self

    def join(self):
        """Go through half a rebalance, which leaves the group in CompletingRebalance."""
        request = JoinGroupRequest(
            group_id=self._group,
            session_timeout=_LIFE,
            rebalance_timeout=_LIFE,
            member_id=self._member,
            protocol_type="consumer",
            protocols=(JoinGroupRequestProtocol(name="range", metadata=self._subscription),),
        )
        joined = until(lambda: self._ask(request, JoinGroupResponse))
        self._member, self._generation = joined.member_id, joined.generation_id

    def leave(self):
        self._ask(LeaveGroupRequest(group_id=self._group, member_id=self._member), LeaveGroupResponse)

    def _ask(self, request, response_type):
        message = io.BytesIO()
        message.write(struct.pack(">hhih", request.__api_key__, request.__version__, 1, len(self._client_id)))
        message.write(self._client_id)
        entity_writer(type(request))(message, request)
        host, port = self._address.split(":")
        with socket.create_connection((host, int(port)), timeout=60) as connection:
            connection.sendall(struct.pack(">i", message.tell()) + message.getvalue())
            with connection.makefile("rb") as stream:
                frame = stream.read(int.from_bytes(stream.read(4)))
        response, _ = entity_reader(response_type)(frame, 4)
        assert not response.error_code, response
        return response
