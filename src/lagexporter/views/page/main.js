// Asks the JSON routes again and again, and says how far their answer can be trusted.

const PATIENCE_SECONDS = 10;
// A proxy may serve the page at /prefix as well as at /prefix/.
const ROOT =
  location.origin + location.pathname.replace(document.body.dataset.route === "/" ? /\/?$/ : /\/[^/]*$/, "/");

let timer = null;
let turn = null;
let lastAnswered = null;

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
  const { ok, body } = answer;
  lastAnswered = exporter.now;
  document.title = [group, cluster, "lagexporter"].filter(Boolean).map(printable).join(" · ");
  document.body.classList.remove("stale");
  byId("home").href = query({ cluster });
  byId("toolbar").hidden = Boolean(group);
  show("silence");
  show(
    "clusters",
    exporter.clusters.map((each) => each.cluster && clusterTab(each, cluster)),
  );
  show("freshness", body.timestamp && `Polled ${duration(exporter.now - body.timestamp)} ago`);
  show("banners", pollBanner(answer), overdueBanner(exporter, body), shardBanner(exporter.shard));
  show(
    "content",
    group ? (ok ? groupView(body) : [groupHeading(cluster), absence(answer)]) : ok && groupsView(body),
  );
  show("footer", footer(exporter, cluster));
}

function renderSilence(error) {
  const since = lastAnswered && `What you see is from ${clock(lastAnswered)} and may no longer be true. `;
  document.body.classList.add("stale");
  show("freshness", "No answer");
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
  const group = here().get("group");
  const json = group ? `group${query({ cluster, name: group })}` : `groups${query({ cluster })}`;
  const interval = exporter.poll_interval_seconds;
  return [
    h(
      "span",
      `Polls every ${interval < 1 ? `${interval}s` : duration(interval)}, and judges status over a window of ${duration(exporter.status_window_seconds)}.`,
    ),
    h("a", { href: ROOT + exporter.metrics_path.slice(1) }, "Metrics"),
    h("a", { href: `${ROOT}api/v1/${json}` }, "JSON"),
    h("span", `Version ${exporter.version}`),
  ];
}

byId("search").value = here().get("search") ?? "";
byId("search").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", changed({ search: target.value }));
  clearTimeout(timer);
  timer = setTimeout(refresh, 120);
});
// A tab in the background asks nothing, so its numbers are old until the next answer.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  document.body.classList.add("stale");
  refresh();
});
refresh();
