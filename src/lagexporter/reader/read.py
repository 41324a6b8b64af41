"""One read of a cluster: metadata, groups, log starts, commits, log ends.

The order matters. With ends after commits, a fast consumer never seems ahead of the log. With starts before
commits, one that deletes what it has read never seems to lose data. A broker that stays silent is given up
once for the whole read, so the stages' timeouts do not add up.
"""

import time
from collections.abc import Iterable, Sequence

from lagexporter.model.questions import Read
from lagexporter.model.reading import NO_COMMIT, NO_LEADER, UNREADABLE, GroupReading, Reading, filled
from lagexporter.model.selection import is_topic_name
from lagexporter.reader.admin.catalog import Catalog, UnreachableError
from lagexporter.reader.admin.client import AdminCalls
from lagexporter.reader.admin.groups import fetch_groups
from lagexporter.reader.admin.listing import Listing
from lagexporter.reader.admin.log_offsets import read_offsets


def read(client: AdminCalls, question: Read) -> Reading:
    catalog = Catalog(client, question.selection.topics)
    try:
        catalog.connect(question.known_cluster_id, question.known_brokers)
        if question.list_groups:
            catalog.load_all()
    except UnreachableError as error:
        client.note("metadata", error.args[0], "the cluster")
        return Reading(reached=False, problems=client.problems(), client_errors=client.errors())
    return _Reader(client, catalog, question).read()


class _Reader:
    def __init__(self, client: AdminCalls, catalog: Catalog, question: Read) -> None:
        self._client, self._catalog, self._question = client, catalog, question
        self._selection = question.selection
        self._started: set[str] = set()
        """The topics of this read: those whose starts were asked for."""

    def read(self) -> Reading:
        client, catalog, question = self._client, self._catalog, self._question
        listing = Listing(client) if question.list_groups else None
        self._read_starts(
            [*filter(self._selection.shard.owns, catalog.topics), *catalog.topics.keys() & question.topics]
        )
        listed = listing.groups() if listing else {}
        if listing and NO_LEADER in catalog.coordinators:  # Its groups are then missing with no error.
            client.note("list_groups", "coordinator_not_available", "a partition of __consumer_offsets")
        ours = sorted(filter(self._selection.shard.owns, {*listed, *question.groups}))
        groups = [
            listed.get(name) or GroupReading(name) for name in filter(self._selection.groups.keeps, ours)
        ]

        fetch_groups(client, catalog, groups, listing_failed=listing is not None and not listing.whole)
        self._catch_up_with(groups)
        ends_read = self._read_ends()
        for group in groups:
            self._fit(group)
        return Reading(
            reached=True,
            cluster_id=catalog.cluster_id,
            brokers=catalog.brokers,
            silent_brokers=frozenset(client.silent),
            topics={name: catalog.topics[name] for name in sorted(self._started)},
            unavailable_topics=catalog.unavailable,
            groups=[group for group in groups if _exists(group)],
            filtered_groups=len(ours) - len(groups),
            ends_read=ends_read,
            problems=client.problems(),
            client_errors=client.errors(),
        )

    def _read_starts(self, names: Iterable[str]) -> set[str]:
        new = {name for name in names if name in self._catalog.topics} - self._started
        read_offsets(self._client, [self._catalog.topics[name] for name in sorted(new)], "starts")
        self._started |= new
        return new

    def _catch_up_with(self, groups: Sequence[GroupReading]) -> None:
        """Read the starts of the topics that only the groups' answers brought up."""
        topics = self._catalog.topics
        widths = {} if self._question.list_groups else dict.fromkeys(self._question.topics, 0)
        for group in groups:
            for name, commits in group.commits.items():
                widths[name] = max(len(commits), widths.get(name, 0))
            for member in group.members or ():
                for name, partitions in member.assignment.items():
                    widths[name] = max(max(partitions) + 1, widths.get(name, 0))
        used = {name for name in widths if is_topic_name(name) and self._selection.topics.keeps(name)}
        outdated = {name for name in used if name not in topics or len(topics[name].leaders) < widths[name]}
        self._catalog.load(outdated)
        self._started -= outdated
        if late := self._read_starts(used):
            self._fetch_again([group for group in groups if self._seems_to_lose(group, late)])

    def _seems_to_lose(self, group: GroupReading, names: set[str]) -> bool:
        return any(
            0 <= commit < start
            for name in names & group.commits.keys()
            for commit, start in zip(group.commits[name], self._catalog.topics[name].starts, strict=False)
        )

    def _fetch_again(self, groups: Sequence[GroupReading]) -> None:
        """A commit below a start that was read after it proves no loss."""
        again = [GroupReading(group.name, members=()) for group in groups]
        fetch_groups(self._client, self._catalog, again)
        for group, newer in zip(groups, again, strict=True):
            group.failure = newer.failure
            group.commits = {name: newer.commits[name] for name in group.commits if name in newer.commits}

    def _read_ends(self) -> tuple[float, float]:
        topics = [self._catalog.topics[name] for name in sorted(self._started)]
        if self._question.read_committed:
            for topic in topics:
                topic.ends = filled(UNREADABLE, len(topic.leaders))
            read_offsets(self._client, topics, "ends")
        began = time.time()
        read_offsets(self._client, topics, "high_watermarks")
        return began, time.time()

    def _fit(self, group: GroupReading) -> None:
        """Give the commits the shape of their topics. Those of a deleted or filtered topic go."""
        for name, commits in list(group.commits.items()):
            if name in self._started:
                width = len(self._catalog.topics[name].leaders)
                if len(commits) != width:
                    group.commits[name] = (commits + filled(NO_COMMIT, width))[:width]
            elif name not in self._catalog.unavailable:
                del group.commits[name]


def _exists(group: GroupReading) -> bool:
    """Asking by name never fails for an unknown group. A share group looks the same, and has nothing to show."""
    return bool(
        group.type != "unknown"
        or group.commits
        or group.failure
        or group.members_failure
        or group.hides_topics
    )
