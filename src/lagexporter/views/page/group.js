// One group: how it stands, why it is behind, and its topics.

const MOST_CAUSES = 3;

/** What the routes need to find the group, or one topic of it, that the address names. */
const groupFields = (cluster) => ({ cluster, name: here().get("group"), topic: here().get("topic") });

function groupRoutes(cluster) {
  const { name: group, topic } = groupFields(cluster);
  const partitions = { sort: here().get("sort") || "attention", ...paging(PARTITIONS_PER_PAGE) };
  return [
    `group${query({ ...groupFields(cluster), ...partitions })}`,
    `changes${query({ cluster, group, topic })}`,
  ];
}

function groupHeading(cluster, answer) {
  const group = answer?.ok && answer.body;
  const topic = here().get("topic");
  const labelLink = ([name, value]) =>
    h(
      "a.tag",
      { href: query({ cluster, label: `${name}=${value}` }), "data-key": name },
      labelText(name, value),
    );
  return h(
    "div",
    { "data-key": "heading" },
    backLink(cluster),
    h(
      "div.heading",
      h("h1", { tabindex: -1 }, named(here().get("group"))),
      group && [
        badge(group.status),
        group.late && flag("bad", "Late"),
        Object.entries(group.labels).map(labelLink),
      ],
    ),
    topic &&
      h(
        "p.scope",
        "Only the topic ",
        h("b", named(topic)),
        ". ",
        h("a", { href: changed({ topic: null }) }, "Show all topics"),
      ),
  );
}

function groupView([{ ok, status, body: group }, history], poll) {
  const troubles = troublesSection(history.body.changes, poll);
  if (!ok) {
    const absence = status === 404 ? sentence(group.error) : "Nothing is known about this group now.";
    return [empty(absence), history.body.changes.length > 0 && troubles];
  }
  const hasTopics = group.topics.length > 0;
  return [
    h("p.meaning", groupMeaning(group), group.members === 0 && group.type !== "mirror" && " The group has no active members."),
    h("div", groupWarnings(group), causes(group.topics)),
    groupFacts(group),
    hasTopics && [
      h("h2", "Topics"),
      table("topics", "Topics", topicColumns(group), group.topics, (it) => it.topic),
    ],
    troubles,
    hasTopics && [membersSection(group), partitionsSection(group, exporter.status_window_seconds)],
  ];
}

function groupMeaning({ protocol, status, total_lag: lag }) {
  if (protocol !== null) return `This is a group of ${protocolName(protocol)}, which consumes nothing.`;
  if (status !== "caught_up") return meaningOf(status);
  if (!lag) return "There is no backlog.";
  return `Its lag of ${digits(lag)} is within the tolerance, or holds nothing that it could read.`;
}

function groupWarnings({ error, members, type, unknown_partitions: unread, unavailable_topics: topics }) {
  const streams = "Kafka describes a Streams group only with Describe on all of its topics.";
  return [
    error && banner("warn", "Its commits could not be read.", sentence(spaced(error))),
    !error &&
      members === null &&
      banner("warn", "Its members could not be read.", type === "streams" && streams),
    unread > 0 &&
      banner("warn", `${counted(unread, "partition")} could not be read.`, "So the total lag is unknown."),
    Object.entries(topics).map(([topic, why]) =>
      banner("warn", `Topic ${topic} could not be described.`, sentence(spaced(why))),
    ),
  ];
}

/** Worst first. A group that died on fifty topics has one cause, and it is said once. */
function causes(topics) {
  const rank = (topic) => Object.keys(STATUSES).indexOf(topic.status);
  const alike = new Map();
  for (const topic of topics.filter((it) => it.advice).sort((a, b) => rank(a) - rank(b))) {
    const words = topic.finding + topic.advice;
    alike.set(words, [...(alike.get(words) ?? []), topic]);
  }
  return [
    [...alike.values()].slice(0, MOST_CAUSES).map(causeCard),
    alike.size > MOST_CAUSES && h("p.meaning", "More topics are behind. Open one below to see why."),
  ];
}

