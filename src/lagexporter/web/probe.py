"""GET /probe/offset: 200 once a group has reached a target, and 503 until then."""

import json
from weakref import WeakKeyDictionary

from aiohttp import web
from multidict import MultiMapping

from lagexporter.service.fleet import Fleet
from lagexporter.service.waits import BusyError
from lagexporter.settings import Settings
from lagexporter.settings.durations import parse_duration
from lagexporter.text import exact_duration
from lagexporter.views.documents import verdict_document
from lagexporter.views.sentences import hint_for
from lagexporter.waiting.reached import Result, Verdict
from lagexporter.waiting.targets import COUNTS, DURATIONS, SWITCHES, Target, TargetError, parse_target
from lagexporter.web.connections import CROWDED
from lagexporter.web.parameters import ParameterError, check_names, choose
from lagexporter.web.streaming import stream

_REPEATABLE = ("topic", "at")
_PARAMETERS = ("group", "cluster", *SWITCHES, *_REPEATABLE, *COUNTS, *DURATIONS)
_SWITCH = {"": True, "true": True, "1": True, "false": False, "0": False}
_HEADERS = {"Cache-Control": "no-store", "Content-Type": "application/json; charset=utf-8"}
_bodies: WeakKeyDictionary[Verdict, bytes] = WeakKeyDictionary()
"""Like waits share a verdict, and so its answer up to the last value, which is `waited_seconds`."""


async def probe(fleet: Fleet, request: web.Request) -> web.StreamResponse:
    settings = fleet.settings
    try:
        target = _target(request.query, settings)
        if request.get(CROWDED):
            raise BusyError("as many requests are open as the limit on open files allows (ulimit -n)")
        cluster = request.query.get("cluster", settings.source_of(target.group))
        ticket = choose(fleet.pollers, cluster).waits.submit(target)
        verdict = await ticket.result_async()  # A hang-up cancels this, and so the wait.
    except (TargetError, ParameterError) as error:
        return web.json_response({"error": str(error)}, status=400)
    except BusyError as error:
        return web.json_response({"error": str(error)}, status=429, headers={"Retry-After": "1"})
    if verdict not in _bodies:
        document = verdict_document(target, verdict, 0, hint_for(target, verdict, tails=settings.lag.tails))
        _bodies[verdict] = json.dumps(document).encode().removesuffix(b"0}")
    body = _bodies[verdict], b"%.3f}" % ticket.waited
    response = web.StreamResponse(status=200 if verdict.result is Result.REACHED else 503, headers=_HEADERS)
    response.content_length = sum(map(len, body))
    return await stream(request, response, body)


def _target(query: MultiMapping[str], settings: Settings) -> Target:
    limits = settings.probe
    check_names(query, _PARAMETERS, _REPEATABLE)
    if "group" not in query:
        raise TargetError("group is required")
    topics, at = query.getall("topic", []), query.getall("at", [])
    if len(topics) + len(at) > limits.max_targets:
        raise TargetError(
            f"topic and at may be given {limits.max_targets} times in all (--probe.max-targets)"
        )
    switches = {name: _switch(name, query.get(name, "false")) for name in SWITCHES}
    target = parse_target({**query, "topic": topics, "at": at, **switches}, parse_duration)
    for name, seconds in ("timeout", target.timeout), ("hold", target.hold):
        if seconds > limits.max_timeout:
            raise TargetError(
                f"{name} must be at most {exact_duration(limits.max_timeout)} (--probe.max-timeout)"
            )
    return target


def _switch(name: str, text: str) -> bool:
    if text.lower() not in _SWITCH:
        raise TargetError(f"{name} must be true or false")
    return _SWITCH[text.lower()]
