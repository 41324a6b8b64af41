"""A group, as if it read only one of its topics."""

from dataclasses import replace

from lagexporter.lag.snapshot import GroupLag, Status, TopicLag
from lagexporter.model.reading import NO_COMMIT


def on_topic(group: GroupLag, topic: str) -> GroupLag | None:
    """None if the group is not seen to have the topic. Its members and its state stay those of the whole group."""
    if group.reading.failure:
        return group  # It has no figures, on this topic or any other.
    row = next((row for row in group.topics if row.log.name == topic), None)
    if row is None:
        return _on_unavailable(group, topic) if topic in group.unavailable_topics else None
    if len(group.topics) == 1 and not group.partly_hidden:
        return group
    return replace(
        group,
        reading=replace(group.reading, hides_topics=False),
        topics=[row],
        unavailable_topics={},
        total_lag=row.offsets.lag,
        unknown_partitions=row.offsets.unknown_partitions,
        trend=(),  # Only the whole group's is remembered.
        members_needed=_members_needed(group, row),
    )


def _on_unavailable(group: GroupLag, topic: str) -> GroupLag:
    return replace(
        group,
        topics=[],
        unavailable_topics={topic: group.unavailable_topics[topic]},
        total_lag=None,
        unknown_partitions=sum(commit != NO_COMMIT for commit in group.reading.commits.get(topic, ())),
        trend=(),
        members_needed=None,
    )


def _members_needed(group: GroupLag, row: TopicLag) -> int | None:
    """The members serve all topics, so the need is the group's, as far as this topic has use for them."""
    if group.members_needed is None or not row.offsets.lag or row.status is Status.CAUGHT_UP:
        return None
    if group.reading.type == "share":
        return group.members_needed
    return min(group.members_needed, len(row.commits))
