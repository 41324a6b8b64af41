"""Verdicts and times in words."""

from math import inf

from lagexporter.lag.snapshot import Age
from lagexporter.model.reading import Problem
from lagexporter.text import duration
from lagexporter.waiting.reached import Shortfall, Verdict, Why
from lagexporter.waiting.targets import Target

TAIL_DENIED = "--lag.read-tail was denied a fetch; it needs Read on the topics"

_STARTED_AT_THE_END = (
    "a consumer whose auto.offset.reset is latest skips what was sent before it joined: "
    "set it to earliest, or wait for ready before you send"
)
_FLUSHES_SELDOM = (
    "by default, MirrorMaker writes its positions once a minute, and finds a new topic within ten"
)
_MOST_NAMED = 5
_FEW_OFFSETS = 100


def age_range(age: Age | None) -> str:
    if age is None:
        return "-"
    if age.most == inf:
        return f">={duration(age.least)}"
    least, most = duration(age.least), duration(age.most)
    return least if least == most or age.uncertainty < 1 else f"{least}..{most}"


def reason_of(verdict: Verdict) -> str:
    """Why a wait stands as it does, in one line."""
    shortfalls = [_shortfall(short) for short in verdict.shortfalls]
    said = [*_first_few(verdict.unmet), *_first_few(shortfalls), *_first_few(verdict.unreadable)]
    return "; ".join(said) or "the target is reached"


def hint_for(target: Target, verdict: Verdict, *, tails: str) -> str | None:
    """What may keep the target out of reach for good."""
    uncommitted = any(short.why is Why.UNCOMMITTED and not short.blocked for short in verdict.shortfalls)
    is_mirror = verdict.group and verdict.group.reading.type == "mirror" and verdict.shortfalls
    usual = _FLUSHES_SELDOM if is_mirror else _STARTED_AT_THE_END if uncommitted else None
    hints = [usual, _tail_hint(target, verdict, tails)]
    return "; ".join(filter(None, hints)) or None


def _tail_hint(target: Target, verdict: Verdict, tails: str) -> str | None:
    """No proof of a tail brings a commit nearer to `offset` or `at`."""
    topics = {short.topic for short in verdict.shortfalls}
    if not topics or target.offset is not None or any(at.topic in topics for at in target.at):
        return None
    if tails == "always":
        return TAIL_DENIED if verdict.tail_denied else None
    few = all(
        short.why is Why.BEHIND and short.behind <= _FEW_OFFSETS and not short.blocked
        for short in verdict.shortfalls
    )
    if few and not (tails == "permitted" and verdict.may_read):
        remedy = "Read on the topics lets --lag.read-tail" if tails == "permitted" else "--lag.read-tail can"
        return f"if the last offsets are transaction markers or aborted records, {remedy} prove that"
    return None


def failure_text(problem: Problem) -> str:
    stage, reason, times, example = problem
    others = f", and {times - 1} more" if times > 1 else ""
    return f"reading {stage.replace('_', ' ')} failed with {reason} for {example}{others}"


def _first_few(parts: list[str]) -> list[str]:
    more = len(parts) - _MOST_NAMED
    return [*parts[:_MOST_NAMED], f"and {more} more"] if more > 1 else parts


def _shortfall(short: Shortfall) -> str:
    said = {
        Why.BEHIND: f"is {short.behind} behind (committed {short.commit}, target {short.target})",
        Why.UNCOMMITTED: f"has no commit (target {short.target})",
        Why.PAST_TARGET: f"is committed at {short.commit}, not at exactly {short.target}",
        Why.BEYOND_END: f"is committed at {short.commit}, beyond the log end {short.target}",
    }[short.why]
    owner = f", owned by {short.owner.client_id} at {short.owner.host}" if short.owner else ""
    blocked = f", and an open transaction holds back {short.blocked} offsets" if short.blocked else ""
    return f"{short.topic}:{short.partition} {said}{owner}{blocked}"
