"""The query parameters of the JSON routes. A mistyped one is refused: ignoring it would answer another question."""

import re
from collections.abc import Collection
from typing import NamedTuple

from multidict import MultiMapping

from lagexporter.lag.snapshot import Status
from lagexporter.views.ranking import ORDERS

_LONGEST_SEARCH = 300


class ParameterError(ValueError):
    """The message is one sentence for the client."""


class Parameters(NamedTuple):
    cluster: str | None
    search: str
    statuses: list[Status]
    sort: str
    page: slice


def check_names(query: MultiMapping[str], allowed: Collection[str], repeatable: Collection[str]) -> None:
    for name in query:
        if name not in allowed:
            known = ", ".join(allowed) or "none"
            raise ParameterError(f"there is no parameter {name[:80]!r}; there are {known}")
        if name not in repeatable and len(query.getall(name)) > 1:
            raise ParameterError(f"{name} may be given only once")


def parse(query: MultiMapping[str], allowed: Collection[str]) -> Parameters:
    check_names(query, allowed, repeatable=["status"])
    search, sort = query.get("search", ""), query.get("sort", "status")
    if len(search) > _LONGEST_SEARCH:
        raise ParameterError(f"search must be at most {_LONGEST_SEARCH} characters")
    if sort not in ORDERS:
        raise ParameterError(f"sort must be one of: {', '.join(ORDERS)}")
    try:
        statuses = [Status(status) for status in query.getall("status", [])]
    except ValueError:
        raise ParameterError(f"status must be one of: {', '.join(Status)}") from None
    offset, limit = _count(query, "offset") or 0, _count(query, "limit")
    page = slice(offset, None if limit is None else offset + limit)
    return Parameters(query.get("cluster"), search, statuses, sort, page)


def _count(query: MultiMapping[str], name: str) -> int | None:
    if name not in query:
        return None
    if not re.fullmatch(r"[0-9]{1,9}", query[name]):
        raise ParameterError(f"{name} must be a whole number from 0 to 999999999")
    return int(query[name])
