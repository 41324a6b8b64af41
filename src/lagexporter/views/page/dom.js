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

function patchChildren(shown, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, index) => {
    const old = shown.childNodes[index];
    if (old) patch(old, child);
    else shown.append(child);
  });
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
}

function patch(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (shown.nodeName !== wanted.nodeName || shown.nodeType === Node.TEXT_NODE)
    return shown.replaceWith(wanted);
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) shown.setAttribute(name, value);
  patchChildren(shown, wanted);
}
