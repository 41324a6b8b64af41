"""Mirrors among the groups of a read. Their positions came with the question, so they precede the log ends."""

from collections.abc import Collection

from lagexporter.model.questions import Read
from lagexporter.model.reading import GroupReading, filled
from lagexporter.reader.admin.metadata import UnreachableError, list_topics
from lagexporter.reader.session import Session


async def with_mirrors(
    session: Session, question: Read, groups: list[GroupReading], listed_topics: Collection[str]
) -> list[GroupReading]:
    by_name = {group.name: group for group in groups}
    for mirror, expected in question.mirrors:
        real = by_name.get(mirror.name)
        if real and (real.type != "unknown" or real.commits):
            continue
        by_name[mirror.name] = mirror
        if expected and not mirror.failure:
            try:
                names = listed_topics if question.list_groups else await _topic_names(session)
            except UnreachableError as error:
                names, mirror.failure = (), f"source_topics_{error.args[0]}"
            for name in filter(expected.keeps, names):
                mirror.commits.setdefault(name, filled(0, 0))
    return [by_name[name] for name in sorted(by_name)]


async def _topic_names(session: Session) -> list[str]:
    metadata = await list_topics(await session.client(), None, session.timeout)
    return [*metadata.topics, *metadata.unavailable]
