// One photo, with its caption in a box.

const box = byId("caption");
const hasMouse = matchMedia("(pointer: fine)").matches; // on a phone, focus would raise the keyboard
const COMING = 20;
const AHEAD = 3;
let shownAt = 0;
let current; // as it was when it was shown

function show(photo) {
  current = photo;
  if (!photo) return;
  const image = byId("photo");
  if (image.dataset.file !== photo.file || !image.naturalWidth) {
    // A new element, or the last photo would stay beside this caption while this one loads.
    const next = element("img", { id: "photo", alt: image.alt, src: photoAddress(photo) });
    next.dataset.file = photo.file;
    image.replaceWith(next);
    shownAt = performance.now();
  }
  byId("file").textContent = photo.file;
  byId("state").textContent = photo.status;
  const facts = Object.entries(photo.facts).filter(([, value]) => value);
  byId("facts").replaceChildren(
    ...facts.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", { dir: "auto" }, value))),
  );
  byId("notes").textContent = notesOn(photo).filter(Boolean).join(" ");
  byId("others-title").hidden = !photo.others?.length;
  byId("others").replaceChildren(
    ...choices().map((text) => element("button", { dir: "auto", onclick: () => choose(text) }, text)),
  );
  box.value = textOf(photo);
  showText();
}

function notesOn(photo) {
  const { confidence } = photo;
  return [
    confidence !== undefined && `The model is ${Math.round(100 * confidence)}% sure.`,
    photo.familiar === false && "This photo is unlike those that it learnt from.",
    photo.cut && "The caption may stop short.",
    photo.error && `The model could not caption this photo: ${photo.error}.`,
    isWaiting(photo) && "The model has not come to this photo yet. You can write its caption yourself.",
  ];
}

const choices = () => (current.others?.length ? [current.draft, ...current.others] : []);

function showText() {
  byId("marks").replaceChildren(...marked(box.value, current), "\u200b");
  byId("accept").firstChild.textContent = box.value.trim() === current.draft ? "Approve" : "Save";
  for (const button of byId("others").children) button.ariaPressed = button.textContent === box.value;
}

function choose(text) {
  // What was typed becomes one more choice, so that a stray key loses nothing.
  if (box.value.trim() && !choices().includes(box.value)) current.others.push(box.value);
  edit(current, text);
  show(current);
}

function chooseNext(step) {
  const all = choices();
  if (all.length) choose(all.at((Math.max(all.indexOf(box.value), -Math.max(step, 0)) + step) % all.length));
}

function showComing(list) {
  const start = Math.max(0, list.findIndex((photo) => photo.file === current.file) + 1);
  const others = [...list.slice(start, start + COMING), ...list.slice(0, Math.min(start - 1, COMING))];
  const coming = start ? others.slice(0, COMING) : list.slice(0, COMING);
  byId("coming-title").textContent = `${counted(list.length)} in this list, least sure first`;
  if (byId("coming").contains(document.activeElement)) return;
  byId("coming").replaceChildren(
    ...coming.map((photo) => {
      const open = () => goTo(photos.get(photo.file));
      return element("button", { dir: "auto", title: photo.file, onclick: open }, textOf(photo) || photo.file);
    }),
  );
  for (const photo of coming.slice(0, AHEAD)) if (!photo.error) new Image().src = photoAddress(photo);
}

box.addEventListener("input", () => {
  edit(current, box.value);
  showText();
});
