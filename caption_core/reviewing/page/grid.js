// The surest captions, a screen at a time. They stay put until they are approved.

const TILES = 10;
const unticked = new Set(); // are left to be checked one by one
let tiles = [];

function fillGrid() {
  const isSure = (photo) => !photo.status && photo.confidence !== undefined && photo.familiar !== false && !photo.cut;
  const isFresh = (photo) => !unticked.has(photo.file) && !edits.has(photo.file);
  const sure = queue().filter((photo) => isSure(photo) && isFresh(photo)).reverse();
  tiles = sure.slice(0, TILES);
  byId("tiles").replaceChildren(...tiles.map(tile));
  for (const photo of sure.slice(TILES, 2 * TILES)) new Image().src = photoAddress(photo, true);
  shownAt = performance.now();
  countTicked();
}

function tile(photo) {
  const tick = element("input", { type: "checkbox", checked: true });
  tick.onchange = () => {
    tick.checked ? unticked.delete(photo.file) : unticked.add(photo.file);
    countTicked();
  };
  return element(
    "label",
    { title: photo.file },
    element("img", { src: photoAddress(photo, true), alt: "" }),
    tick,
    element("span", { dir: "auto" }, ...marked(photo.draft, photo)),
    element("small", { dir: "auto" }, Object.values(photo.facts).filter(Boolean).join(" · ")),
  );
}

const ticked = () => tiles.filter((photo) => !unticked.has(photo.file));

function countTicked() {
  const count = ticked().length;
  byId("accept-all").firstChild.textContent = count ? `Approve these ${count}` : "Show the next ones";
}

function moveInGrid(step) {
  const ticks = [...byId("tiles").querySelectorAll("input")];
  const index = ticks.indexOf(document.activeElement);
  ticks.at(index < 0 ? 0 : (index + step) % ticks.length)?.focus();
}
