"""GET /api/v1/...: the last poll as JSON."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from http import HTTPStatus
from importlib import import_module
from typing import TypeVar

from aiohttp import hdrs, web

from lagexporter import __version__
from lagexporter.service.fleet import Fleet
from lagexporter.service.poller import Poller
from lagexporter.views.answers import Answer, Answers, Part
from lagexporter.views.documents import Document, poll_document
from lagexporter.views.journal import Wanted, changes_answer
from lagexporter.web.parameters import GroupParameters, ParameterError, choose, parse
from lagexporter.web.streaming import stream

_Result = TypeVar("_Result")
_PAGED = ("cluster", "limit", "offset")
_HEADERS = {
    hdrs.CONTENT_TYPE: "application/json",
    hdrs.CACHE_CONTROL: "no-store",
    "X-Content-Type-Options": "nosniff",
}


class Api:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._shard = fleet.settings.shard.own
        self._started = round(time.time(), 3)
        self._answers = Answers(self._shard)
        # One thread: however many ask, they compete with scrapes and polls as one.
        self._thread = ThreadPoolExecutor(1, "lagexporter-api")

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/v1/status", partial(_respond, self._status)),
            web.get("/api/v1/groups", partial(_respond, self._groups)),
            web.get(r"/api/v1/groups/{name:[\s\S]+}", partial(_respond, self._group)),
            # Browsers and proxies rewrite paths, so some names, such as "..", arrive only in a query.
            web.get("/api/v1/group", partial(_respond, self._group)),
            web.get("/api/v1/changes", partial(_respond, self._changes)),
            web.get("/api/v1/state", partial(_respond, self._state)),
        ]

    async def _status(self, request: web.Request) -> Answer:
        parse(request.query, ())
        settings = self._fleet.settings
        fields = {
            "version": __version__,
            "now": round(time.time(), 3),
            "started": self._started,
            "metrics_path": settings.web.telemetry_path,
            "poll_interval_seconds": settings.poll.interval,
            "status_window_seconds": settings.status.window,
            "reload_failed": not self._fleet.last_reload_successful,
            "bad_policy_files": [file for file, fault in settings.policy_files.items() if fault],
            "shard": asdict(self._shard),
            "clusters": [_cluster_document(each) for each in self._fleet.pollers],
        }
        return Answer(HTTPStatus.OK, fields)

    async def _groups(self, request: web.Request) -> Answer:
        asked = parse(
            request.query, (*_PAGED, "search", "status", "label", "topic", "late", "unused", "sort")
        )
        poller = choose(self._fleet.pollers, asked.cluster)
        return await self._off_loop(lambda: self._answers.groups(poller.current(), asked.wanted, asked.page))

    async def _group(self, request: web.Request) -> Answer:
        allowed = (*_PAGED, "topic", "sort")
        asked = parse(request.query, allowed if request.match_info else (*allowed, "name"), GroupParameters)
        name = request.match_info.get("name") or request.query.get("name")
        if not name:
            raise ParameterError("name is required")
        poller = choose(self._fleet.pollers, asked.cluster or self._fleet.settings.source_of(name))
        part = Part(asked.page, asked.sort == "attention")
        return await self._off_loop(
            lambda: self._answers.group(poller.current(), poller.cluster.selection(), name, asked.topic, part)
        )

    async def _changes(self, request: web.Request) -> Answer:
        asked = parse(request.query, (*_PAGED, "group", "topic", "label", "since"))
        wanted = Wanted(asked.group, asked.topic, asked.wanted.labels, asked.earliest(time.time()))
        cluster = asked.cluster or self._fleet.settings.source_of(asked.group or "")
        published = choose(self._fleet.pollers, cluster).current()
        poll = self._answers.poll(published)
        return await self._off_loop(lambda: changes_answer(poll, published, wanted, asked.page))

    async def _state(self, request: web.Request) -> AsyncIterator[bytes]:
        parse(request.query, ())
        return self._state_in_pieces()

    async def _state_in_pieces(self) -> AsyncIterator[bytes]:
        writing = await self._off_loop(lambda: import_module("lagexporter.state.writing"))
        pieces = writing.state_of(self._fleet)
        while piece := await self._off_loop(lambda: next(pieces, b"")):
            yield piece

    async def _off_loop(self, work: Callable[[], _Result]) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def _cluster_document(poller: Poller) -> Document:
    published = poller.current()
    last_success = published.last_success and round(published.last_success, 3)
    return poll_document(poller.cluster.name, published.snapshot) | {"last_success": last_success}


async def _respond(
    route: Callable[[web.Request], Awaitable[Answer | AsyncIterator[bytes]]], request: web.Request
) -> web.StreamResponse:
    try:
        answer = await route(request)
    except ParameterError as error:
        answer = Answer(HTTPStatus.BAD_REQUEST, {"error": str(error)})
    status, slices = (
        (answer.status, answer.slices()) if isinstance(answer, Answer) else (HTTPStatus.OK, answer)
    )
    return await stream(request, web.StreamResponse(status=status, headers=_HEADERS), slices)
