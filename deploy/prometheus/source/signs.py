"""Signs of trouble in an exporter's own series. A healthy group shows none of them.

One recording rule merges the replicas for all of them, since each merge has to list every replica label.
"""

from .promql import WINDOW, any_of, block, flag, gauge, per_topic

AGE = gauge("lag_seconds")
"""The oldest unread record is at least this old. Alerts start on this bound."""
AGE_AT_MOST = f"{AGE} + {gauge('lag_uncertainty_seconds')}"
"""Alerts end on this one, which is +Inf while a new exporter searches."""
RETENTION = gauge("retention_seconds")
RETENTION_LIMIT = f"{RETENTION} * <<retentionUsedPercent>> / 100"
TIME_TO_LOSS = gauge("time_to_loss_seconds")
LOST = gauge("lost_offsets")
# A topic that waits its turn grows, while its members gain ground on their other topics.
DRAINING = gauge("catch_up_seconds")
MIRRORS = gauge("info", 'type="mirror"')

_OVERTAKEN = gauge("overtaken_total")
# `min`, since exporters of two environments may have one job and instance.
_JUST_STARTED = "min by (job, instance) (process_start_time_seconds) > time() - <<windowSeconds>>"
_OVERTAKEN_BEFORE = any_of(
    # A process counts from 0, but may see a loss before its first scrape.
    f"{_OVERTAKEN} * 0 and on (job, instance) {_JUST_STARTED}",
    # Through failed polls and scrapes.
    f"last_over_time({_OVERTAKEN}[1h] offset {WINDOW})",
    f"min_over_time({_OVERTAKEN}[{WINDOW}])",
)
_UNCOMMITTED = f"{gauge('uncommitted_partitions')} > 0"


def status(*names: str) -> str:
    return gauge("status", f'status=~"{"|".join(names)}"')


_BEHIND = status("falling_behind", "stalled", "stopped")

SIGNS = {
    "batch": flag("alerts", "late"),
    "left": flag("cause", "left_topic"),
    "aged": f"min_over_time({AGE}[{WINDOW}]) > <<risingMinAgeSeconds>> unless {DRAINING}",
    "at_risk": any_of(
        f"{AGE} > {RETENTION_LIMIT}",
        # The same share of the records' life, whatever will end it.
        f"{TIME_TO_LOSS} < {AGE} * (100 / <<retentionUsedPercent>> - 1)",
        f"{TIME_TO_LOSS} < <<twoWindowsSeconds>> and ignoring (status) {_BEHIND}",
    ),
    # Offsets, or +Inf where the exporter has counted a loss that a commit may hide.
    "lost": any_of(f"({_OVERTAKEN} > {block(_OVERTAKEN_BEFORE)}) * Inf", f"{LOST} > 0"),
    "uncommitted_partitions": _UNCOMMITTED,
    "uncommitted_backlog": f"{gauge('uncommitted_backlog')} and {_UNCOMMITTED}",
    "unmirrored": f"{_UNCOMMITTED} and ignoring (topic, state, type) {MIRRORS}",
    "taking_turns": f"{_UNCOMMITTED} and ignoring (status) {status('falling_behind', 'catching_up', 'steady')}",
}


def all_signs() -> str:
    """Each has its name in the label `_sign`."""
    named = ("label_replace" + block(f'{expr}, "_sign", "{name}", "", ""') for name, expr in SIGNS.items())
    return per_topic(any_of(*named))
