// Every element is built here. Children are appended as nodes or as text, never parsed as markup.

const byId = (id) => document.getElementById(id);

/** `make("p.note", "text")` or `make("button", {type: "button"}, child)`. Falsy children drop out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const isSvg = ["svg", "g", "path", "rect", "text", "title"].includes(tag);
  const element = isSvg
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

/** Sets CSS custom properties, and returns the element. */
function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) {
    element.style.setProperty(`--${name}`, value);
  }
  return element;
}

function section(title, hint, ...children) {
  const heading = make("h3", title, hint && make("span.hint", hint));
  return make("section.part", heading, ...children);
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
/** Indices, from the largest value's to the smallest's. */
const ranked = (values) => values.map((_, index) => index).sort((a, b) => values[b] - values[a]);

// Weights, probabilities and boxes are stored in thousandths.
const percent = (thousandths) => `${(thousandths / 10).toFixed(thousandths < 100 ? 1 : 0)}%`;
const points = (score) => (100 * score).toFixed(1);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
