// All that the user has chosen is in the address, as in #image=dog.jpg&wordA=3, and the page is
// drawn from it. So a link, a reload and Back all give the same view. Controls only call `choose`.

let chosen = readAddress();
/** What is drawn: the choices, and over them the word or bar that the mouse is on. */
let view = chosen;
let lastGesture = null;

function readAddress() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** Null takes a choice back. Choices in a row with one `gesture`, such as typing, are one step for Back. */
function choose(changes, gesture = null, replaces = gesture && gesture === lastGesture) {
  const entries = Object.entries({ ...chosen, ...changes }).filter(([, value]) => value !== null && value !== "");
  const address = new URLSearchParams(entries);
  if (`${address}` !== `${new URLSearchParams(chosen)}`) {
    // A frame shares its history with the notebook around it.
    history[replaces || window !== top ? "replaceState" : "pushState"](null, "", `${location.href.split("#")[0]}#${address}`);
    [chosen, lastGesture] = [Object.fromEntries(address), gesture];
  }
  preview({});
}

/** Adds to the address what is shown without having been chosen. It is no step for Back. */
const amend = (changes) => choose(changes, lastGesture, true);

/** Draws the page as if these changes were chosen, until the next call. */
function preview(changes) {
  view = { ...chosen, ...changes };
  for (const element of document.querySelectorAll("[data-follows]")) element.isConnected && element.redraw();
}

/** Calls `draw(value, element)` now, and whenever `read()` gives another value. Returns the element. */
function following(element, read, draw) {
  let drawn = {};
  element.dataset.follows = "";
  element.redraw = () => {
    const value = read();
    if (value !== drawn) draw((drawn = value), element);
  };
  element.redraw();
  return element;
}

/** Reads the position of the word that `key` chooses in a caption, in the view or another state. Null for the whole caption. */
const cursorOf = (key, reading) => (state = view) => (parseInt(state[key]) in reading.words ? parseInt(state[key]) : null);

/** The changes that take back every choice within an image, which would mean nothing in another. */
const nothingWithin = () => Object.fromEntries(Object.keys(chosen).filter((key) => /^(word|regions|at$)/.test(key)).map((key) => [key, null]));

function followAddress() {
  [chosen, lastGesture] = [readAddress(), null];
  preview({});
}
