// Moving about by keyboard. The list and each caption are one stop for Tab; caption.js has the keys of words.

function focusList() {
  choose({ tab: null, list: null });
  byId("list").focus();
}

/** Moves to the caption `by` places down the page from the focused one, or to the first. */
function focusCaption(by) {
  const captions = [...document.querySelectorAll(".caption")];
  const caption = captions[clamp(captions.indexOf(document.activeElement) + by, 0, captions.length - 1)];
  caption?.focus();
  if (caption?.querySelector("[aria-selected=true]") === null) caption.querySelector(".word")?.click();
}

function startKeyboard() {
  const [next, previous, toWords] = [stepImages(1), stepImages(-1), () => focusCaption(1)];
  byId("search").onkeydown = onKeys({ Enter: focusList, ArrowDown: focusList });
  byId("list").onkeydown = onKeys({
    ArrowDown: next, ArrowUp: previous, PageDown: stepImages(PAGE_SIZE), PageUp: stepImages(-PAGE_SIZE),
    Home: () => openRank(0), End: () => openRank(Infinity), Enter: toWords,
  });
  const inCaption = onKeys({ ArrowDown: toWords, ArrowUp: () => focusCaption(-1) });
  byId("image").onkeydown = (event) => event.target.matches(".caption") && inCaption(event);

  function toSearch() {
    focusList();
    byId("search").select();
  }
  const onImages = onKeys({ j: next, k: previous, ArrowRight: toWords });
  const anywhere = onKeys({ Escape: focusList, "/": toSearch });
  document.onkeydown = (event) => {
    if (event.target.matches("input, select")) return;
    if (!byId("images").hidden) onImages(event);
    anywhere(event);
  };
}
