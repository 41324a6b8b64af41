"""One read of a cluster: metadata, groups, log starts, commits, log ends.

The order matters. With ends after commits, a fast consumer never seems ahead of the log. With starts before
commits, one that deletes what it has read never seems to lose data. A broker that stays silent is given up
once for the whole read, so the stages' timeouts do not add up.
"""

import asyncio
from collections.abc import Collection, Iterable

from lagexporter.model.clock import epoch_shift, steady_time
from lagexporter.model.memory import GroupMemory
from lagexporter.model.questions import Read, ReadTails
from lagexporter.model.reading import MALFORMED, NO_LEADER, GroupReading, Reading, TailAnswers, TopicReading
from lagexporter.model.selection import Selection, is_topic_name
from lagexporter.reader.admin.catalog import Catalog
from lagexporter.reader.admin.groups import AdminGroupCalls, follow_coordinators
from lagexporter.reader.admin.log_offsets import read_offsets
from lagexporter.reader.direct.groups import DirectGroupCalls
from lagexporter.reader.direct.wire import Broker
from lagexporter.reader.groups import GroupCalls, Groups, fit
from lagexporter.reader.session import Session


async def read(session: Session, question: Read) -> Reading:
    if question.afresh:
        session.drop_client()
    catalog = Catalog(session, question.selection.topics, all_topics=question.list_groups)
    if not await catalog.connect(question.known_cluster_id, question.known_brokers):
        return Reading(reached=False, problems=session.problems(), client_errors=session.client_errors())
    calls = await _group_calls(session, catalog, question.memory)
    return await _Reader(session, catalog, calls, question).read()


async def group_names(session: Session, selection: Selection) -> list[str]:
    catalog = Catalog(session, selection.topics, all_topics=False)
    if not await catalog.connect(None, {}):
        return []
    calls = await _group_calls(session, catalog, GroupMemory())
    return sorted(filter(selection.groups.keeps, await calls.list_groups()))


async def read_tails(session: Session, question: ReadTails) -> TailAnswers:
    tails, client = session.connections.tails, await session.client()
    found = await asyncio.to_thread(tails.read, client.config, question, session.timeout, set(session.silent))
    for query, reason in found.failures.items():
        session.note("tails", reason, f"partition {query.topic}:{query.partition}")
    return found


async def _group_calls(session: Session, catalog: Catalog, memory: GroupMemory) -> GroupCalls:
    brokers = [Broker(*each) for each in catalog.brokers.items()]
    # Whatever made us replace the AdminClient is a reason to look for the coordinators again.
    session.connections.follow(catalog.cluster_id, brokers, (await session.client(), catalog.coordinators))
    if session.connections.connection.direct:
        return DirectGroupCalls(session, brokers, memory)
    await follow_coordinators(session, catalog)
    return AdminGroupCalls(session, catalog)


class _Reader:
    def __init__(self, session: Session, catalog: Catalog, calls: GroupCalls, question: Read) -> None:
        self._session, self._catalog, self._calls, self._question = session, catalog, calls, question
        self._selection = question.selection
        self._started: set[str] = set()
        """The topics of this read: those whose starts were asked for."""

    async def read(self) -> Reading:
        catalog, question, session = self._catalog, self._question, self._session
        listing = session.start(self._calls.list_groups()) if question.list_groups else None
        await self._read_starts([*filter(self._selection.shard.owns, catalog.topics), *question.topics])
        listed = await listing if listing else {}
        if listing and NO_LEADER in catalog.coordinators:  # Its groups are then missing with no error.
            session.note("list_groups", "coordinator_not_available", "a partition of __consumer_offsets")
        ours = sorted(filter(self._selection.shard.owns, {*listed, *question.groups}))
        kept = filter(self._selection.groups.keeps, ours)
        groups = [listed.get(name) or GroupReading(name) for name in kept]

        await self._calls.fetch(groups)
        filtered = len(ours) - len(groups)
        if question.mirrors:
            from lagexporter.reader.mirrors import with_mirrors

            groups = await with_mirrors(session, question, groups, [*catalog.topics, *catalog.unavailable])
        await self._catch_up_with(groups)
        self._note_failures(groups)
        topics = {name: catalog.topics[name] for name in sorted(self._started)}
        ends_read = await self._read_ends(topics.values())
        widths = {name: len(topic.leaders) for name, topic in topics.items()}
        for group in groups:
            fit(group, widths, catalog.unavailable)
            self._doubt_ownership(group)
        return Reading(
            reached=True,
            cluster_id=catalog.cluster_id,
            brokers=catalog.brokers,
            silent_brokers=frozenset(session.silent),
            topics=topics,
            unavailable_topics=catalog.unavailable,
            groups=[group for group in groups if _exists(group)],
            filtered_groups=filtered,
            ends_read=ends_read,
            epoch_shift=epoch_shift(),
            problems=session.problems(),
            client_errors=session.client_errors(),
            memory=question.memory,
        )

    async def _read_starts(self, names: Iterable[str]) -> set[str]:
        new = {name for name in names if name in self._catalog.topics} - self._started
        await read_offsets(self._session, [self._catalog.topics[name] for name in sorted(new)], "starts")
        self._started |= new
        return new

    async def _catch_up_with(self, groups: Groups) -> None:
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
        await self._catalog.load(outdated)
        self._started -= outdated
        if late := await self._read_starts(used):
            await self._fetch_again([group for group in groups if self._seems_to_lose(group, late)])

    def _seems_to_lose(self, group: GroupReading, names: set[str]) -> bool:
        return group.type != "mirror" and any(
            0 <= commit < start
            for name in names & group.commits.keys()
            for commit, start in zip(group.commits[name], self._catalog.topics[name].starts, strict=False)
        )

    async def _fetch_again(self, groups: Groups) -> None:
        """A commit below a start that was read after it proves no loss."""
        again = [GroupReading(group.name, group.type, members=()) for group in groups]
        await self._calls.fetch(again)
        for group, newer in zip(groups, again, strict=True):
            group.failure, group.share_lags = newer.failure, newer.share_lags
            group.commits = {name: newer.commits[name] for name in group.commits if name in newer.commits}

    async def _read_ends(self, topics: Collection[TopicReading]) -> tuple[float, float]:
        if self._question.read_committed:
            await read_offsets(self._session, topics, "ends")
        began = steady_time()
        await read_offsets(self._session, topics, "high_watermarks")
        return began, steady_time()

    def _note_failures(self, groups: Groups) -> None:
        for group in groups:
            if (reason := group.failure or group.members_failure) and group.type != "mirror":
                stage = "commits" if group.failure else "describe_groups"
                self._session.note(stage, reason, f"group {group.name}")

    def _doubt_ownership(self, group: GroupReading) -> None:
        """Kafka blanks a classic group's assignments during a rebalance. That is no fault, unlike bad bytes."""
        if not group.ownership_known:
            self._session.note("describe_groups", MALFORMED, f"group {group.name}")
        elif group.members and group.state.endswith("Rebalance"):
            group.ownership_known = any(member.assignment for member in group.members)


def _exists(group: GroupReading) -> bool:
    """Asking by name never fails for an unknown group. To the AdminClient a share group looks the same."""
    is_hidden = group.failure or group.members_failure or group.hides_topics
    return bool(group.type != "unknown" or group.commits or is_hidden)
