// Asks the JSON routes again and again, and says how far their answer can be trusted.

const PATIENCE_SECONDS = 10;
// A proxy may serve the page at /prefix as well as at /prefix/.
const ROOT =
  location.origin + location.pathname.replace(document.body.dataset.route === "/" ? /\/?$/ : /\/[^/]*$/, "/");

/** For each kind of view, the routes that it asks, its heading, and its content, given their answers. */
const VIEWS = {
  groups: { routes: groupsRoutes, heading: () => null, content: groupsView },
  group: { routes: groupRoutes, heading: groupHeading, content: groupView },
  changes: { routes: changesRoutes, heading: changesHeading, content: changesView },
};

let timer = null;
let turn = null;
/** The last answer of the route `status`, and our own clock when it came. */
let exporter = null;
/** For each kind of view, its last answers, with what they are about. */
const heard = {};
/** Why the last refresh failed, if it did. */
let silence = null;

const clusterName = () => here().get("cluster") || exporter.clusters[0].cluster;
const routesNow = () => VIEWS[viewKind()].routes(clusterName());

async function ask(route, signal) {
  const response = await fetch(`${ROOT}api/v1/${route}`, { signal });
  // A commit can be any 64-bit number, and a double would round it.
  const exact = (_, value, context) =>
    value > Number.MAX_SAFE_INTEGER && context ? BigInt(context.source) : value;
  const json = response.headers.get("Content-Type")?.startsWith("application/json");
  const body = json ? JSON.parse(await response.text(), exact) : {};
  if (!json || !(response.ok || "up" in body || response.status === 400))
    throw new Error(`HTTP ${response.status}`);
  return { ok: response.ok, status: response.status, body };
}

async function refresh() {
  clearTimeout(timer);
  turn?.abort();
  const mine = (turn = new AbortController());
  const deadline = setTimeout(
    () => mine.abort(new Error(`silent for ${PATIENCE_SECONDS}s`)),
    PATIENCE_SECONDS * 1000,
  );
  let pause = 2;
  try {
    exporter = { ...(await ask("status", mine.signal)).body, received: Date.now() / 1000 };
    const about = { view: viewName(), routes: routesNow(), time: exporter.now };
    const kind = viewKind();
    const answers = await Promise.all(about.routes.map((route) => ask(route, mine.signal)));
    if (mine !== turn) return;
    heard[kind] = { ...about, answers };
    silence = null;
    pause = Math.min(Math.max(exporter.poll_interval_seconds / 2, 1), 5);
  } catch (error) {
    if (mine !== turn) return;
    silence = error;
  } finally {
    clearTimeout(deadline);
  }
  if (!document.hidden) timer = setTimeout(refresh, pause * 1000);
  document.body.classList.toggle("stale", Boolean(silence));
  render(true);
}

/** The answers to another filter, order or page stand in, but only until the right ones come or fail to. */
function answersToShow(settled) {
  const last = heard[viewKind()];
  if (last?.view !== viewName()) return null;
  return settled && JSON.stringify(last.routes) !== JSON.stringify(routesNow()) ? null : last;
}

/** Also called as soon as the address changes, so that the view and its links never wait for an answer. */
function render(settled) {
  const shown = answersToShow(settled || silence);
  show("silence", silence && silenceBanner(shown));
  if (!exporter) return;
  const cluster = clusterName();
  const subject = viewKind() === "changes" ? "Recent changes" : here().get("group");
  document.title = [subject, cluster, "lagexporter"].filter(Boolean).map(printable).join(" · ");
  byId("home").href = query({ cluster });
  byId("toolbar").hidden = viewKind() !== "groups";
  byId("to-changes").href = query({ view: "changes", ...scopeFields(cluster) });
  show(
    "clusters",
    exporter.clusters.map((each) => each.cluster && clusterTab(each, cluster)),
  );
  renderFreshness();
  const refusal = shown?.answers.find((answer) => answer.status === 400);
  const poll = lastPoll();
  show(
    "banners",
    refusal ? refusalBanner(refusal.body) : poll && [pollBanner(poll), overdueBanner(poll)],
    settingsBanners(exporter),
    shardBanner(exporter.shard),
  );
  const { heading, content } = VIEWS[viewKind()];
  const parts = [
    heading(cluster, shown?.answers[0]),
    shown ? !refusal && content(shown.answers, poll) : silence && empty("This cannot be shown without an answer."),
  ];
  show("content", parts.some(Boolean) && h("div", { "data-key": viewName() }, parts));
  show("footer", footer(cluster));
  arrive(settled);
}

