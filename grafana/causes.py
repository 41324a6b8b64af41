"""Causes as numbers, and back into words. As a label, a cause would split a row or a band in two."""

from grafana_foundation_sdk.models import dashboard as model

from .variables import Scope

# In the order in which the exporter tries them. A test holds this to it.
NAMES = [
    "open_transaction",
    "rebalancing",
    "no_members",
    "left_topic",
    "not_committing",
    "unread_partition",
    "stuck_group",
    "stuck_member",
    "stuck_partition",
    "hot_partition",
    "slow_member",
    "slowdown",
    "surge",
    "too_few_members",
    "too_few_partitions",
    "unclear",
]


def first(scope: Scope, by: str) -> str:
    numbered = [scope.of_topics("cause", f'cause="{name}"') + f" * {at}" for at, name in enumerate(NAMES)]
    return f"min by ({by}) (\n  " + "\n  or ".join(numbered) + "\n)"


def words() -> list[model.ValueMapping]:
    results = {
        str(at): model.ValueMappingResult(text=name.replace("_", " "), color="orange")
        for at, name in enumerate(NAMES)
    }
    return [model.ValueMap(options=results)]
