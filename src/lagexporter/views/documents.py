"""Snapshots and verdicts as JSON documents. Their fields are part of the contract; null means unknown."""

from math import isfinite
from typing import Any

from lagexporter.lag.parts import PartitionLag, backlog_age, member_lags, partitions
from lagexporter.lag.snapshot import Age, GroupLag, Snapshot, TopicLag
from lagexporter.model.reading import Member
from lagexporter.views.causes import words_for, words_for_ahead
from lagexporter.views.sentences import reason_of
from lagexporter.waiting.reached import Verdict
from lagexporter.waiting.targets import Target

Document = dict[str, Any]


def poll_document(cluster: str | None, snapshot: Snapshot | None) -> Document:
    return {
        "cluster": cluster,
        "up": bool(snapshot and snapshot.up),
        "complete": bool(snapshot and snapshot.complete),
        "timestamp": _rounded(snapshot.time) if snapshot else None,
        "problem": snapshot.explanation if snapshot else "the first poll has not ended yet",
    }


def oldest_unread(group: GroupLag) -> Age | None:
    return None if group.partly_hidden else backlog_age(group.topics)


def group_summary(group: GroupLag) -> Document:
    reading = group.reading
    return {
        "group": group.name,
        "type": reading.type,
        "protocol": reading.protocol,
        "state": reading.state,
        "status": group.status.value,
        "cause": group.cause.name.value if group.cause else None,
        "late": group.late,
        "labels": dict(group.labels),
        "error": reading.failure,
        "total_lag": group.total_lag,
        **_age(group.age),
        **_age(oldest_unread(group), "backlog"),
        "members": None if reading.members is None else len(reading.members),
        "idle_members": group.idle_members,
        "members_needed": group.members_needed,
        "rebalances": group.rebalances,
        "unknown_partitions": None if reading.failure else group.unknown_partitions,
    }


def group_document(group: GroupLag) -> Document:
    return group_summary(group) | {
        "partly_hidden": group.partly_hidden,
        "topics": [_topic(row) | _cause(group, row) for row in group.topics],
        "member_lags": _member_lags(group),
        "partitions": [
            _partition(row, one) for row in group.topics for one in partitions(group.reading, row)
        ],
    }


def verdict_document(target: Target, verdict: Verdict, waited: float, hint: str | None) -> Document:
    return {
        "result": verdict.result.value,
        "group": target.group,
        "reason": reason_of(verdict),
        "behind": [
            {
                "topic": short.topic,
                "partition": short.partition,
                "why": short.why.value,
                "current_offset": short.commit,
                "target_offset": short.target,
                "behind": short.behind,
                "owner": _owner(short.owner),
            }
            for short in verdict.shortfalls
        ],
        "unreadable": verdict.unreadable,
        "hint": hint,
        "waited_seconds": _rounded(waited),
    }


def _topic(row: TopicLag) -> Document:
    return {
        "topic": row.log.name,
        "status": row.status.value,
        "lag": row.offsets.lag,
        **_age(row.age),
        **_age(backlog_age([row]), "backlog"),
        "input_rate": _rounded(row.input_rate),
        "output_rate": _rounded(row.output_rate),
        "objective_seconds": row.rules.objective,
        "late": row.rules.objective is not None and row.late,
        "alerts": row.rules.alerts,
        "stalled_seconds": _rounded(row.stalled_seconds),
        "retention_left_seconds": _rounded(row.retention_left_seconds),
        "time_to_loss_seconds": _rounded(row.time_to_loss_seconds),
        "catch_up_seconds": _rounded(row.catch_up_seconds),
        "uncommitted_partitions": row.offsets.uncommitted_partitions,
        "uncommitted_backlog": row.offsets.uncommitted_backlog,
        "unassigned_partitions": row.offsets.unassigned_partitions,
        "lost_offsets": row.offsets.lost,
        "overtaken": row.overtaken,
        "ahead_offsets": row.offsets.ahead,
        "blocked_offsets": row.blocked_offsets,
    }


def _partition(row: TopicLag, one: PartitionLag) -> Document:
    return {
        "topic": row.log.name,
        "partition": one.partition,
        "current_offset": one.commit,
        "log_start_offset": one.start,
        "log_end_offset": one.end,
        "lag": one.lag,
        "backlog": one.backlog,
        **_age(one.age),
        "stalled_seconds": _rounded(one.stalled_seconds),
        "owner": _owner(one.owner),
    }


def _cause(group: GroupLag, row: TopicLag) -> Document:
    if row.cause is None:
        words = words_for_ahead(group, row)._asdict() if row.offsets.ahead else {}
        return dict.fromkeys(("cause", "evidence", "finding", "advice")) | words
    evidence = {key: _plain(value) for key, value in row.cause.evidence.items()}
    return {"cause": row.cause.name.value, "evidence": evidence, **words_for(row.cause, group, row)._asdict()}


def _plain(value: object) -> object:
    if isinstance(value, Member):
        return _owner(value)
    return _rounded(value) if isinstance(value, float) else value


def _member_lags(group: GroupLag) -> list[Document] | None:
    if (members := member_lags(group)) is None:
        return None
    return [{"owner": _owner(member), "partitions": count, "lag": lag} for member, count, lag in members]


def _owner(member: Member | None) -> Document | None:
    return {"consumer_id": member.id, "host": member.host, "client_id": member.client_id} if member else None


def _age(age: Age | None, of: str = "lag") -> Document:
    return {
        f"{of}_seconds": _rounded(age.least if age else None),
        f"{of}_uncertainty_seconds": _rounded(age.uncertainty if age else None),
    }


def _rounded(value: float | None) -> float | None:
    return round(value, 3) if value is not None and isfinite(value) else None
