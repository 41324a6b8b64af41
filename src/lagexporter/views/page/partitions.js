// Where a group's lag is: with which members, and on which partitions.

const PARTITIONS_PER_PAGE = 200;
const FEW_PARTITIONS = 12;
const MEMBERS_AT_FIRST = 10;

const isStuck = (topic) => ["stalled", "stopped"].includes(topic.status);

/** Never cut short, since clients tend to differ in their last characters. */
function memberOf({ client_id: client, host, consumer_id: id }) {
  const ownPart = client && id.startsWith(`${client}-`) ? `…${id.slice(client.length)}` : id;
  return [named(client), " ", aside(named(host), " · ", named(ownPart))];
}

/** The route gives those with the most lag first, and no more than a page's worth. */
function membersSection({ member_lags: members, members: count }) {
  if (!members || count < 2) return null;
  const shown = isExpanded("members") ? members : members.slice(0, MEMBERS_AT_FIRST);
  const columns = [
    { title: "Member", kind: ".subject", cell: (member) => memberOf(member.owner) },
    { title: "Partitions", kind: ".number", cell: (member) => digits(member.partitions) },
    {
      title: "Lag",
      kind: ".number.strong",
      cell: (member) => (member.partitions ? known(member.lag) : none("It owns no partition")),
    },
  ];
  const more = `The ${shown.length} with the most lag, of ${counted(count, "member")}`;
  return h(
    "section",
    { "data-key": "members" },
    h("h2", "Members"),
    table("members", "Members", columns, shown, (member) => member.owner.consumer_id),
    count > MEMBERS_AT_FIRST && expander("members", shown.length < count && more),
  );
}

/** A few partitions are all in view, and keep their places. Of many, those that need a look come first. */
const usualPartitionOrder = (group) => (group.partition_count > FEW_PARTITIONS ? "attention" : "partition");

function inOrder(group) {
  if (here().get("sort") || usualPartitionOrder(group) === "attention") return group.partitions;
  const place = (row) => group.topic_names.indexOf(row.topic);
  return [...group.partitions].sort((a, b) => place(a) - place(b) || a.partition - b.partition);
}

function partitionsSection(group, windowSeconds) {
  const share =
    "Current offset is a share group's start offset, and lag counts unacknowledged records. " +
    "Other members may have a partition besides the owner that is shown.";
  const keyOf = (row) => `${row.topic} ${row.partition}`;
  return h(
    "section",
    { "data-key": "partitions" },
    h("h2", "Partitions"),
    group.type === "share" && h("p.meaning", share),
    table("partitions", "Partitions", partitionColumns(group, windowSeconds), inOrder(group), keyOf),
    pager("partitions", group.partition_count, PARTITIONS_PER_PAGE, "partition"),
  );
}

function partitionColumns(group, windowSeconds) {
  const topics = new Map(group.topics.map((topic) => [topic.topic, topic]));
  // A null commit is either one that was never made, or one that could not be read.
  const uncommitted = (row) =>
    row.current_offset === null &&
    (topics.get(row.topic).uncommitted_partitions !== null || row.backlog !== null);
  const ofCommit = (cell) => (row) => (uncommitted(row) ? none("No commit") : cell(row));
  const ownerless = () => (group.idle_members === null ? unknown() : none("No member owns it"));
  const number = (row) => [String(row.partition), partitionFlag(row, topics.get(row.topic), windowSeconds)];
  const usual = usualPartitionOrder(group);
  return [
    topics.size > 1 && { title: "Topic", kind: ".topic", cell: (row) => named(row.topic) },
    {
      title: "Partition",
      sort: sorting("partition", usual, "ascending"),
      kind: ".strong",
      cell: number,
      total: "Total",
    },
    { title: "Current offset", kind: ".number", cell: ofCommit((row) => known(row.current_offset)) },
    { title: "Log end offset", kind: ".number", cell: (row) => known(row.log_end_offset) },
    {
      title: "Lag",
      sort: sorting("attention", usual),
      kind: ".number.strong",
      cell: ofCommit((row) => known(row.lag)),
      total: lagOf(group.total_lag, group),
    },
    { title: "Age", kind: ".number", cell: (row) => age(row.lag_seconds, row.lag_uncertainty_seconds) },
    { title: "Unmoved for", kind: ".number", cell: ofCommit((row) => standing(row, group.timestamp)) },
    { title: "Owner", kind: ".owner", cell: (row) => (row.owner ? memberOf(row.owner) : ownerless()) },
  ];
}

/** For how long the commit has not moved, although there is something to read. */
function standing({ stalled_seconds: seconds }, polled) {
  if (seconds === null) return unknown();
  if (seconds < 1) return none("Not seen to stand");
  return [duration(seconds), " ", aside(`since ${clock(polled - seconds)}`)];
}

function partitionFlag(row, topic, windowSeconds) {
  if (row.log_end_offset !== null && row.current_offset > row.log_end_offset) return [" ", flag("bad", "Ahead")];
  const blamed = topic.evidence?.partitions?.includes(row.partition);
  if (blamed && topic.cause === "hot_partition") return [" ", flag("warn", "Hot")];
  if (blamed && topic.cause === "open_transaction") return [" ", flag("bad", "Blocked")];
  if (blamed && topic.cause === "unread_partition") return [" ", flag("bad", "Unread")];
  // The evidence names only the first few. Of the others, one that stands may only be waiting its turn.
  const namesAll = topic.evidence?.partitions?.length === topic.evidence?.partition_count && topic.evidence?.offsets;
  const stoodLong =
    row.lag_seconds > 0 && row.stalled_seconds >= Math.min(windowSeconds, topic.stalled_seconds);
  const stuck = blamed || (!namesAll && isStuck(topic) && stoodLong);
  return stuck && [" ", flag("bad", "Stuck")];
}
