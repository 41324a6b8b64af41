// The pieces that the views are made of.

const unknown = () => h("span.unknown", "unknown");
const none = (why) => h("span.none", { title: why }, "–");
const known = (value, format = digits) => (value === null ? unknown() : format(value));
const named = (text) => h("bdi.name", printable(text));
const aside = (...text) => h("small", text);
const flag = (tone, words) => h(`span.flag.${tone}`, words);
const labelText = (name, value) => named(`${name}=${value}`);
const tags = (labels) => Object.entries(labels).map((label) => [" ", h("span.tag", labelText(...label))]);
const groupLink = (cluster, group) => h("a", { href: query({ cluster, group }) }, named(group));
const empty = (words) => h("p.card.empty", words);
const backLink = (cluster) => h("a.back", { href: listAddress(cluster) }, "← All groups");
const banner = (tone, title, ...text) => h(`p.banner.${tone}`, h("strong", title), " ", text);

function badge(status) {
  return h(`span.badge.${toneOf(status)}`, { title: meaningOf(status) }, capital(spaced(status)));
}

/** Of a group or topic, with whether it is late and why it is behind. */
function statusOf({ status, late, cause }) {
  return [badge(status), late && [" ", flag("bad", "Late")], cause && [" ", aside(causeName(cause))]];
}

/** The lag of a group or topic. Without any commit there is none, which is not the same as unreadable. */
function lagOf(lag, { status, protocol }) {
  if (lag !== null) return digits(lag);
  if (protocol) return none("It consumes nothing");
  return status === "uncommitted" ? h("span.none", "no commits") : unknown();
}

/** An age is a range. Unless both of its ends read the same, it has a sign that says which end this is. */
function age(least, doubt) {
  if (least === null) return unknown();
  if (doubt === null) return least < 1 ? unknown() : `≥ ${duration(least)}`;
  if (doubt < 1 || duration(least) === duration(least + doubt)) return duration(least);
  const most = `≤ ${duration(least + doubt, Math.ceil)}`;
  return least < 1 ? most : [`≥ ${duration(least)}`, " ", h("small.most", most)];
}

/** Of a group or topic. Records that wait for a first commit count, as they do in their partitions' rows. */
function ageOf({ backlog_seconds: least, backlog_uncertainty_seconds: doubt, status, protocol }) {
  if (protocol) return none("It consumes nothing");
  return least === null && status === "uncommitted" ? none("Nothing to read") : age(least, doubt);
}

/** Drawn from zero to at least ten, so that a wobble is no cliff. A poll that could not tell leaves a gap. */
function trendOf({ trend, status }, width = 120, height = 28) {
  const lags = trend.map((lag) => (lag === null ? null : Number(lag)));
  const seen = lags.filter(present);
  if (!seen.length) return null;
  const top = Math.max(...seen, 10);
  const floor = height - 2;
  const step = (width - 4) / Math.max(lags.length - 1, 1);
  const runs = [[]];
  lags.forEach((lag, index) => {
    const x = width - 2 - (lags.length - 1 - index) * step;
    if (lag === null) runs.push([]);
    else runs.at(-1).push([x.toFixed(1), (floor - (lag / top) * (height - 4)).toFixed(1)]);
  });
  const drawn = runs.filter((run) => run.length);
  const line = drawn.map((run) => `M${run.join("L")}h0`).join("");
  const area = drawn.map((run) => `M${run[0][0]},${floor}L${run.join("L")}V${floor}Z`).join("");
  const label = `Lag between ${digits(Math.min(...seen))} and ${digits(Math.max(...seen))} in ${counted(lags.length, "poll")}`;
  return h(
    "span",
    { role: "img", "aria-label": label, title: label },
    h(`svg.trend.${toneOf(status)}`, { viewBox: `0 0 ${width} ${height}`, width, height }, [
      h("path.area", { d: area }),
      h("path.line", { d: line }),
    ]),
  );
}

/**
 * A column is {title, kind, cell(row), total, sort}, or false. `kind` holds its classes, and `sort` is
 * {href, direction}. `keyOf` tells the rows apart from one refresh to the next.
 */
function table(id, title, someColumns, rows, keyOf) {
  const columns = someColumns.filter(present);
  const head = ({ title, kind = "", sort }) =>
    h(
      `th${kind}`,
      { scope: "col", "aria-sort": sort?.direction },
      sort ? h("a", { href: sort.href }, title) : title,
    );
  // On a narrow screen a row is a block, and each cell shows its own title.
  const cell = ({ title, kind = "" }, content) => h(`td${kind}`, { "data-title": title }, content);
  const line = (row) =>
    h(
      "tr",
      { "data-key": keyOf(row) },
      columns.map((column) => cell(column, column.cell(row))),
    );
  const totals =
    columns.some((column) => column.total) && columns.map((column) => cell(column, column.total));
  return h(
    "div.card.scrolls",
    { "data-key": id },
    h(
      "table",
      { id, "aria-label": title, tabindex: -1 },
      h("thead", h("tr", columns.map(head))),
      h("tbody", rows.map(line)),
      totals && h("tfoot", h("tr", totals)),
    ),
  );
}

/** Under a table that begins with only its first few rows. The address holds the choice, in the field `name`. */
const isExpanded = (name) => here().get(name) === "more";

function expander(name, words) {
  const href = changed({ [name]: !isExpanded(name) && "more", page: here().get("page") });
  return h("p.pager", h("span", words), h("a.chip", { href }, isExpanded(name) ? "Show fewer" : "Show more"));
}

/** A column's `sort`. The address names no order for the usual one. */
function sorting(order, usual, direction = "descending") {
  return {
    href: changed({ sort: order !== usual && order }),
    direction: order === (here().get("sort") || usual) && direction,
  };
}

function pager(tableId, total, size, noun) {
  const page = pageNumber();
  const last = Math.max(Math.ceil(total / size), 1);
  if (last === 1 && page === 1) return null;
  const range = `${digits((page - 1) * size + 1)}–${digits(Math.min(page * size, total))} of ${counted(total, noun)}`;
  const turn = (words, to) =>
    h(
      "a.chip",
      { href: to && changed({ page: to }), "aria-disabled": !to && "true", "data-turns": tableId },
      words,
    );
  return h(
    "nav.pager",
    { "aria-label": "Pages", "data-key": "pager" },
    h("span", page > last ? "This page is past the end." : range),
    turn("Previous", page > 1 && Math.min(page - 1, last)),
    turn("Next", page < last && page + 1),
  );
}
