// What has happened: the troubles of one group, and the recent changes of all.

const CHANGES_PER_PAGE = 50;
const TROUBLES_AT_FIRST = 5;

const lossFlag = () => [" ", flag("bad", "Lost records")];

/** A trouble that has not ended is known to have lasted only until Kafka was last read. */
function lengthOf(start, end, poll) {
  if (end !== null) return duration(end - start);
  const lastRead = poll.up ? poll.timestamp : (poll.last_success ?? start);
  return [duration(lastRead - start), " ", aside(poll.up ? "and goes on" : "when last seen")];
}

/** Newest first. The changes on a topic are one trouble, until one of them is out of trouble. */
function troublesIn(changes) {
  const open = new Map();
  const troubles = [];
  for (const change of [...changes].reverse()) {
    const { topic, timestamp, trouble: inTrouble, loss, until } = change;
    if (!inTrouble) open.delete(topic);
    if (!inTrouble && !loss) continue;
    const trouble = open.get(topic) ?? { topic, start: timestamp, steps: [] };
    if (!trouble.steps.length) troubles.unshift(trouble);
    trouble.steps.push(change);
    trouble.end = inTrouble ? until : timestamp;
    if (inTrouble) open.set(topic, trouble);
  }
  return troubles;
}

/** Its worst status, and its causes in their order. */
function summaryOf({ start, end, steps }) {
  const causes = [...new Set(steps.map((step) => step.cause).filter(Boolean))];
  const clear = causes.filter((cause) => cause !== "unclear");
  return {
    start,
    end,
    status: Object.keys(STATUSES).find((status) => steps.some((step) => step.status === status)),
    late: steps.some((step) => step.late),
    loss: steps.some((step) => step.loss),
    causes: clear.length ? clear : causes,
  };
}

/** A group that died on fifty topics had one trouble. */
function onAllTopics(troubles) {
  const alike = new Map();
  for (const trouble of troubles) {
    const summary = summaryOf(trouble);
    const key = JSON.stringify(summary);
    alike.set(key, { ...summary, topics: [...(alike.get(key)?.topics ?? []), trouble.topic].sort() });
  }
  return [...alike.values()];
}

function troublesSection(changes, poll) {
  const troubles = onAllTopics(troublesIn(changes));
  const shown = isExpanded("troubles") ? troubles : troubles.slice(0, TROUBLES_AT_FIRST);
  const first = shown.at(-1)?.start;
  const causesOf = ({ causes, status }) =>
    causes.map(causeName).join(" → ") || (status === "ahead" ? "A commit beyond the log end" : none("None was found"));
  const columns = [
    { title: "Start", kind: ".strong", cell: (it) => clock(it.start) },
    { title: "Length", kind: ".number", cell: (it) => lengthOf(it.start, it.end, poll) },
    { title: "Worst status", kind: ".status", cell: (it) => [statusOf(it), it.loss && lossFlag()] },
    { title: "Cause", kind: ".subject", cell: (it) => [causesOf(it), " ", aside(firstFew(it.topics))] },
    { title: `From ${clock(first)} to now`, kind: ".chart", cell: (it) => stretch(it, first, exporter.now) },
  ];
  const keyOf = (trouble) => `${trouble.start} ${trouble.topics[0]}`;
  return h(
    "section",
    { "data-key": "troubles" },
    h("h2", "Troubles"),
    shown.length ? table("troubles", "Troubles", columns, shown, keyOf) : h("p.none", "None is on record."),
    troubles.length > TROUBLES_AT_FIRST &&
      expander("troubles", `The latest ${shown.length} of ${counted(troubles.length, "trouble")}`),
  );
}

/** Where a trouble lies on a line from `first` to `now`. The row's other cells say the same in words. */
function stretch({ start, end, status, late }, first, now, width = 240) {
  const x = (time) => (4 + ((time - first) / Math.max(now - first, 1)) * (width - 8)).toFixed(1);
  return h(
    `svg.stretch.${late ? "bad" : toneOf(status)}`,
    { viewBox: `0 0 ${width} 12`, width, height: 12, "aria-hidden": "true" },
    h("path.track", { d: `M4,6H${width - 4}` }),
    h("path", { d: `M${x(start)},6H${x(end ?? now)}` }),
  );
}

/** The list is asked only for its menus. */
function changesRoutes(cluster) {
  return [
    `changes${query({ ...scopeFields(cluster), ...paging(CHANGES_PER_PAGE) })}`,
    `groups${query({ cluster, limit: "0" })}`,
  ];
}

function changesHeading(cluster) {
  const title = h("div.heading", h("h1", { tabindex: -1 }, "Recent changes"));
  return h("div", { "data-key": "heading" }, backLink(cluster), title);
}

function changesView([{ body: answer }, list], poll) {
  const lasted = (it) => (it.trouble ? lengthOf(it.timestamp, it.until, poll) : none("It is no trouble"));
  const subject = (it) => [groupLink(answer.cluster, it.group), aside(it.topic, tags(it.labels))];
  const columns = [
    { title: "Group", kind: ".subject", cell: subject },
    { title: "Became", kind: ".status", cell: changeOf },
    { title: "At", cell: (change) => clock(change.timestamp) },
    { title: "For", kind: ".number", cell: lasted },
    { title: "Lag then", kind: ".number", cell: ({ lag }) => (lag === null ? none("No lag") : digits(lag)) },
  ];
  const keyOf = (change) => JSON.stringify([change.timestamp, change.group, change.topic]);
  return [
    h("p.meaning", "Each time that a group got into or out of trouble, or its trouble changed. Newest first."),
    h("div.filters", h("div.narrowing", menus(list.body))),
    answer.matching
      ? table("changes", "Recent changes", columns, answer.changes, keyOf)
      : empty("No change is on record."),
    pager("changes", answer.matching, CHANGES_PER_PAGE, "change"),
  ];
}

function changeOf(change) {
  const { status, trouble, loss } = change;
  if (status === null) return [h("span.badge.plain", "Gone"), " ", aside("It no longer has this topic")];
  return [statusOf(change), loss ? lossFlag() : !trouble && [" ", aside("Out of trouble")]];
}
