"""One AdminClient, and what it tells of its connections. Sessions share it for as long as it serves them well."""

import json
import math
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from lagexporter.model.connection import ClientError, Connection, RejectedConfigError
from lagexporter.model.reading import Offsets
from lagexporter.reader.admin.tokens import token_callback
from lagexporter.reader.anchors import Anchors

OFFSETS_TOPIC = "__consumer_offsets"
_MOST_CLIENT_ERRORS = 50
_KERBEROS_VARIABLES = {name: os.environ.get(name) for name in ("KRB5_CONFIG", "KRB5CCNAME")}
_FAILURES_ONLY_LOGGED = ("FAIL", "JWT", "OIDC")  # A broker that hangs up, and a token endpoint's status.
_ADMIN_CLIENT = {
    # Connected to every broker, the client sends "any broker" requests only to those that answered.
    "enable.sparse.connections": False,
    # Only the statistics tell that bytes arrive while an answer or a login is under way.
    "statistics.interval.ms": 500,
}


class Client:
    def __init__(self, connection: Connection, log: Callable[[str], None], servers: str | None) -> None:
        """Blocks. `servers` replaces the configured bootstrap addresses."""
        self.servers = servers
        self.proven = False
        """It has given metadata."""
        self.keep_until = math.inf
        self.names_topics = False
        """It asks for topics one by one, with `list_topics`."""
        self.listing_took = 0.0
        self.coordinators: Offsets | None = None
        """The leaders of the offsets topic when it last made group calls."""
        self.users = 1
        self.answered: dict[int | None, float] = {}
        """When each broker last answered a call. The statistics tell that only later."""
        self._connection, self._log = connection, log
        self._anchors = Anchors(connection.properties)
        _set_kerberos_variables(connection.environment)
        self._errors: deque[tuple[float, ClientError]] = deque(maxlen=_MOST_CLIENT_ERRORS)
        self._statistics = -math.inf, "{}"
        self._throttles: dict[int, float] = {}
        """By broker: for how many seconds it said, with its last answer, that it would not read."""
        listeners = {"stats_cb": self._on_statistics, "throttle_cb": self._on_throttle}
        config: dict[str, Any] = {**self.config(), **_ADMIN_CLIENT, **listeners}
        try:
            self.admin = AdminClient(config)
        except KafkaException as error:
            raise RejectedConfigError(error.args[0].str()) from None

    def config(self) -> dict[str, Any]:
        connection = self._connection
        config: dict[str, Any] = dict(self._anchors.properties)
        if connection.token is not None:
            config["oauth_cb"] = token_callback((*connection.token, "", connection.extensions))
        if self.servers is not None:
            config["bootstrap.servers"] = self.servers
        return config | {"error_cb": self._on_error, "logger": self}

    def close(self) -> None:
        """Ends the calls in flight."""
        with self.admin:
            self.drain()

    def drain(self) -> None:
        """librdkafka queues its errors, log lines and statistics until this is called."""
        self.admin.poll(0)

    def errors_since(self, moment: float) -> list[ClientError]:
        self.drain()
        return [error for when, error in list(self._errors) if when >= moment]

    def last_heard(self, broker: int | None = None) -> float:
        """When bytes last came from that broker, or from any, or when the throttle that came with them ends.

        A broker that refuses login after login does not count.
        """
        taken, brokers = self._brokers()
        quiet_for = [
            each["rxidle"] / 1e6 - self._throttles.get(each["nodeid"], 0)
            for each in brokers
            if broker in (None, each["nodeid"])
            and each["rxidle"] >= 0
            and (each["state"] == "UP" or not each["disconnects"])
        ]
        return max(taken - float(min(quiet_for, default=math.inf)), self.answered.get(broker, -math.inf))

    def is_cut_off_from(self, broker: int) -> bool:
        return any(each["nodeid"] == broker and each["state"] != "UP" for each in self._brokers()[1])

    def _brokers(self) -> tuple[float, list[Any]]:
        """The latest statistics of each connection, and when they came."""
        self.drain()
        taken, text = self._statistics
        return taken, list(json.loads(text).get("brokers", {}).values())

    def _on_statistics(self, text: str) -> None:
        self._statistics = time.monotonic(), text

    def _on_throttle(self, event: Any) -> None:
        self._throttles[event.broker_id] = event.throttle_time

    def _on_error(self, error: KafkaError) -> None:
        self._errors.append((time.monotonic(), ClientError(error.name(), error.str())))

    def log(self, _level: int, template: str, *arguments: object) -> None:
        """The one method of `logging.Logger` that librdkafka's binding calls."""
        facility, _, text = arguments
        if facility in _FAILURES_ONLY_LOGGED:
            self._errors.append((time.monotonic(), ClientError(str(facility), str(text))))
        self._log(template % arguments)


def bootstrap_id(connection: Connection, log: Callable[[str], None], timeout: float) -> str | None:
    """The id of the cluster that the bootstrap addresses lead to now, if they answer. Blocks."""
    with suppress(KafkaException, RejectedConfigError), closing(Client(connection, log, None)) as client:
        return client.admin.list_topics(OFFSETS_TOPIC, timeout=timeout).cluster_id
    return None


def _set_kerberos_variables(wanted: dict[str, str]) -> None:
    """Those that are not wanted go back to what this process started with."""
    for name, value in (_KERBEROS_VARIABLES | wanted).items():
        if value is None:
            os.environ.pop(name, None)
        elif os.environ.get(name) != value:
            os.environ[name] = value
