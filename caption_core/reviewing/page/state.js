// What this tab knows, and the order in which it shows the photos.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const photos = new Map(); // by file
const edits = new Map(JSON.parse(sessionStorage.edits ?? "[]")); // typed, and not yet decided
const skipped = new Set();
const undoable = []; // for each action, its photos as they were before and after

const textOf = (photo) => edits.get(photo.file) ?? (photo.status ? photo.saved : (photo.draft ?? ""));
const isWaiting = (photo) => !photo.status && photo.draft === undefined && !photo.error;
const plain = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const counted = (number) => number.toLocaleString("en");

function edit(photo, text) {
  edits.delete(photo.file);
  if (text !== undefined && text !== textOf(photo)) edits.set(photo.file, text);
  sessionStorage.edits = JSON.stringify([...edits]);
}

// Those that the filter and the search leave, least sure first.
function queue() {
  const filter = byId("filter").value;
  const words = plain(byId("search").value).split(/\s+/).filter(Boolean);
  const isFound = (photo) => {
    const text = plain([photo.file, textOf(photo), ...Object.values(photo.facts)].join(" "));
    return words.every((word) => text.includes(word));
  };
  const rank = (photo) => photo.confidence ?? (photo.error ? 3 : isWaiting(photo) ? 2 : 0);
  return [...photos.values()]
    .filter((photo) => (filter === "all" || photo.status === filter) && (!words.length || isFound(photo)))
    .sort((a, b) => rank(a) - rank(b));
}

// The text, with a <mark> round each doubtful word that it still has.
function marked(text, { doubtful = [] }) {
  if (!doubtful.length) return [text];
  const words = doubtful.map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join("|");
  const letter = "(?![\\u0e00-\\ud7ff])[\\p{L}\\p{N}]"; // of a script that has spaces
  const edge = `(?!(?<=${letter})${letter})`;
  const parts = text.split(new RegExp(`${edge}(${words})${edge}`, "u"));
  return parts.map((part, index) => (index % 2 ? element("mark", {}, part) : part));
}
