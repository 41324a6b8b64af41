// The list of groups.

const GROUPS_PER_PAGE = 50;
const USUAL_ORDER = "attention";

/** A status keeps its chip once it has had one. Chips that came and went would push the rows about. */
const statusesSeen = new Set();

/** What the menus choose. It holds for the list and for the recent changes alike. */
const scopeFields = (cluster) => ({ cluster, label: here().getAll("label"), topic: here().get("topic") });

function groupsRoutes(cluster) {
  const asked = here();
  const fields = {
    ...scopeFields(cluster),
    search: asked.get("search")?.replace(/^ +$/, printable), // To the route, spaces alone are no search.
    status: asked.getAll("status"),
    late: asked.get("late"),
    unused: asked.get("unused"),
    sort: asked.get("sort") || USUAL_ORDER,
    ...paging(GROUPS_PER_PAGE),
  };
  return [`groups${query(fields)}`];
}

function groupsView([{ ok, body: answer }]) {
  if (!ok) return null;
  if (!answer.group_count)
    return empty("No consumer groups are visible. If there are some, check the filters and grant Describe.");
  return [
    h("div.filters", statusFilter(answer), h("div.narrowing", switches(answer), menus(answer))),
    answer.matching
      ? table("groups", "Consumer groups", groupColumns(answer.cluster), answer.groups, (it) => it.group)
      : empty("No group matches."),
    pager("groups", answer.matching, GROUPS_PER_PAGE, "group"),
  ];
}

function statusFilter({ statuses, matching_statuses: counts }) {
  const chosen = here().getAll("status").filter(Boolean);
  for (const status in statuses) if (statuses[status] || chosen.includes(status)) statusesSeen.add(status);
  const chip = (status, words, count) =>
    h(
      status ? `a.chip.dotted.${count ? toneOf(status) : "plain"}` : "a.chip",
      {
        href: changed({ status }),
        "aria-current": (status ? chosen.includes(status) : !chosen.length) && "true",
        title: status && meaningOf(status),
        "data-key": status,
      },
      words,
      " ",
      h("b", digits(count)),
    );
  const all = Object.values(counts).reduce((sum, count) => sum + count);
  return h(
    "nav.chips",
    { "aria-label": "Statuses" },
    chip(null, "All", all),
    Object.keys(counts)
      .filter((status) => statusesSeen.has(status))
      .map((status) => chip(status, capital(spaced(status)), counts[status])),
  );
}

/** Unlike the statuses, each of these is on or off by itself. */
function switches({ matching_late: late, matching_unused: unused }) {
  const chip = (name, count, title) => {
    const on = here().get(name) === "true";
    const attributes = { href: changed({ [name]: !on && "true" }), "aria-current": on && "true", title };
    return h("a.chip", attributes, capital(name), " ", h("b", digits(count)));
  };
  return h(
    "nav.switches",
    { "aria-label": "Only late or unused groups" },
    chip("late", late, "Its backlog is older than its objective."),
    chip("unused", unused, "It has no members, and was not seen to have one or to commit in the last day."),
  );
}

/** Also for a label that only the address names, or that filter could not be seen or taken off. */
function menus({ label_values: values = {}, topic_names: topics = [] }) {
  const inAddress = here()
    .getAll("label")
    .filter(Boolean)
    .map((label) => label.split("=")[0]);
  const listed = new Map(Object.entries(values));
  const labels = [...new Set([...listed.keys(), ...inAddress])];
  const topic = here().getAll("topic").filter(Boolean);
  return [
    labels.map((name) => labelMenu(name, listed.get(name) ?? [])),
    menu("Topic", topics, topic, (choice) => ({ topic: choice })),
  ];
}

function labelMenu(name, values) {
  const prefix = `${name}=`;
  const labels = here().getAll("label");
  const others = labels.filter((label) => !label.startsWith(prefix));
  const chosen = labels
    .filter((label) => label.startsWith(prefix))
    .map((label) => label.slice(prefix.length));
  const fieldsOf = (choice) => ({ label: [...others, ...choice.map((value) => prefix + value)] });
  return menu(name, [...values, ""], chosen, fieldsOf);
}

/** A choice is a list of values. Each option's value is the address that it leads to. */
function menu(title, values, chosen, fieldsOf) {
  const choices = [[], ...values.map((value) => [value]), chosen];
  const distinct = new Map(choices.map((choice) => [JSON.stringify(choice), choice]));
  const option = (choice) =>
    h(
      "option",
      { value: changed(fieldsOf(choice)), selected: choice === chosen && "" },
      choice.map((value) => printable(value) || "(none)").join(" or ") || "All",
    );
  return h("label", { "data-key": title }, named(title), h("select", [...distinct.values()].map(option)));
}

function groupColumns(cluster) {
  const by = (order, direction) => sorting(order, USUAL_ORDER, direction);
  return [
    {
      title: "Group",
      sort: by("name", "ascending"),
      kind: ".subject",
      cell: (group) => [groupLink(cluster, group.group), groupNotes(group)],
    },
    { title: "Status", sort: by(USUAL_ORDER), kind: ".status", cell: statusOf },
    { title: "Lag", sort: by("lag"), kind: ".number", cell: (group) => lagOf(group.total_lag, group) },
    { title: "Age", sort: by("age"), kind: ".number", cell: ageOf },
    { title: "Members", kind: ".number.optional", cell: (group) => known(group.members) },
    { title: "Trend", kind: ".chart", cell: (group) => trendOf(group) },
  ];
}

function groupNotes({ topic_names: names, protocol, labels }) {
  return aside(
    protocol !== null && `${capital(protocolName(protocol))}: consumes nothing`,
    firstFew(names),
    tags(labels),
  );
}
