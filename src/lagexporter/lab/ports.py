"""Loopback ports for servers that stop and start again."""

import random
import socket

HOST = "127.0.0.1"

# Below the range from which systems give ports to outgoing connections,
# one of which could otherwise take a node's port while the node is down.
_RANGE = range(15000, 32000)
_given: set[int] = set()


def free_port() -> int:
    """A port that nothing listens on, and that this process has not handed out before."""
    for port in random.SystemRandom().sample(_RANGE, 1000):
        if port in _given:
            continue
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        _given.add(port)
        return port
    raise OSError(f"no free port on {HOST}")
