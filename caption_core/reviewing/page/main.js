// What each key and button does, and what comes next.

const GLANCE = 200; // milliseconds
let inGrid = false;
let isSaving = false;
let isOffline = false;

function tell(trouble) {
  byId("trouble").textContent = trouble;
  byId("trouble").hidden = !trouble;
}

function draw() {
  const count = { "": 0, approved: 0, corrected: 0, rejected: 0 };
  for (const photo of photos.values()) count[photo.status] += 1;
  const done = photos.size - count[""];
  const waiting = [...photos.values()].filter(isWaiting).length;
  byId("done").textContent = `${counted(done)} of ${counted(photos.size)} checked.`;
  byId("share").textContent = done ? `${Math.round((100 * count.approved) / done)}% needed no correction.` : "";
  byId("drafting").textContent = waiting ? `${counted(waiting)} still to be captioned.` : "";
  byId("undo").disabled = !undoable.length;
  byId("view").textContent = inGrid ? "One by one" : "Sure ones";
  byId("filter").disabled = inGrid;

  const isEmpty = inGrid ? !tiles.length : !current;
  [byId("one").hidden, byId("grid").hidden] = [isEmpty || inGrid, isEmpty || !inGrid];
  byId("empty").hidden = !isEmpty;
  const nothing = inGrid ? "No sure captions are left here." : "No photo is in this list.";
  byId("empty").textContent = count[""] ? nothing : `Every photo is checked, and saved in ${table}.`;
  if (current && !inGrid) showComing(queue());
}

function goTo(photo) {
  if (document.activeElement.closest("main") && document.activeElement !== box) document.activeElement.blur();
  show(photo);
  draw();
  if (hasMouse && document.activeElement === document.body) box.focus();
  box.setSelectionRange(box.value.length, box.value.length);
  byId("one").scrollTop = box.closest("section").scrollTop = 0;
}

function goToFirst() {
  if (inGrid) fillGrid();
  const list = queue();
  const due = list.filter((photo) => !skipped.has(photo.file));
  goTo(due.find((photo) => edits.has(photo.file)) ?? due[0] ?? list[0]);
  byId("grid").scrollTop = 0;
}

function move(step) {
  const list = queue();
  const index = list.findIndex((photo) => photo.file === current.file);
  const next = list.at(index < 0 ? 0 : (index + step) % list.length);
  step > 0 ? skipped.add(current.file) : skipped.delete(next?.file);
  goTo(next);
}

// Whether they are on the disk. Nothing on the page says so before.
async function save(verdicts, said) {
  isSaving = box.readOnly = true;
  byId("saved").textContent = "Saving…";
  try {
    const { taken } = await ask("decide", verdicts);
    if (taken.length) {
      if (inGrid) fillGrid();
      goTo(photos.get(taken[0]));
      const { status, saved } = current;
      const now = status ? `${status} this as “${saved}”` : "taken this one back";
      throw new Error(`Another tab has ${now}. To overrule that, decide again.`);
    }
    tell("");
    byId("saved").textContent = `${said} Saved in ${table}.`;
    return true;
  } catch (error) {
    tell(`Not saved. ${error.message}`);
    byId("saved").textContent = "";
    return false;
  } finally {
    isSaving = box.readOnly = false;
  }
}

function isLoaded() {
  const images = inGrid ? byId("tiles").querySelectorAll("label:has(:checked) img") : [byId("photo")];
  return [...images].every((image) => image.naturalWidth);
}

async function decide(action) {
  // Nothing is decided unseen, as by a double tap.
  if (isSaving || (!inGrid && !current) || performance.now() - shownAt < GLANCE) return;
  if (action === "accept" && !isLoaded()) return tell("Not saved. The photo has not loaded.");
  const chosen = inGrid ? ticked() : [current];
  const list = queue();
  const texts = chosen.map((photo) => (inGrid ? photo.draft : box.value));
  const what = inGrid ? `${chosen.length} captions` : current.file;
  const isChanged = !inGrid && box.value.trim() !== current.draft;
  const said = `${action === "reject" ? "Rejected" : isChanged ? "Corrected" : "Approved"} ${what}.`;
  if (chosen.length) {
    if (!(await save(chosen.map((photo, n) => verdict(photo, action, texts[n])), said))) return;
    undoable.push(chosen.map((before, n) => ({ before, after: photos.get(before.file), text: texts[n] })));
    for (const photo of chosen) edit(photo);
  }
  if (inGrid || !byId("filter").value) return goToFirst();
  const following = list[list.findIndex((photo) => photo.file === current.file) + 1];
  goTo(following ? photos.get(following.file) : queue()[0]);
}

