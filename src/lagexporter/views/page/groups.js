// The list of groups.

const GROUPS_PER_PAGE = 50;

function groupsRequest(cluster) {
  const { search, status, sort } = Object.fromEntries(here());
  return `groups${query({ cluster, search, status, sort, ...paging(GROUPS_PER_PAGE) })}`;
}

function groupsView(answer) {
  if (!answer.group_count) {
    return h(
      "p.card.empty",
      "No consumer groups are visible. If there are some, check the filters and grant Describe.",
    );
  }
  return [
    statusFilter(answer),
    answer.matching
      ? table("groups", groupColumns(answer.cluster), answer.groups)
      : h("p.card.empty", "No group matches."),
    pager(answer.matching, GROUPS_PER_PAGE, "group"),
  ];
}

function statusFilter({ statuses, group_count: all }) {
  const chosen = here().get("status");
  const chip = (status, words, count) =>
    h(
      status ? `a.chip.dotted.${toneOf(status)}` : "a.chip",
      {
        href: changed({ status }),
        "aria-current": status === chosen && "true",
        title: status && meaningOf(status),
      },
      words,
      " ",
      h("b", digits(count)),
    );
  const occurring = Object.entries(statuses).filter(([status, count]) => count || status === chosen);
  return h(
    "nav.chips",
    { "aria-label": "Statuses" },
    chip(null, "All", all),
    occurring.map(([status, count]) => chip(status, capital(spaced(status)), count)),
  );
}

function groupColumns(cluster) {
  const by = (sort, words, direction = "descending") => ({
    title: h("a", { href: changed({ sort }) }, words),
    sorted: sort === (here().get("sort") ?? "status") && direction,
  });
  const link = (group) => h("a", { href: query({ cluster, group: group.group }) }, named(group.group));
  return [
    {
      ...by("name", "Group", "ascending"),
      kind: ".subject",
      cell: (group) => [link(group), topicList(group)],
    },
    { ...by("status", "Status"), cell: (group) => badge(group.status) },
    { ...by("lag", "Lag"), kind: ".number", cell: (group) => lagOf(group.total_lag, group.status) },
    { ...by("age", "Age"), kind: ".number", cell: ageOf },
    { title: "Members", kind: ".number.optional", cell: (group) => known(group.members) },
    { title: "Trend", kind: ".chart.optional", cell: (group) => trendOf(group) },
  ];
}

function topicList({ topic_names: names }) {
  return h(
    "small",
    names.slice(0, 3).join(", "),
    names.length > 3 && ` and ${digits(names.length - 3)} more`,
  );
}
