"""The query parameters of the JSON routes. A mistyped one is refused: ignoring it would answer another question."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Annotated

from multidict import MultiMapping
from pydantic import BaseModel, Field, ValidationError

from lagexporter.lag.snapshot import Status
from lagexporter.service.poller import Poller
from lagexporter.settings.durations import parse_duration
from lagexporter.views.ranking import ORDERS, Search

_COUNT = Field(None, pattern="^[0-9]{1,9}$", description="a whole number from 0 to 999999999")
_REPEATABLE = ("status", "label")


class ParameterError(ValueError):
    """The message is one sentence for the client."""


class Parameters(BaseModel, defer_build=True):
    """Each description ends the sentence "NAME must be ..."."""

    cluster: str | None = None
    search: str = Field("", max_length=300, description="at most 300 characters")
    sort: str = Field("status", pattern=f"^({'|'.join(ORDERS)})$", description=f"one of: {', '.join(ORDERS)}")
    status: list[Status] = Field(description=f"one of: {', '.join(Status)}")
    label: list[Annotated[str, Field(pattern="^[^=]+=")]] = Field(
        max_length=100, description="NAME=VALUE, at most 100 times"
    )
    topic: str | None = Field(None, min_length=1, description="a topic's name")
    group: str | None = Field(None, min_length=1, description="a group's name")
    since: str = "0"
    late: bool | None = Field(None, description="true or false")
    unused: bool | None = Field(None, description="true or false")
    offset: str | None = _COUNT
    limit: str | None = _COUNT

    @property
    def wanted(self) -> Search:
        labels: dict[str, set[str]] = {}
        for name, _, value in (label.partition("=") for label in self.label):
            labels.setdefault(name, set()).add(value)
        return Search(self.search, labels, set(self.status), self.sort, self.topic, self.late, self.unused)

    def earliest(self, now: float) -> float:
        if re.fullmatch(r"[0-9]{1,11}(\.[0-9]{1,9})?", self.since):
            return float(self.since)
        with suppress(ValueError):
            if self.since[-1:].isalpha():
                return now - parse_duration(self.since)
        raise ParameterError("since must be a duration such as 12h, or seconds since the epoch")

    @property
    def page(self) -> slice:
        first = int(self.offset or 0)
        return slice(first, first + int(self.limit) if self.limit else None)


class GroupParameters(Parameters):
    sort: str = Field("partition", pattern="^(partition|attention)$", description="partition or attention")


def check_names(query: MultiMapping[str], allowed: Collection[str], repeatable: Collection[str]) -> None:
    for name in query:
        if name not in allowed:
            known = ", ".join(allowed) or "none"
            raise ParameterError(f"there is no parameter {name[:80]!r}; there are {known}")
        if name not in repeatable and len(query.getall(name)) > 1:
            raise ParameterError(f"{name} may be given only once")


def parse(
    query: MultiMapping[str], allowed: Collection[str], model: type[Parameters] = Parameters
) -> Parameters:
    check_names(query, allowed, _REPEATABLE)
    lists = {name: query.getall(name, []) for name in _REPEATABLE}
    try:
        return model.model_validate({**query, **lists})
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise ParameterError(f"{name} must be {model.model_fields[name].description}") from None


def choose(pollers: Sequence[Poller], name: str | None) -> Poller:
    """The one that the parameter `cluster` means."""
    fitting = [poller for poller in pollers if name in (None, poller.cluster.name)]
    if len(fitting) == 1:
        return fitting[0]
    if names := ", ".join(poller.cluster.name for poller in pollers if poller.cluster.name):
        raise ParameterError(f"cluster must be one of: {names}")
    raise ParameterError("cluster must be left out: the only one has no name")
