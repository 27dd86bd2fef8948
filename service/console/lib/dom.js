// Building elements. Strings always become text nodes: nothing in the console parses markup.

/** `h("a.button.primary", { href, onclick }, "Text", child)`. The properties may be left out. */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  return build(document.createElement(tag), classes, rest);
}

export function svg(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

/** Replaces an element's children. Arrays are flattened; null, undefined and false are skipped. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Leaves unchanged text alone, so that polling neither lays out again nor makes a screen reader repeat it. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Makes `children` the element's children, moving only those out of place so that focus stays where it is. */
export function arrange(element, children) {
  const wanted = new Set(children);
  for (const child of [...element.children]) if (!wanted.has(child)) child.remove();
  let next = element.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else element.insertBefore(child, next);
  }
}

function build(element, classes, rest) {
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...classes);
  fill(element, rest);
  for (const [name, value] of Object.entries(properties)) if (value != null) assign(element, name, value);
  return element;
}

function assign(element, name, value) {
  if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
  else if (name.startsWith("--")) element.style.setProperty(name, value);
  else if (element instanceof SVGElement || name.includes("-") || name === "list") element.setAttribute(name, value);
  else element[name] = value;
}
