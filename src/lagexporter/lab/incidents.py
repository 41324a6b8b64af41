"""The demo's groups that are behind for a cause which their status does not tell."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from lagexporter.lab import clients
from lagexporter.lab.workload import Feed, PacedMember, running, wait_until_shared


@dataclass(frozen=True, slots=True)
class Incident:
    group: str
    story: str
    topic: str
    input_rates: tuple[float, ...]
    """Records a second, by partition."""
    member_rates: tuple[float, ...]
    """The most that each member takes."""
    poison: tuple[int, int] | None = None


INCIDENTS = (
    Incident("analytics", "has a hot partition", "clicks", (6, 6, 70, 6), (30, 30, 30, 30)),
    Incident("shipping", "cannot get past a poison record", "parcels", (4, 4, 4), (50,), poison=(1, 7)),
    Incident("mailer", "has one slow member of three", "emails", (10, 10, 10), (50, 50, 3)),
)


@contextlib.contextmanager
def live_incidents(bootstrap: str) -> Iterator[None]:
    """On entry, every member has its partitions."""
    groups = {incident: _prepared(bootstrap, incident) for incident in INCIDENTS}
    with running(member for members in groups.values() for member in members):
        for incident, members in groups.items():
            wait_until_shared(members, len(incident.input_rates))
        with running([Feed(bootstrap, {incident.topic: incident.input_rates for incident in INCIDENTS})]):
            yield


def _prepared(bootstrap: str, incident: Incident) -> list[PacedMember]:
    group, topic, partitions = incident.group, incident.topic, len(incident.input_rates)
    clients.create_topic(bootstrap, topic, partitions)
    clients.commit(bootstrap, group, topic, dict.fromkeys(range(partitions), 0))
    return [
        PacedMember(
            bootstrap, group, topic, rate, poison=incident.poison, config={"client.id": f"{group}-{n}"}
        )
        for n, rate in enumerate(incident.member_rates, 1)
    ]
