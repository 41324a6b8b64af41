"""Opening the exporter's port."""

import os
import socket
from collections.abc import Callable

from aiohttp import web

from lagexporter.model.connection import join_address
from lagexporter.settings import Settings, SettingsError
from lagexporter.settings.addresses import listen_address
from lagexporter.web.connections import BoundedSite
from lagexporter.web.security import server_context

_EVERY_INTERFACE = ("", "0.0.0.0", "::")  # Go takes all three for IPv4 and IPv6 together
_BACKLOG = 1024
_MOST_UNSENT = 256 * 1024
# Kept from connections: for the workers' pipes, and for the files that each poll reads.
_OWN_FILES, _FILES_PER_CLUSTER = 24, 8


async def listen(
    runner: web.AppRunner, settings: Settings, clusters: Callable[[], int] = lambda: 1
) -> list[str]:
    """Start serving, and return the URLs. `clusters` tells how many there are at the time."""
    context = server_context(runner.app)
    host, _ = listen_address(settings.web.listen_address)
    sock = open_port(settings.web.listen_address)
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):
        # Or the kernel takes megabytes for each stalled reader, and filling them delays the others.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MOST_UNSENT)
    sock.listen(_BACKLOG)
    await BoundedSite(runner, sock, context, lambda: _most_connections(clusters())).start()
    address = join_address("localhost" if host in _EVERY_INTERFACE else host, sock.getsockname()[1])
    return [f"{'https' if context else 'http'}://{address}"]


def _most_connections(clusters: int) -> int:
    files = os.sysconf("SC_OPEN_MAX")
    return max(files - _OWN_FILES - _FILES_PER_CLUSTER * clusters, files // 4)


def open_port(address: str) -> socket.socket:
    try:
        return _bind(*listen_address(address))
    except OSError as error:
        reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise SettingsError(f"--web.listen-address: cannot listen on {address}: {reason}") from None


def _bind(host: str, port: int) -> socket.socket:
    if host in _EVERY_INTERFACE:
        if socket.has_dualstack_ipv6():
            return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(("", port))
    # Like Go, take a name's IPv4 address if it has one.
    family, *_, address = min(
        socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda found: found[0]
    )
    return socket.create_server(address, family=family)
