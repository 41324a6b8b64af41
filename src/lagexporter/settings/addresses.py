"""Addresses, as Kafka's tools and Go programs write it."""

import re

from lagexporter.settings.errors import quoted

WEB_URL = re.compile(r"https?://[^\s/@]+(/\S*)?", re.I)
_ADDRESS = re.compile(
    r"(?:\[(?P<v6>[0-9A-Fa-f:.]+(?:%[\w.-]+)?)\]|(?P<host>[\w.-]*))(?::(?P<port>[0-9]{1,5}))?", re.A
)
_LISTENER_NAME = re.compile(r"^(\w+)://", re.A)
_KAFKA_PORT = 9092


def listen_address(text: str) -> tuple[str, int]:
    """An empty host means every interface, and port 0 any free port."""
    host, port = _split(text)
    if port is None:
        raise ValueError(f"{quoted(text)} has no port; write it as :9308 or HOST:9308")
    return host, port


def broker_address(text: str) -> tuple[str, int]:
    """Like Kafka's own tools, this drops a leading `PLAINTEXT://` or `SASL_SSL://`."""
    host, port = _split(_LISTENER_NAME.sub("", text))
    if port == 0:
        raise ValueError(f"{quoted(text)} has port 0")
    return host or "localhost", port or _KAFKA_PORT


def named_protocol(text: str) -> str:
    """The security protocol that an address such as `SASL_SSL://host:9093` names, or nothing."""
    found = _LISTENER_NAME.match(text)
    return found[1].upper() if found and found[1].upper() in {"SSL", "SASL_SSL", "SASL_PLAINTEXT"} else ""


def _split(text: str) -> tuple[str, int | None]:
    if "@" in text:
        raise ValueError("an address cannot hold credentials; write it as HOST:PORT")
    found = _ADDRESS.fullmatch(text)
    if not found or len(text) > 260:
        raise ValueError(f"{quoted(text)} is not HOST:PORT (an IPv6 host goes in brackets)")
    port = int(found["port"]) if found["port"] else None
    if port is not None and port > 65535:
        raise ValueError(f"{quoted(text)} has a port above 65535")
    host = found["v6"] or found["host"]
    try:
        host.encode("idna")
    except UnicodeError:
        raise ValueError(f"{quoted(host)} is not a host name") from None
    return host, port
