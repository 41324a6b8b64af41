// The address says what the page shows. Links change it without a reload, and going back finds the place again.

const here = () => new URLSearchParams(location.search);

/** A query of the fields that have a value. A list repeats its field. */
function query(fields) {
  const pairs = Object.entries(fields).flatMap(([name, values]) => [values].flat().map((it) => [name, it]));
  return `?${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

/** This view with some fields changed, on its first page unless they say otherwise. */
function changed(fields) {
  const now = here();
  const kept = Object.fromEntries([...now.keys()].map((name) => [name, now.getAll(name)]));
  return query({ ...kept, page: null, ...fields });
}

const pageNumber = () => (/^[1-9]\d{0,5}$/.test(here().get("page")) ? Number(here().get("page")) : 1);
const paging = (size) => ({ limit: size, offset: (pageNumber() - 1) * size });

const viewKind = (fields = here()) =>
  fields.get("group") ? "group" : fields.get("view") === "changes" ? "changes" : "groups";

/** Addresses that differ only in their filters, order or page show the same view. */
function viewName(fields = here()) {
  const subject = fields.get("group") && [fields.get("group"), fields.get("topic")];
  return JSON.stringify([viewKind(fields), fields.get("cluster"), subject]);
}

/** The list from which this view was opened, with its search and its order. */
const listAddress = (cluster) => history.state?.list ?? query({ cluster });

/** By address, how far the page was scrolled and which link had the focus. */
const places = new Map();
let onScreen = null;
/** What is still to be done about the scrolling and the focus, once the new address is on screen. */
let arrival = null;

function watchAddress(onChange) {
  history.scrollRestoration = "manual";
  document.addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="?"]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    link.focus({ preventScroll: true }); // Safari does not focus what is clicked.
    visit(link.getAttribute("href"), arrivalBy(link));
    onChange();
  });
  document.addEventListener("change", ({ target }) => {
    if (!target.matches("select")) return;
    visit(target.value, null);
    onChange();
  });
  window.addEventListener("popstate", () => {
    leave(returnToPlace);
    onChange();
  });
}

function arrivalBy(link) {
  if (link.matches(".back")) return returnToPlace;
  if (link.dataset.turns) return () => startAt(byId(link.dataset.turns));
  const sameView = link.closest("main") && viewName(new URLSearchParams(link.search)) === viewName();
  return sameView ? null : startAtHeading;
}

function visit(address, onArrival) {
  const list = viewKind() === "groups" ? `?${here()}` : history.state?.list;
  leave(onArrival);
  history.pushState({ list }, "", address);
}

function leave(onArrival) {
  places.set(onScreen, { top: scrollY, link: document.activeElement.getAttribute("href") });
  arrival = onArrival;
}

/** To be called after each rendering. It is not `final` while the address still waits for its answer. */
function arrive(final) {
  onScreen = String(here());
  if (!final) return;
  arrival?.();
  arrival = null;
}

function returnToPlace() {
  const place = places.get(onScreen);
  if (!place) return startAtHeading();
  scrollTo(0, place.top);
  [...document.querySelectorAll("main a[href]")]
    .find((it) => it.getAttribute("href") === place.link)
    ?.focus();
}

function startAtHeading() {
  scrollTo(0, 0);
  document.querySelector(viewKind() === "groups" ? "#toolbar h1" : "#content h1")?.focus({ preventScroll: true });
}

function startAt(element) {
  element?.scrollIntoView();
  element?.focus({ preventScroll: true });
}
