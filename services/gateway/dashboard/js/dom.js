// A small virtual DOM. `patch` updates the document in place, so focus, scrolling and selections
// survive. A string only ever becomes a text node or an attribute, never HTML.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

/** `h("a.button", {href}, "text")`. The properties are optional, and so is any child. */
export function h(selector, ...rest) {
  const first = rest[0];
  const hasProps = first?.constructor === Object && !("selector" in first);
  const props = hasProps ? rest.shift() : {};
  const children = rest.flat(Infinity).filter((child) => child || child === 0);
  return { selector, props, children };
}

export function patch(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.key ?? node, node]));
  const counts = new Map();
  const pairs = children.map((child) => {
    const name = `${child.selector ?? ""} ${child.props?.key ?? ""}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    const key = `${name} ${counts.get(name)}`;
    const node = old.get(key);
    old.delete(key);
    return [key, child, node];
  });
  for (const node of old.values()) {
    node.close?.(); // Closing a dialog restores the focus.
    node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child, found] of pairs) {
    const node = found ?? create(parent, child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    update(node, key, child);
    child.props?.drawn?.(node);
  }
}

function create(parent, child) {
  if (!child.selector) return document.createTextNode("");
  const [tag] = child.selector.split(".");
  const isSvg = tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, key, child) {
  const before = drawn.get(node)?.props ?? {};
  if (!child.selector) {
    drawn.set(node, { key });
    if (node.data !== String(child)) node.data = child;
    return;
  }
  const classes = [...child.selector.split(".").slice(1), child.props.class].filter(Boolean);
  const props = { ...child.props, class: classes.join(" ") || null };
  drawn.set(node, { key, props });
  for (const name in before) if (!(name in props)) set(node, name, null);
  for (const name in props) {
    if (name === "value" || props[name] !== before[name]) set(node, name, props[name]);
  }
  patch(node, child.children);
}

function set(node, name, value) {
  if (name === "key" || name === "drawn") return;
  if (name === "style") Object.assign(node.style, value);
  else if (name.startsWith("on") || name === "selected") node[name] = value;
  else if (name === "value") {
    if (node.value !== String(value)) node.value = value; // Setting it would move the caret.
  } else if (value === false || value == null) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}

let root = null;
let frame = 0;

export function mount(element, view) {
  root = { element, view };
  redraw();
}

/** Schedule a redraw. Several calls before the next frame cause only one. */
export function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    patch(root.element, h("div", root.view()).children);
  });
}
