"""Loopback ports for servers that stop and start again."""

import random
import socket

HOST = "127.0.0.1"

# Below the range from which systems give ports to outgoing connections,
# one of which could otherwise take a node's port while the node is down.
_RANGE = range(15000, 32000)

# A TCP port is claimed by holding the UDP port of the same number until this process ends.
# That leaves it free for its server, and keeps labs in other processes from choosing it.
_claims: list[socket.socket] = []


def free_port() -> int:
    """A port that nothing listens on, and that no running process has had from this function."""
    for port in random.SystemRandom().sample(_RANGE, 1000):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind((HOST, port))
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise OSError(f"no free port on {HOST}")
