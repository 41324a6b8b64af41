"""Statuses as numbers that sort worst first, and back into words and colours."""

from grafana_foundation_sdk.models import dashboard as model

from .variables import Scope

# Best first: the position is the rank. A test holds this to the exporter's own order.
COLOURS = {
    "caught_up": "green",
    "steady": "green",
    "catching_up": "blue",
    "warming_up": "text",
    "rewound": "yellow",
    "falling_behind": "orange",
    "uncommitted": "orange",
    "stopped": "red",
    "stalled": "red",
    "ahead": "red",
    "unknown": "purple",
}
RANKS = {status: rank for rank, status in enumerate(COLOURS)}
NEEDS_ATTENTION = RANKS["warming_up"] + 1


def worst(scope: Scope, by: str) -> str:
    ranked = [
        scope.of_topics("status", f'status="{status}"') + f" * {rank}" for status, rank in RANKS.items()
    ]
    return f"max by ({by}) (\n  " + "\n  or ".join(ranked) + "\n)"


def words() -> list[model.ValueMapping]:
    """By ranges, so that a fraction on top of the rank can break ties."""
    return [
        model.RangeMap(
            options=model.DashboardRangeMapOptions(
                from_val=rank,
                to=rank + 0.99,
                result=model.ValueMappingResult(text=status.replace("_", " "), color=COLOURS[status]),
            )
        )
        for status, rank in RANKS.items()
    ]
