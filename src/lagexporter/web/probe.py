"""GET /probe/offset: 200 once a group has reached a target, and 503 until then."""

from aiohttp import web
from multidict import MultiMapping

from lagexporter.service.fleet import Fleet
from lagexporter.service.waits import BusyError
from lagexporter.settings import Settings
from lagexporter.settings.durations import format_duration, parse_duration
from lagexporter.views.documents import verdict_document
from lagexporter.views.sentences import hint_for
from lagexporter.waiting.reached import Result
from lagexporter.waiting.targets import COUNTS, DURATIONS, SWITCHES, Target, TargetError, parse_target
from lagexporter.web.clusters import ClusterChoiceError, choose
from lagexporter.web.connections import CROWDED
from lagexporter.web.parameters import ParameterError, check_names

_REPEATABLE = ("topic", "at")
_PARAMETERS = ("group", "cluster", *SWITCHES, *_REPEATABLE, *COUNTS, *DURATIONS)
_SWITCH = {"": True, "true": True, "1": True, "false": False, "0": False}
_NO_STORE = {"Cache-Control": "no-store"}


async def probe(fleet: Fleet, request: web.Request) -> web.Response:
    settings = fleet.settings
    try:
        target = _target(request.query, settings)
        if request.get(CROWDED):
            raise BusyError("as many requests are open as the limit on open files allows (ulimit -n)")
        ticket = choose(fleet.pollers, request.query.get("cluster")).waits.submit(target)
        verdict = await ticket.result_async()  # A hang-up cancels this, and so the wait.
    except (TargetError, ParameterError, ClusterChoiceError) as error:
        return web.json_response({"error": str(error)}, status=400)
    except BusyError as error:
        return web.json_response({"error": str(error)}, status=429, headers={"Retry-After": "1"})
    hint = hint_for(target, verdict, tails=settings.lag.tails)
    document = verdict_document(target, verdict, ticket.waited, hint)
    return web.json_response(
        document, status=200 if verdict.result is Result.REACHED else 503, headers=_NO_STORE
    )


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
                f"{name} must be at most {format_duration(limits.max_timeout)} (--probe.max-timeout)"
            )
    return target


def _switch(name: str, text: str) -> bool:
    if text.lower() not in _SWITCH:
        raise TargetError(f"{name} must be true or false")
    return _SWITCH[text.lower()]
