// Builds elements. A string among the children only ever becomes a text node.

function nodesOf(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

function built(element, content) {
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, content);
}

/** h("a", {href}, "text"). The attributes are optional; null and false children are left out. */
export function h(tag, ...content) {
  return built(document.createElement(tag), content);
}

export function svg(tag, ...content) {
  return built(document.createElementNS("http://www.w3.org/2000/svg", tag), content);
}

export function fill(element, ...children) {
  element.replaceChildren(...nodesOf(children));
  return element;
}

let lastId = 0;

export function freshId() {
  return `id-${++lastId}`;
}