async function undo() {
  if (isSaving || !undoable.length) return;
  const steps = undoable.at(-1);
  const actionFor = ({ status }) => (!status ? "reopen" : status === "rejected" ? "reject" : "accept");
  const verdicts = steps.map(({ before, after }) => verdict(after, actionFor(before), before.saved));
  const isSaved = await save(verdicts, "Undone.");
  const isOverruled = steps.some(({ after }) => ["status", "saved"].some((key) => photos.get(after.file)?.[key] !== after[key]));
  if (isSaved || isOverruled) undoable.pop();
  if (!isSaved) return draw();
  for (const { before, text } of steps) if (!before.status) edit(photos.get(before.file), text);
  if (inGrid) fillGrid();
  goTo(photos.get(steps[0].before.file));
}

async function listen() {
  try {
    const news = await ask("news");
    if (isOffline) tell("");
    if (isOffline && !isSaving && !isLoaded()) inGrid ? fillGrid() : show(current);
    // What is on show stays put under the reviewer's hands, unless it was only waiting for a draft.
    const hasNothing = !current || (isWaiting(current) && !edits.has(current.file) && !skipped.size);
    if (!isSaving && (news.photos.length || isOffline)) {
      if (inGrid ? !tiles.length : hasNothing) goToFirst();
      else if (current && isWaiting(current) && !edits.has(current.file)) goTo(photos.get(current.file));
      else draw();
    }
    isOffline = false;
  } catch (error) {
    if (byId("trouble").hidden) tell(error.message);
    isOffline = true;
  }
  setTimeout(listen, 1000);
}

function actionOf({ key, ctrlKey, metaKey, altKey, shiftKey, target }) {
  const isCommand = ctrlKey || metaKey;
  if (altKey || target.matches("select")) return;
  if (target === byId("search")) return key === "Enter" && (() => (inGrid ? moveInGrid(1) : box.focus()));
  if (isCommand && key.toLowerCase() === "z") return !shiftKey && (inGrid || !edits.has(current?.file)) && undo;
  if (key === "Enter" && isCommand) return !inGrid && (() => decide("reject"));
  if (key === "Enter") return !target.matches("button") && (() => decide("accept"));
  if (isCommand) return;
  const step = { ArrowDown: 1, ArrowUp: -1, ...(inGrid && { ArrowRight: 1, ArrowLeft: -1 }) }[key];
  if (inGrid) return step && (() => moveInGrid(step));
  if (!current) return;
  if (step) return choices().length && (() => chooseNext(step));
  if (key === "PageDown" || key === "PageUp") return () => move(key === "PageDown" ? 1 : -1);
  if (target === document.body && (key.length === 1 || key === "Backspace")) box.focus();
}

addEventListener("keydown", (event) => {
  const isComposing = event.isComposing || event.keyCode === 229; // Safari says only the latter
  const action = !isComposing && actionOf(event);
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not approve, or take back, one photo after another.
  if (!isSaving && !(event.repeat && (event.key === "Enter" || action === undo))) action();
});

const clicks = {
  accept: () => decide("accept"),
  "accept-all": () => decide("accept"),
  reject: () => decide("reject"),
  back: () => move(-1),
  skip: () => move(1),
  undo,
  view: () => {
    inGrid = !inGrid;
    byId("filter").value = "";
    byId("view").blur();
    goToFirst();
  },
};
for (const [id, action] of Object.entries(clicks)) byId(id).onclick = () => isSaving || action();
for (const id of ["search", "filter"]) {
  byId(id).addEventListener("input", () => {
    skipped.clear();
    goToFirst();
  });
}
listen();
