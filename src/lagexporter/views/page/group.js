// One group: its topics, and the table of Kafka's own group tool.

const PARTITIONS_PER_PAGE = 200;

function groupRequest(cluster) {
  return `group${query({ cluster, name: here().get("group"), ...paging(PARTITIONS_PER_PAGE) })}`;
}

function groupHeading(cluster, status) {
  return [
    h("a.back", { href: query({ cluster }) }, "← All groups"),
    h("div.heading", h("h1", named(here().get("group"))), status && badge(status)),
  ];
}

function groupView(group) {
  return [
    groupHeading(group.cluster, group.status),
    h("p.meaning", groupMeaning(group), group.members === 0 && " The group has no active members."),
    h("div", groupWarnings(group)),
    groupFacts(group),
    group.topics.length > 0 && [
      h("h2", "Topics"),
      table("topics", topicColumns(), group.topics),
      h("h2", "Partitions"),
      group.type === "share" &&
        h("p.meaning", "CURRENT-OFFSET is a share group's start offset. LAG counts unacknowledged records."),
      table("partitions", partitionColumns(group), group.partitions),
      pager(group.partition_count, PARTITIONS_PER_PAGE, "partition"),
    ],
  ];
}

function groupMeaning({ protocol, status }) {
  if (protocol === null) return meaningOf(status);
  const kind = protocol === "connect" ? "Kafka Connect workers" : `the protocol ${printable(protocol)}`;
  return `This is a group of ${kind}, which consumes nothing.`;
}

function groupWarnings({ error, unknown_partitions: unread, unavailable_topics: topics }) {
  return [
    error && banner("warn", "Its commits could not be read.", sentence(spaced(error))),
    unread > 0 &&
      banner("warn", `${counted(unread, "partition")} could not be read.`, "So the total lag is unknown."),
    Object.entries(topics).map(([topic, why]) =>
      banner("warn", `Topic ${topic} could not be described.`, sentence(spaced(why))),
    ),
  ];
}

function groupFacts(group) {
  const fact = (title, ...value) => h("div.card", h("dt", title), h("dd", value));
  const aside = (text) => h("small", text);
  return h(
    "dl.facts",
    fact("Total lag", lagOf(group.total_lag, group.status), trendOf(group, 110, 30)),
    fact("Age of the lag", ageOf(group)),
    fact(
      "Members",
      known(group.members),
      group.idle_members > 0 && aside(`${digits(group.idle_members)} idle`),
    ),
    fact("State", group.state.replace(/\B[A-Z]/, " $&"), group.type !== "unknown" && aside(group.type)),
  );
}

function topicColumns() {
  return [
    {
      title: "Topic",
      kind: ".subject",
      cell: (topic) => [named(topic.topic), h("small", topicNotes(topic))],
    },
    { title: "Status", cell: (topic) => badge(topic.status) },
    { title: "Lag", kind: ".number", cell: (topic) => lagOf(topic.lag, topic.status) },
    { title: "Age", kind: ".number", cell: ageOf },
  ];
}

function topicNotes(topic) {
  const notes = [
    topic.lost_offsets > 0 && `${counted(topic.lost_offsets, "offset")} deleted unread`,
    topic.ahead_offsets > 0 && `${counted(topic.ahead_offsets, "offset")} beyond the log end`,
    topic.blocked_offsets > 0 && `an open transaction holds back ${counted(topic.blocked_offsets, "offset")}`,
    topic.uncommitted_partitions > 0 &&
      `${counted(topic.uncommitted_partitions, "partition")} without a commit`,
    topic.uncommitted_backlog > 0 && `${counted(topic.uncommitted_backlog, "offset")} waiting there`,
    ["stalled", "stopped"].includes(topic.status) && `no progress for ${duration(topic.stalled_seconds)}`,
    topic.catch_up_seconds !== null && `catches up in about ${duration(topic.catch_up_seconds)}`,
    (topic.lag > 0 || topic.uncommitted_backlog > 0) &&
      topic.retention_left_seconds !== null &&
      `${duration(topic.retention_left_seconds)} of retention left`,
  ];
  return capital(notes.filter(present).join(" · "));
}

function partitionColumns(group) {
  // A null commit is either one that was never made, or one that could not be read.
  const wholly = new Set(
    group.topics.filter((it) => it.uncommitted_partitions !== null).map((it) => it.topic),
  );
  const uncommitted = (row) => row.current_offset === null && (wholly.has(row.topic) || row.backlog !== null);
  const ofCommit = (field) => (row) => (uncommitted(row) ? none("No commit") : known(row[field]));
  const ofOwner = (field) => (row) => {
    if (row.owner)
      return h("bdi.clipped", { title: printable(row.owner[field]) }, printable(row.owner[field]));
    return group.idle_members === null ? unknown() : none("No member owns it");
  };
  return [
    { title: "GROUP", kind: ".optional", cell: () => h("bdi.clipped", printable(group.group)) },
    { title: "TOPIC", kind: ".topic", cell: (row) => row.topic, total: "Total" },
    { title: "PARTITION", kind: ".number", cell: (row) => String(row.partition) },
    { title: "CURRENT-OFFSET", kind: ".number", cell: ofCommit("current_offset") },
    { title: "LOG-END-OFFSET", kind: ".number", cell: (row) => known(row.log_end_offset) },
    {
      title: "LAG",
      kind: ".number.strong",
      cell: ofCommit("lag"),
      total: lagOf(group.total_lag, group.status),
    },
    { title: "CONSUMER-ID", kind: ".owner", cell: ofOwner("consumer_id") },
    { title: "HOST", cell: ofOwner("host") },
    { title: "CLIENT-ID", cell: ofOwner("client_id") },
  ];
}
