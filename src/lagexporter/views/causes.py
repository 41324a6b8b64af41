"""A cause in words: what was seen, and what to do about it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lagexporter.lag.offsets import beyond_end, sole_owners
from lagexporter.lag.snapshot import Cause, CauseName, GroupLag, Status, TopicLag
from lagexporter.text import duration, shell_word

_MOST_NAMED = 5
_BROKER = "--bootstrap-server HOST:PORT"
_MAY_BE_ABORTED = (
    "If the topic has transactions, only aborted records may remain, and nothing is wrong. "
    "With Read on the topic, the exporter can tell."
)

Evidence = Mapping[str, Any]


class Words(NamedTuple):
    finding: str
    advice: str


def words_for(cause: Cause, group: GroupLag, row: TopicLag) -> Words:
    words = _words_for(cause, group, row)
    if group.reading.type == "mirror":
        words = _for_a_mirror(cause, row, words)
    if cause.evidence.get("may_be_aborted") and cause.name is not CauseName.OPEN_TRANSACTION:
        return words._replace(
            advice=f"{_MAY_BE_ABORTED} Otherwise: {words.advice[0].lower()}{words.advice[1:]}"
        )
    return words


def _words_for(cause: Cause, group: GroupLag, row: TopicLag) -> Words:
    seen, topic = cause.evidence, row.log.name
    match cause.name:
        case CauseName.OPEN_TRANSACTION:
            return Words(
                f"An open transaction holds back {seen['blocked_offsets']:,} offsets "
                f"on {_partitions(seen)}{_for(seen)}.",
                f"The fault is the producer's. To find it: kafka-transactions.sh {_BROKER} describe-producers "
                f"--topic {topic} --partition {seen['partitions'][0]}",
            )
        case CauseName.NO_MEMBERS:
            return Words("The group has no members.", "Start the consumer.")
        case CauseName.LEFT_TOPIC:
            first = "stop all members and " if group.reading.type == "share" else ""  # Or Kafka refuses.
            return Words(
                f"The group has {count(seen['members'], 'member')}, and none reads {topic}.",
                f"Start that listener, or {first}delete these offsets"
                + _with_tool(group, "--delete-offsets", topic),
            )
        case CauseName.REBALANCING:
            finding = (
                f"Members keep coming and going: at least {count(max(seen['rebalances'], 1), 'rebalance')} "
                f"in {duration(seen['window_seconds'])}."
            )
            advice = "Look for members that crash, and for ones that exceed max.poll.interval.ms."
            if not seen["partitions"]:
                return Words(finding, advice)
            return Words(
                f"{finding} The commit has not moved{_for(seen)} on {_partitions(seen)}.",
                f"{advice} They may fail on the record at {_records(seen)}.",
            )
        case CauseName.NOT_COMMITTING:
            return Words(
                f"This group never joins, and no commit has moved{_for(seen)}. Kafka cannot say whether it runs.",
                "See whether the job runs, and whether its checkpoints succeed. "
                "If it commits this seldom by design, give it a longer window.",
            )
        case CauseName.UNREAD_PARTITION:
            return Words(
                f"Records have waited{_for(seen)} on {_partitions(seen)}, with no commit and no owner.",
                "If partitions were added, restart the consumer or add them to its assign() call.",
            )
        case CauseName.STUCK_GROUP:
            return Words(
                f"No commit has moved{_for(seen)}, although {seen['partition_count']} partitions have a backlog.",
                "Look at what all members depend on, such as a database or another service.",
            )
        case CauseName.STUCK_MEMBER:
            return Words(
                f"{_who(seen, 'Several members')} committed nothing{_for(seen)} on {_partitions(seen)}, "
                "while others did.",
                f"That client hangs, perhaps on one of these records: {_records(seen)}. Look at its log and threads.",
            )
        case CauseName.STUCK_PARTITION:
            return Words(
                f"The commit has not moved{_for(seen)} on {_partitions(seen)}, "
                f"while the others move or have nothing to read.{_whose(seen, group, topic)}",
                f"Look at the record at {_records(seen)}. To see it: kafka-console-consumer.sh {_BROKER} "
                f"--topic {topic} --partition {seen['partitions'][0]} --offset {seen['offsets'][0]} "
                "--max-messages 1",
            )
        case CauseName.HOT_PARTITION:
            return Words(
                _hot(seen), "More members will not help. Spread the key, or make the consumer faster."
            )
        case CauseName.SLOW_MEMBER:
            return Words(
                f"{_who(seen, 'One member')} gets {_rate(seen['member_input_rate'])} records/s and takes "
                f"{_rate(seen['member_output_rate'])}. The others keep up, "
                f"at up to {_rate(seen['others_output_rate'])}.",
                "Look at that client and its host.",
            )
        case CauseName.SURGE:
            return Words(
                f"{rates_in_words(seen)} The input was {_rate(seen['usual_rate'])} when the group last kept up.",
                f"Wait for it to pass, or {_more_members(group)}.",
            )
        case CauseName.SLOWDOWN:
            return Words(
                f"{rates_in_words(seen)} It took {_rate(seen['usual_rate'])} when it last kept up.",
                "Look at the last deploy, and at the services that it calls.",
            )
        case CauseName.TOO_FEW_MEMBERS:
            return Words(f"{rates_in_words(seen)} {_headcount(seen)}", f"To keep up, {_more_members(group)}.")
        case CauseName.TOO_FEW_PARTITIONS:
            return Words(
                f"{rates_in_words(seen)} {_headcount(seen)}",
                "More members would be idle. Add partitions, or make the members faster.",
            )
    if row.offsets.lag is None:
        return Words(
            "The group has never committed on this topic.",
            "Either it fails on its first record, or it does not commit. Look at a member's log.",
        )
    finding, stood = "What was seen so far fits no single cause.", row.stalled_seconds or 0
    if row.status is Status.FALLING_BEHIND and stood >= row.rules.soonest / 2:
        finding = f"A commit has not moved for {duration(stood)}, but that may yet be a pause."
    return Words(finding, "Compare its partitions and its members.")


def _for_a_mirror(cause: Cause, row: TopicLag, usual: Words) -> Words:
    seen = cause.evidence
    if cause.name is CauseName.OPEN_TRANSACTION:
        return usual
    if cause.name is CauseName.UNREAD_PARTITION or row.offsets.lag is None:
        return Words(
            f"MirrorMaker has no position on {_partitions(seen) if 'partitions' in seen else 'this topic'}.",
            "See whether it runs, and whether its `topics` include this one. "
            "By default it looks for new topics and partitions every 10 minutes.",
        )
    if seen.get("stalled_seconds"):
        return Words(
            f"MirrorMaker's position has not moved{_for(seen)} on {_partitions(seen)}.",
            "See whether it runs, whether a task has failed, and whether it can write to the target.",
        )
    return usual._replace(
        advice="See whether MirrorMaker runs. Then look at its tasks.max, and at the link between the clusters."
    )


def words_for_ahead(group: GroupLag, row: TopicLag) -> Words:
    beyond = [p for p, commit in enumerate(row.commits) if beyond_end(commit, row.log.ends[p])]
    places = row.log.name
    if group.reading.type != "share":  # The tool for share groups takes only whole topics.
        places += f":{','.join(map(str, beyond))}"
    reset = _with_tool(group, "--reset-offsets --to-earliest --dry-run", places)
    for_real = " (--execute in place of --dry-run applies it)" if "--dry-run" in reset else ""
    return Words(
        f"The commit is past the last record on {_partitions({'partitions': beyond})}. "
        "The topic was recreated or truncated, or the commit was set wrongly.",
        f"Stop the consumer, or it will skip records. Then reset its offsets{for_real}{reset}",
    )


def _with_tool(group: GroupLag, action: str, topic: str) -> str:
    """The end of a sentence that says what to do."""
    if group.reading.type == "mirror":
        return " in Kafka Connect, which keeps a mirror's offsets."
    if (name := shell_word(group.name)) is None:
        return " with an admin client. The group's name is not safe to put in a command."
    kind = group.reading.type if group.reading.type in ("share", "streams") else "consumer"
    flag = "--input-topic" if kind == "streams" else "--topic"
    return f" with: kafka-{kind}-groups.sh {_BROKER} {action} --group {name} {flag} {topic}"


def _hot(seen: Evidence) -> str:
    hot, total, several = seen["partitions_input_rate"], seen["input_rate"], len(seen["partitions"]) > 1
    return (
        f"{_partitions(seen).capitalize()} {'get' if several else 'gets'} {hot / total:.0%} of the input "
        f"({_rate(hot)} of {_rate(total)} records/s), and {'the owner of the hottest' if several else 'its owner'} "
        f"takes {_rate(seen['member_output_rate'])} a second."
    )


def rates_in_words(seen: Evidence) -> str:
    return f"{_rate(seen['input_rate'])} records/s come in, and the group takes {_rate(seen['output_rate'])}."


def _headcount(seen: Evidence) -> str:
    return f"It has {count(seen['members'], 'member')} for {count(seen['partition_count'], 'partition')}."


def _more_members(group: GroupLag) -> str:
    more = (group.members_needed or 0) - len(group.reading.members or ())
    return f"add {count(more, 'member')}" if more > 0 else "add members"


def _who(seen: Evidence, otherwise: str) -> str:
    member = seen["member"]
    return f"Client {member.client_id} at {member.host}" if member else otherwise


def _whose(seen: Evidence, group: GroupLag, topic: str) -> str:
    owners = sole_owners(group.reading, topic)
    named = [partition for partition in seen["partitions"][:_MOST_NAMED] if partition in owners]
    said = ""
    for member in {owners[partition].id: owners[partition] for partition in named}.values():
        theirs = {"partitions": [partition for partition in named if owners[partition] is member]}
        said += f" Client {member.client_id} at {member.host} owns {_partitions(theirs)}."
    return said


def _partitions(seen: Evidence) -> str:
    named, total = seen["partitions"][:_MOST_NAMED], seen.get("partition_count", len(seen["partitions"]))
    more = f" and {total - len(named)} more" if total > len(named) else ""
    return f"partition{'s' * (total > 1)} {', '.join(map(str, named))}{more}"


def _records(seen: Evidence) -> str:
    places = list(zip(seen["partitions"], seen["offsets"], strict=True))[:_MOST_NAMED]
    return ", ".join(f"offset {offset} of partition {partition}" for partition, offset in places)


def _for(seen: Evidence) -> str:
    return f" for {duration(seen['stalled_seconds'])}" if seen["stalled_seconds"] else ""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _rate(per_second: float) -> str:
    return f"{per_second:,.0f}" if per_second >= 10 else f"{per_second:.2g}"