/** The poll that the view's numbers are from, if it has any. */
function lastPoll() {
  const cluster = exporter?.clusters.find((each) => each.cluster === clusterName());
  return cluster && { ...cluster, ...answersToShow(silence)?.answers[0].body };
}

/** It counts on by our clock, so that it is also true while no answer comes. */
function renderFreshness() {
  const poll = lastPoll();
  if (!poll?.timestamp) return show("freshness");
  const ago = (time) => `${duration(exporter.now - time + (Date.now() / 1000 - exporter.received))} ago`;
  if (!poll.up) return show("freshness", poll.last_success ? `Last read ${ago(poll.last_success)}` : "Never read");
  show("freshness", !poll.complete && [flag("warn", "Partial"), " "], `Polled ${ago(poll.timestamp)}`);
}

function silenceBanner(shown) {
  const since = shown && `What you see is from ${clock(shown.time)} and may no longer be true. `;
  return banner("bad", "The exporter is not answering.", since, `Still trying (${silence.message}).`);
}

function refusalBanner({ error }) {
  const way = h("a", { href: "?" }, "Start over");
  return banner("bad", "This address is not valid:", printable(error), ". ", way);
}

function pollBanner({ up, complete, timestamp, problem, last_success: lastRead }) {
  const why = problem && sentence(problem);
  if (timestamp === null) return banner("info", "Starting.", why);
  if (up) return !complete && banner("warn", "Partial data.", why, " Groups may be missing or show as unknown.");
  const since = lastRead
    ? `It was last read at ${clock(lastRead)}. `
    : `It has not been read since the exporter started, at ${clock(exporter.started)}. `;
  return banner("bad", "Kafka could not be read.", since, why, " No lag is shown until it can be read.");
}

function settingsBanners({ reload_failed: failed, bad_policy_files: files }) {
  const why = "The exporter's log says why.";
  const old = "The old ones still apply, and the next start may fail.";
  const kept = "Entries that were last good still apply, until the exporter restarts.";
  return [
    failed && banner("warn", "The settings could not be reloaded.", `${old} ${why}`),
    files.length > 0 &&
      banner(
        "warn",
        files.length > 1 ? `${counted(files.length, "policy file")} are bad:` : "A policy file is bad:",
        named(firstFew(files)),
        `. ${kept} ${why}`,
      ),
  ];
}

function overdueBanner({ timestamp }) {
  const { now, poll_interval_seconds: interval } = exporter;
  const overdue = timestamp && now - timestamp > 3 * interval + 60;
  return (
    overdue &&
    banner(
      "warn",
      "Old data.",
      `The last poll was ${duration(now - timestamp)} ago, and the next has not ended.`,
    )
  );
}

function shardBanner({ index, count }) {
  const text = "It lists only its own share of the groups. The other shards have the rest.";
  return count > 1 && banner("info", `This replica is shard ${index} of ${count}.`, text);
}

function clusterTab({ cluster, up, complete, timestamp }, current) {
  const [tone, trouble] = complete
    ? ["good"]
    : up
      ? ["warn", "partial"]
      : timestamp
        ? ["bad", "unreachable"]
        : ["plain", "starting"];
  const attributes = { href: query({ cluster }), "aria-current": cluster === current && "true" };
  return h(`a.chip.dotted.${tone}`, attributes, named(cluster), trouble && [" ", h("small", trouble)]);
}

function footer(cluster) {
  const json = viewKind() + query(viewKind() === "group" ? groupFields(cluster) : { cluster });
  const interval = exactDuration(exporter.poll_interval_seconds);
  const span = exactDuration(exporter.status_window_seconds);
  return [
    h("span", `Polls every ${interval}, and judges status over a window of ${span}.`),
    h("a", { href: ROOT + exporter.metrics_path.slice(1) }, "Metrics"),
    h("a", { href: `${ROOT}api/v1/${json}` }, "JSON"),
    h("span", `Version ${exporter.version}`),
  ];
}

/** What is on screen is greyed out until the answer comes. */
function catchUp() {
  document.body.classList.add("stale");
  byId("search").value = here().get("search") ?? "";
  render(false);
  refresh();
}

byId("search").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", changed({ search: target.value }));
  render(false);
  turn?.abort();
  turn = null;
  clearTimeout(timer);
  timer = setTimeout(refresh, 120);
});
// A tab in the background asks nothing, so its numbers are old until the next answer.
document.addEventListener("visibilitychange", () => document.hidden || catchUp());
watchAddress(catchUp);
setInterval(renderFreshness, 1000);
catchUp();
