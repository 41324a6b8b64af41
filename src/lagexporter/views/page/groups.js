// The list of groups.

const GROUPS_PER_PAGE = 50;
const USUAL_ORDER = "attention";

/** A status keeps its chip once it has had one. Chips that came and went would push the rows about. */
const statusesSeen = new Set();

function groupsRequest(cluster) {
  const asked = here();
  return `groups${query({
    cluster,
    search: asked.get("search")?.replace(/^ +$/, printable), // To the route, spaces alone are no search.
    status: asked.getAll("status"),
    label: asked.getAll("label"),
    sort: asked.get("sort") || USUAL_ORDER,
    ...paging(GROUPS_PER_PAGE),
  })}`;
}

function groupsView(answer) {
  if (!answer.group_count) {
    return h(
      "p.card.empty",
      "No consumer groups are visible. If there are some, check the filters and grant Describe.",
    );
  }
  return [
    h("div.filters", statusFilter(answer), h("div.labels", labelFilters(answer.label_values))),
    answer.matching
      ? table("groups", "Consumer groups", groupColumns(answer.cluster), answer.groups, (it) => it.group)
      : h("p.card.empty", "No group matches."),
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

/** Also for a label that only the address names, or that filter could not be seen or taken off. */
function labelFilters(values) {
  const inAddress = here()
    .getAll("label")
    .filter(Boolean)
    .map((label) => label.split("=")[0]);
  const listed = new Map(Object.entries(values));
  return [...new Set([...listed.keys(), ...inAddress])].map((name) =>
    labelFilter(name, listed.get(name) ?? []),
  );
}

/** Each option's value is the address that it leads to. */
function labelFilter(name, values) {
  const prefix = `${name}=`;
  const labels = here().getAll("label");
  const others = labels.filter((label) => !label.startsWith(prefix));
  const chosen = labels
    .filter((label) => label.startsWith(prefix))
    .map((label) => label.slice(prefix.length));
  const choices = [[], ...values.map((value) => [value]), [""], chosen];
  const distinct = new Map(choices.map((choice) => [JSON.stringify(choice), choice]));
  const option = (choice) =>
    h(
      "option",
      {
        value: changed({ label: [...others, ...choice.map((value) => prefix + value)] }),
        selected: choice === chosen && "",
      },
      choice.map((value) => printable(value) || "(none)").join(" or ") || "All",
    );
  return h("label", { "data-key": name }, named(name), h("select", [...distinct.values()].map(option)));
}

function groupColumns(cluster) {
  const by = (sort, direction = "descending") => ({
    href: changed({ sort: sort !== USUAL_ORDER && sort }),
    direction: sort === (here().get("sort") || USUAL_ORDER) && direction,
  });
  const link = (group) => h("a", { href: query({ cluster, group: group.group }) }, named(group.group));
  return [
    {
      title: "Group",
      sort: by("name", "ascending"),
      kind: ".subject",
      cell: (group) => [link(group), groupNotes(group)],
    },
    { title: "Status", sort: by(USUAL_ORDER), kind: ".status", cell: statusOf },
    { title: "Lag", sort: by("lag"), kind: ".number", cell: (group) => lagOf(group.total_lag, group) },
    { title: "Age", sort: by("age"), kind: ".number", cell: ageOf },
    { title: "Members", kind: ".number.optional", cell: (group) => known(group.members) },
    { title: "Trend", kind: ".chart.optional", cell: (group) => trendOf(group) },
  ];
}

function groupNotes({ topic_names: names, protocol, labels }) {
  return aside(
    protocol !== null && `${capital(protocolName(protocol))}: consumes nothing`,
    names.slice(0, 3).join(", "),
    names.length > 3 && ` and ${digits(names.length - 3)} more`,
    Object.entries(labels).map((label) => [" ", h("span.tag", labelText(...label))]),
  );
}
