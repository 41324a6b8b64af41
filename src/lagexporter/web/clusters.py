"""Which cluster a request means."""

from collections.abc import Sequence

from lagexporter.service.poller import Poller


class ClusterChoiceError(ValueError):
    """The message is one sentence for the client."""


def choose(pollers: Sequence[Poller], name: str | None) -> Poller:
    fitting = [poller for poller in pollers if name in (None, poller.cluster.name)]
    if len(fitting) == 1:
        return fitting[0]
    if names := ", ".join(poller.cluster.name for poller in pollers if poller.cluster.name):
        raise ClusterChoiceError(f"cluster must be one of: {names}")
    raise ClusterChoiceError("cluster must be left out: the only one has no name")
