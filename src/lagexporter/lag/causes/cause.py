"""A cause, and the numbers that it rests on."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple


class CauseName(StrEnum):
    """In the order in which they are tried."""

    OPEN_TRANSACTION = "open_transaction"
    NO_MEMBERS = "no_members"
    LEFT_TOPIC = "left_topic"
    REBALANCING = "rebalancing"
    STUCK_GROUP = "stuck_group"
    STUCK_MEMBER = "stuck_member"
    STUCK_PARTITION = "stuck_partition"
    HOT_PARTITION = "hot_partition"
    SLOW_MEMBER = "slow_member"
    SURGE = "surge"
    SLOWDOWN = "slowdown"
    TOO_FEW_MEMBERS = "too_few_members"
    TOO_FEW_PARTITIONS = "too_few_partitions"
    UNCLEAR = "unclear"


class Cause(NamedTuple):
    name: CauseName
    evidence: Mapping[str, Any]
    """Its keys are fields of the JSON, and docs/causes.md lists them."""


UNCLEAR = Cause(CauseName.UNCLEAR, {})
