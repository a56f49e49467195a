// Every element is built here. Children are appended as nodes or as text, never parsed as markup.

const byId = (id) => document.getElementById(id);

/** `make("p.note", "text")` or `make("button", {title, onclick}, child)`. Falsy children drop out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Replaces an element's children, and returns it. */
function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Sets CSS custom properties, and returns the element. */
function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(`--${name}`, value);
  return element;
}

/** Scrolls a box, and not the window around it, just far enough to show one of its children. */
function reveal(child, box) {
  const [inner, outer] = [child.getBoundingClientRect(), box.getBoundingClientRect()];
  const beyond = (start, end) => Math.min(0, inner[start] - outer[start]) + Math.max(0, inner[end] - outer[end]);
  box.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}

/** A handler for `keydown`, from each key's name to its action. */
const onKeys = (actions) => (event) => {
  if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  event.preventDefault();
  event.stopPropagation();
  actions[event.key]();
};

const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
/** Indices, from the largest value's to the smallest's. */
const ranked = (values) => [...values.keys()].sort((a, b) => values[b] - values[a]);
/** 0, size, 2 × size and so on, below `count`. */
const pageStarts = (count, size) => Array.from({ length: Math.ceil(count / size) }, (_, page) => page * size);

// Weights, probabilities and boxes are stored in thousandths.
const percent = (thousandths) => `${(thousandths / 10).toFixed(thousandths < 100 ? 1 : 0)}%`;
const points = (score) => (100 * score).toFixed(1);
const familiarityFigure = ({ familiarity }) => familiarity.toFixed(2);
const numeral = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${numeral(count)} ${noun}${count === 1 ? "" : "s"}`;
