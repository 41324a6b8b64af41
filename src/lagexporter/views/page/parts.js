// The pieces that both views are made of. All of the page's state is in its address.

const here = () => new URLSearchParams(location.search);

/** A query of the fields that have a value. */
function query(fields) {
  return `?${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

/** This view with some fields changed, on its first page unless they say otherwise. */
const changed = (fields) => query({ ...Object.fromEntries(here()), page: null, ...fields });
const pageNumber = () => (/^[1-9]\d{0,5}$/.test(here().get("page")) ? Number(here().get("page")) : 1);
const paging = (size) => ({ limit: size, offset: (pageNumber() - 1) * size });

const unknown = () => h("span.unknown", "unknown");
const none = (why) => h("span.none", { title: why }, "–");
const known = (value, format = digits) => (value === null ? unknown() : format(value));
const named = (text) => h("bdi.name", printable(text));
const banner = (tone, title, ...text) => h(`p.banner.${tone}`, h("strong", title), " ", text);

function badge(status) {
  return h(`span.badge.${toneOf(status)}`, { title: meaningOf(status) }, capital(spaced(status)));
}

/** The lag of a group or topic. Without any commit there is none, which is not the same as unreadable. */
function lagOf(lag, status) {
  return lag === null && status === "uncommitted" ? h("span.none", "no commits") : known(lag);
}

function ageOf({ lag_seconds: least, lag_uncertainty_seconds: doubt, status }) {
  if (least === null) return status === "uncommitted" ? none("No commits") : unknown();
  const title = doubt === null ? "Or older" : `At most ${duration(least + doubt)}`;
  const loose = doubt === null || doubt > Math.max(least / 10, 60);
  return h("span", { title }, loose && "≥ ", duration(least));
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

/** A column is {title, kind, cell(row), total, sorted}; `kind` holds its classes. */
function table(id, columns, rows) {
  const line = (tag, content, attributes = () => ({})) =>
    h(
      "tr",
      columns.map((column) => h(tag + (column.kind ?? ""), attributes(column), content(column))),
    );
  const head = line(
    "th",
    (column) => column.title,
    (column) => ({ scope: "col", "aria-sort": column.sorted }),
  );
  const body = rows.map((row) => line("td", (column) => column.cell(row)));
  const foot =
    columns.some((column) => column.total) &&
    h(
      "tfoot",
      line("td", (column) => column.total),
    );
  return h("div.card.scrolls", h("table", { id }, h("thead", head), h("tbody", body), foot));
}

function pager(total, size, noun) {
  const page = pageNumber();
  const last = Math.max(Math.ceil(total / size), 1);
  if (last === 1 && page === 1) return null;
  const range = `${digits((page - 1) * size + 1)}–${digits(Math.min(page * size, total))} of ${counted(total, noun)}`;
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span", page > last ? "This page is past the end." : range),
    h("a.chip", { href: page > 1 && changed({ page: Math.min(page - 1, last) }) }, "Previous"),
    h("a.chip", { href: page < last && changed({ page: page + 1 }) }, "Next"),
  );
}
