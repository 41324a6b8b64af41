// Elements are built, never parsed from text, so a name from Kafka cannot become markup.

const byId = (id) => document.getElementById(id);

/** h("td.number", {title: "..."}, "text", child). The attributes may be left out; false and null are skipped. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const space = tag === "svg" || tag === "path" ? "2000/svg" : "1999/xhtml";
  const element = document.createElementNS(`http://www.w3.org/${space}`, tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes))
    if (present(value)) element.setAttribute(name, value);
  element.append(...rest.flat(Infinity).filter(present));
  return element;
}

function present(value) {
  return value !== false && value !== null && value !== undefined;
}

/** Changes only what differs, so that a refresh keeps focus, selection and scrolling. */
function show(id, ...children) {
  patchChildren(byId(id), h("div", children));
}

/** An element with a `data-key` only ever becomes one with the same key: a group's link stays that group's. */
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(shown, wanted) {
  const children = reusing([...shown.childNodes], [...wanted.childNodes]);
  const staying = new Set(children);
  for (const old of [...shown.childNodes]) if (!staying.has(old)) old.remove();
  let next = shown.firstChild;
  for (const child of children) {
    // An element loses the focus when it is moved, so the others move around that one.
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else shown.insertBefore(child, next);
  }
}

/** The wanted nodes. Where an old one has the same identity, it is patched and stands in. */
function reusing(old, wanted) {
  const spare = new Map(old.map((node) => [identity(node), []]));
  for (const node of old) spare.get(identity(node)).push(node);
  return wanted.map((node) => {
    const match = spare.get(identity(node))?.shift();
    if (match) patch(match, node);
    return match ?? node;
  });
}

function patch(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (shown.nodeType === Node.TEXT_NODE) return void (shown.data = wanted.data);
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) shown.setAttribute(name, value);
  const { value } = wanted;
  patchChildren(shown, wanted);
  // Once somebody has chosen an option, the attributes no longer decide.
  if (shown instanceof HTMLSelectElement) shown.value = value;
}
