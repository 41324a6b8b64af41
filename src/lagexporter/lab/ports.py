"""Loopback ports for servers that stop and start again."""

import random
import socket
from contextlib import suppress

HOST = "127.0.0.1"

# Below the range from which systems give ports to outgoing connections,
# one of which could otherwise take a node's port while the node is down.
_RANGE = range(15000, 32000)


def free_port() -> int:
    """A port that nothing listens on, and that no running process has had from this function.

    It is claimed by holding the UDP port of the same number until this process ends.
    That leaves it free for its server, and keeps labs in other processes from choosing it.
    """
    for port in random.SystemRandom().sample(_RANGE, 1000):
        with socket.socket(type=socket.SOCK_DGRAM) as claim, socket.socket() as probe, suppress(OSError):
            claim.bind((HOST, port))
            probe.bind((HOST, port))
            claim.detach()  # stays open, with no object left to warn of that
            return port
    raise OSError(f"no free port on {HOST}")