function causeCard([{ topic, status, late, cause, finding, advice }, ...others]) {
  const [, words, command] = printable(advice).match(/^(.*?)(?: (kafka-\S+\.sh .*))?$/);
  return h(
    `section.banner.cause.${late ? "bad" : toneOf(status)}`,
    h(
      "h2",
      `${causeName(cause ?? status)} on ${topic}`,
      others.length > 0 && ` and ${counted(others.length, "other topic")}`,
    ),
    h("p", printable(finding)),
    h("p", h("b", words), command && [" ", h("code", command)]),
  );
}

function groupFacts(group) {
  const fact = (title, ...value) => h("div.card", h("dt", title), h("dd", value));
  const needed = group.members_needed;
  // The figure ends at the number of partitions. Beside a cause, that would read as "it has enough".
  const tellsNeed = needed !== null && (needed > group.members || !group.cause);
  return h(
    "dl.facts",
    group.protocol === null && [
      fact("Total lag", lagOf(group.total_lag, group), trendOf(group, 110, 30)),
      fact("Oldest unread", ageOf(group)),
    ],
    fact(
      "Members",
      known(group.members),
      group.idle_members > 0 && aside(`${digits(group.idle_members)} idle`),
      tellsNeed && aside(`needs ${digits(needed)}`),
    ),
    fact(
      "State",
      group.state.replace(/\B[A-Z]/, " $&"),
      group.type !== "unknown" && aside(`${group.type} group`),
      group.rebalances > 0 && aside(`${counted(group.rebalances, "rebalance")} seen`),
    ),
  );
}

function topicColumns({ cluster, topics }) {
  const name = ({ topic }) =>
    topics.length > 1 ? h("a", { href: changed({ topic }) }, named(topic)) : named(topic);
  const readers = ({ topic }) => h("a", { href: query({ cluster, topic }) }, "Show all");
  const rateOf = (field) => (topic) =>
    topic.lag === null && topic.status === "uncommitted" ? none("No commits") : known(topic[field], rate);
  return [
    { title: "Topic", kind: ".subject", cell: (topic) => [name(topic), aside(topicNotes(topic))] },
    { title: "Status", kind: ".status", cell: statusOf },
    { title: "Lag", kind: ".number", cell: (topic) => lagOf(topic.lag, topic) },
    { title: "Age", kind: ".number", cell: ageOf },
    topics.some((it) => it.objective_seconds !== null) && {
      title: "Objective",
      kind: ".number",
      cell: objectiveOf,
    },
    { title: "Input/s", kind: ".number", cell: rateOf("input_rate") },
    { title: "Output/s", kind: ".number", cell: rateOf("output_rate") },
    { title: "Readers", kind: ".number", cell: readers },
  ];
}

function objectiveOf({ objective_seconds: objective, late }) {
  if (objective === null) return none("No objective");
  return [exactDuration(objective), " ", aside(late === null ? "cannot tell" : late ? "missed" : "met")];
}

function topicNotes(topic) {
  const notes = [
    topic.lost_offsets > 0 && `${counted(topic.lost_offsets, "offset")} deleted unread`,
    topic.overtaken > 0 && `overtaken by retention in ${counted(topic.overtaken, "poll")}`,
    topic.time_to_loss_seconds > 0 && `loses records in about ${duration(topic.time_to_loss_seconds)}`,
    topic.ahead_offsets > 0 && `${counted(topic.ahead_offsets, "offset")} beyond the log end`,
    topic.blocked_offsets > 0 && `an open transaction holds back ${counted(topic.blocked_offsets, "offset")}`,
    topic.uncommitted_partitions > 0 &&
      `${counted(topic.uncommitted_partitions, "partition")} without a commit`,
    topic.uncommitted_backlog > 0 && `${counted(topic.uncommitted_backlog, "offset")} waiting there`,
    isStuck(topic) && `a commit has stood for ${duration(topic.stalled_seconds)}`,
    topic.catch_up_seconds !== null && `catches up in about ${duration(topic.catch_up_seconds)}`,
    (topic.lag > 0 || topic.uncommitted_backlog > 0) &&
      topic.retention_left_seconds !== null &&
      `${duration(topic.retention_left_seconds)} of retention left`,
    topic.alerts === "none" && "its policy turns alerts off",
  ];
  return capital(notes.filter(present).join(" · "));
}
