"""Client quotas, for which the Python client has no call."""

import io
import socket

from kio.schema.alter_client_quotas.v0 import request as quotas
from kio.schema.request_header.v1 import RequestHeader
from kio.serial import entity_writer

from lagexporter.model.connection import split_address


def set_quota(lab, client_id, key, value):
    entry = quotas.EntryData(
        entity=(quotas.EntityData(entity_type="client-id", entity_name=client_id),),
        ops=(quotas.OpData(key=key, value=value, remove=False),),
    )
    frame = io.BytesIO()
    for part in (
        RequestHeader(request_api_key=49, request_api_version=0, correlation_id=1, client_id=None),
        quotas.AlterClientQuotasRequest(entries=(entry,), validate_only=False),
    ):
        entity_writer(type(part))(frame, part)
    with socket.create_connection(split_address(lab.bootstrap), timeout=60) as connection:
        connection.sendall(frame.tell().to_bytes(4) + frame.getvalue())
        assert connection.recv(1)
