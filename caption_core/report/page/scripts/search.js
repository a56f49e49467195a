// Which images a search finds, and why; and the orders that they can be listed in.

// A letter of a script that puts spaces between its words. In the others, any character may start a word.
const SPACED = String.raw`[[\p{L}\p{M}\p{N}]--[\p{sc=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]]`;
const WORD_EDGE = `(?:(?<!${SPACED})|(?!${SPACED}))`;
const CONTEXT = 24; // characters shown on each side of a match

/** A search's words and "quoted phrases". `*` stands for more letters, and `label:` looks in labels and scenes. */
function termsOf(search) {
  return [...search.normalize("NFC").matchAll(/(label:)?(?:"([^"]+)"?|([^\s"]+))/gi)].map(([, label, phrase, word]) => {
    const pieces = (phrase ?? word).split(/\*+/).map((piece) => piece.replace(/[\\^$.+?()[\]{}|]/g, "\\$&"));
    return { inLabels: Boolean(label), pattern: new RegExp(WORD_EDGE + pieces.join(`${SPACED}*`) + WORD_EDGE, "iv") };
  });
}

/** A term's first match in an image, and the kind of text that holds it; or null. */
function findTerm({ inLabels, pattern }, image) {
  const texts = inLabels
    ? image.labels.map((text) => ["Label", text])
    : [
      ...image.captions.map((text, number) => [paired ? `Caption ${letterOf(number)}` : "Caption", text]),
      ...image.references.map((text) => ["Reference", text]),
      ["File", image.name],
    ];
  for (const [source, text] of texts) {
    const match = pattern.exec(text.normalize("NFC"));
    if (match) return { source, match };
  }
  return null;
}

function matchView({ source, match }) {
  const [before, after] = [[...match.input.slice(0, match.index)], [...match.input.slice(match.index + match[0].length)]];
  return make("span.match", make("span.note", `${source}: `), make("bdi",
    before.length > CONTEXT && "…", before.slice(-CONTEXT).join(""),
    make("mark", match[0]),
    after.slice(0, CONTEXT).join(""), after.length > CONTEXT && "…"));
}

/** From each order's name in the address, to its label and the key that it sorts by, lowest first. */
function availableOrders() {
  const orders = new Map([["", ["Dataset order", () => 0]]]);
  // An image without references has no score, and goes last.
  const scored = (key) => ({ scores }) => (scores[0] === null ? Number.MAX_VALUE : key(scores));
  report.runs.forEach((run, n) => {
    const add = (name, label, key) => orders.set(name + letterOf(n), [paired ? `${letterOf(n)}: ${label}` : label, key]);
    if (run.score !== null) {
      add("highest", "Highest CIDEr", scored((scores) => -scores[n]));
      add("lowest", "Lowest CIDEr", scored((scores) => scores[n]));
      if (paired) add("ahead", `Most ahead of ${letterOf(1 - n)}`, scored((scores) => scores[1 - n] - scores[n]));
    }
    if (report.images.some((image) => image.sceneChanges[n])) add("scenes", "Changed by scenes", (image) => -image.sceneChanges[n]);
  });
  return orders;
}

const ORDERS = availableOrders();
let lastListing = {};

/** The current search's terms, and the places of the images that hold them all, in the current order. */
function listing() {
  const [search, order] = [view.search ?? "", ORDERS.has(view.sort) ? view.sort : ""];
  if (search !== lastListing.search || order !== lastListing.order) {
    const [terms, [, key]] = [termsOf(search), ORDERS.get(order)];
    const places = [...report.images.keys()]
      .filter((place) => terms.every((term) => findTerm(term, report.images[place])))
      .sort((a, b) => key(report.images[a]) - key(report.images[b]));
    lastListing = { search, order, terms, places };
  }
  return lastListing;
}
