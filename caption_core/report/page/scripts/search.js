// Which images a search finds, and why; and the orders that they can be listed in.

// A letter of a script that puts spaces between its words. In the others, any character may start a word.
const SPACED = String.raw`[[\p{L}\p{M}\p{N}]--[\p{sc=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]]`;
const WORD_EDGE = `(?:(?<!${SPACED})|(?!${SPACED}))`;
const CONTEXT = 24; // characters shown on each side of a match

const QUOTES = /[“”„‟«»「」『』＂]/g;
const TERM = /(label[:：]\s*)?(?:"([^"]+)"?|([^\s",;，；、،]+))/gi;
const MARKS_AT_ENDS = /^[[\s\p{P}]--\*]+|[[\s\p{P}]--\*]+$/gv;

/** Either apostrophe finds both, `*` stands for more letters, and marks may stand between a phrase's words. */
function patternOf(text, edge) {
  const source = (text.replace(MARKS_AT_ENDS, "") || text)
    .replace(/[\\^$.+?()[\]{}|]/g, "\\$&")
    .replace(/['’]/g, "['’]")
    .replace(/\*+/g, `${SPACED}*`)
    .replace(/\s+/g, String.raw`[\s\p{P}]+`);
  return new RegExp(edge + source + edge, "iv");
}

/** A search's words and "quoted phrases", with any keyboard's marks. `label:` looks in labels and scenes. */
function termsOf(search) {
  const plain = search.normalize("NFC").replace(QUOTES, '"').replaceAll("＊", "*");
  return [...plain.matchAll(TERM)].map(([, label, phrase, word]) =>
    ({ inLabels: Boolean(label), whole: patternOf(phrase ?? word, WORD_EDGE), part: patternOf(phrase ?? word, "") }));
}

/** A term's first match in an image, and the kind of text that holds it; or null. The caption of `run` is tried first. */
function findTerm({ inLabels, whole, part }, image, run = 0) {
  const captions = image.captions.map((text, number) => [paired ? `Caption ${letterOf(number)}` : "Caption", text]);
  const texts = inLabels
    ? image.labels.map((text) => ["Label", text])
    : [...(run ? captions.reverse() : captions), ...image.references.map((text) => ["Reference", text]), ["File", image.name]];
  for (const [source, text] of texts) {
    const match = (source === "File" ? part : whole).exec(text.normalize("NFC"));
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

/** From each order's name in the address, to its label, the key that it sorts by, lowest first, whose captions it lists, and the card that it is about. */
function availableOrders() {
  // New photos come in the order of the first run that can tell how familiar they are.
  const telling = [...report.runs.keys()].filter(tellsFamiliarity);
  const label = report.runs[0].ofNewPhotos ? "As given" : "Dataset order";
  const orders = new Map([["", { label, key: () => 0, run: 0 }]]);
  // An image without references has no score, and goes last.
  const scored = (key) => ({ scores }) => (scores[0] === null ? Number.MAX_VALUE : key(scores));
  report.runs.forEach((run, n) => {
    const add = (name, label, key, card) => orders.set(name && name + letterOf(n), { label: paired ? `${letterOf(n)}: ${label}` : label, key, run: n, card });
    if (telling.includes(n)) {
      add(n === telling[0] ? "" : "unfamiliar", "Least familiar", (image) => image.familiarity[n].familiarity);
      add("familiar", "Most familiar", (image) => -image.familiarity[n].familiarity);
    }
    if (run.score !== null) {
      add("highest", "Highest CIDEr", scored((scores) => -scores[n]));
      add("lowest", "Lowest CIDEr", scored((scores) => scores[n]));
      if (paired) add("ahead", `Most ahead of ${letterOf(1 - n)}`, scored((scores) => scores[1 - n] - scores[n]));
    }
    if (report.images.some((image) => image.sceneChanges[n])) add("scenes", "Changed by scenes", (image) => -image.sceneChanges[n], "scenes");
  });
  return orders;
}

const ORDERS = availableOrders();
let lastListing = {};

/** The current search's terms, and the places of the images that hold them all, in the current order. */
function listing() {
  const [search, order] = [view.search ?? "", ORDERS.has(view.sort) ? view.sort : ""];
  if (search !== lastListing.search || order !== lastListing.order) {
    const [terms, { key, run, card = "run" }] = [termsOf(search), ORDERS.get(order)];
    const places = [...report.images.keys()]
      .filter((place) => terms.every((term) => findTerm(term, report.images[place])))
      .sort((a, b) => key(report.images[a]) - key(report.images[b]));
    lastListing = { search, order, run, card, terms, places };
  }
  return lastListing;
}
