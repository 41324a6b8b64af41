// Asks the JSON routes again and again, and says how far their answer can be trusted.

const PATIENCE_SECONDS = 10;
// A proxy may serve the page at /prefix as well as at /prefix/.
const ROOT =
  location.origin + location.pathname.replace(document.body.dataset.route === "/" ? /\/?$/ : /\/[^/]*$/, "/");

let timer = null;
let turn = null;
/** The last answer: the exporter's clock and ours when it came, and the poll that it told of. */
let last = null;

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
    const exporter = (await ask("status", mine.signal)).body;
    const cluster = here().get("cluster") || exporter.clusters[0].cluster;
    const answer = await ask(
      here().get("group") ? groupRequest(cluster) : groupsRequest(cluster),
      mine.signal,
    );
    if (mine !== turn) return;
    render(exporter, cluster, answer);
    pause = Math.min(Math.max(exporter.poll_interval_seconds / 2, 1), 5);
  } catch (error) {
    if (mine !== turn) return;
    renderSilence(error);
  } finally {
    clearTimeout(deadline);
  }
  if (!document.hidden) timer = setTimeout(refresh, pause * 1000);
}

function render(exporter, cluster, answer) {
  const group = here().get("group");
  const { body } = answer;
  last = { now: exporter.now, received: Date.now() / 1000, poll: body };
  document.title = [group, cluster, "lagexporter"].filter(Boolean).map(printable).join(" · ");
  document.body.classList.remove("stale");
  byId("home").href = query({ cluster });
  byId("toolbar").hidden = Boolean(group);
  show("silence");
  show(
    "clusters",
    exporter.clusters.map((each) => each.cluster && clusterTab(each, cluster)),
  );
  renderFreshness();
  show("banners", pollBanner(answer), overdueBanner(exporter, body), shardBanner(exporter.shard));
  const content = view(exporter, cluster, answer);
  show("content", content && h("div", { "data-key": viewName() }, content));
  show("footer", footer(exporter, cluster));
  arrive();
}

function view(exporter, cluster, answer) {
  if (!here().get("group")) return answer.ok && groupsView(answer.body);
  return answer.ok ? groupView(answer.body, exporter) : [groupHeading(cluster), absence(answer)];
}

/** It counts on by our clock, so that it is also true while no answer comes. */
function renderFreshness() {
  if (!last?.poll.timestamp) return show("freshness");
  const { now, received, poll } = last;
  const age = now - poll.timestamp + (Date.now() / 1000 - received);
  show(
    "freshness",
    poll.up && !poll.complete && [flag("warn", "Partial"), " "],
    `Polled ${duration(age)} ago`,
  );
}

function renderSilence(error) {
  const since = last && `What you see is from ${clock(last.now)} and may no longer be true. `;
  document.body.classList.add("stale");
  show("silence", banner("bad", "The exporter is not answering.", since, `Still trying (${error.message}).`));
}

function pollBanner({ status, body }) {
  const problem = body.problem && sentence(body.problem);
  if (status === 400)
    return banner(
      "bad",
      "This address is not valid:",
      printable(body.error),
      ". ",
      h("a", { href: "?" }, "Start over"),
    );
  if (body.timestamp === null) return banner("info", "Starting.", problem);
  if (!body.up)
    return banner("bad", "Kafka could not be read.", problem, " No numbers are shown until it can be read.");
  return (
    !body.complete && banner("warn", "Partial data.", problem, " Groups may be missing or show as unknown.")
  );
}

function overdueBanner({ now, poll_interval_seconds: interval }, { timestamp }) {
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

function absence({ status, body }) {
  return (
    status !== 400 &&
    h("p.card.empty", status === 404 ? sentence(body.error) : "Nothing is known about this group now.")
  );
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

function footer(exporter, cluster) {
  const json = here().get("group") ? `group${query(groupFields(cluster))}` : `groups${query({ cluster })}`;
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
  refresh();
}

byId("search").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", changed({ search: target.value }));
  clearTimeout(timer);
  timer = setTimeout(refresh, 120);
});
// A tab in the background asks nothing, so its numbers are old until the next answer.
document.addEventListener("visibilitychange", () => document.hidden || catchUp());
watchAddress(catchUp);
setInterval(renderFreshness, 1000);
catchUp();
