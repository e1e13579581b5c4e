// Building and updating the page. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const HANDLERS = ["onclick", "onchange", "oninput", "onkeydown", "onsubmit", "onpointermove", "onpointerleave"];
// Control characters but for tabs and line endings, and those that reorder or hide text.
const UNSEEN = /(?![\t\n]|\r\n)[\p{Control}\p{Bidi_Control}\u200b\ufeff]/gu;

/** @param {unknown} text */
export const visible = (text) => String(text).replace(UNSEEN, (it) => `\\u{${it.codePointAt(0).toString(16)}}`);

const isShown = (value) => value !== undefined && value !== null && value !== false;
const nodes = (children) =>
  children
    .flat(Infinity)
    .filter(isShown)
    .map((it) => (it instanceof Node ? it : new Text(visible(it))));

function build(create, tag, children) {
  const [name, ...classes] = tag.split(".");
  const node = create(name);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(key) || key === "checked") node[key] = value;
    else if (isShown(value)) node.setAttribute(key, value === true ? "" : key === "title" ? visible(value) : value);
  }
  if (classes.length) node.classList.add(...classes);
  node.append(...nodes(children));
  return node;
}

/**
 * `el("a.button", { href }, "Open")`. The attributes are optional, and children that are false or absent are left out.
 * @param {string} tag
 * @returns {HTMLElement}
 */
export const el = (tag, ...children) => build((name) => document.createElement(name), tag, children);

/** @returns {SVGElement} */
export const svg = (tag, ...children) => build((name) => document.createElementNS(SVG, name), tag, children);

/**
 * Changes only what differs, so that a refresh keeps the focus, the selection and what has been typed.
 * @param {Element} parent
 */
export function update(parent, ...children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) if (keyOf(old) && !keys.has(keyOf(old))) old.remove();
  let old = parent.firstChild;
  for (const node of wanted) {
    while (keyOf(node) && old && !keyOf(old)) old = removeAndStep(old);
    if (old?.nodeName === node.nodeName && keyOf(old) === keyOf(node)) {
      patch(old, node);
      old = old.nextSibling;
    } else {
      parent.insertBefore(node, old);
      if (old && !keyOf(old)) old = removeAndStep(old);
    }
  }
  while (old) old = removeAndStep(old);
}

// A `data-key` keeps an element from being taken for a sibling that comes and goes.
const keyOf = (node) => node.dataset?.key;

function removeAndStep(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function patch(old, node) {
  if (node instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  // `open` is the user's.
  for (const name of old.getAttributeNames())
    if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) if (old[name] !== node[name]) old[name] = node[name];
  if (node.type === "checkbox") old.checked = node.checked;
  update(old, [...node.childNodes]);
}
