// Moving about by keyboard. The list and each caption are one stop for Tab; caption.js has the keys of words.

function focusList() {
  choose({ tab: null, list: null });
  byId("list").focus();
}

/** Moves to the caption `by` places down the page from the focused one, or else to the first of the card in use. */
function focusCaption(by) {
  const captions = [...document.querySelectorAll(".caption")];
  const from = captions.indexOf(document.activeElement);
  const caption = from < 0
    ? cardOf(byId(view.at))?.querySelector(".caption") ?? captions[listing().run]
    : captions[clamp(from + by, 0, captions.length - 1)];
  caption?.focus({ preventScroll: true });
  (caption?.querySelector("[aria-selected=true]") ?? caption?.querySelector(".word"))?.click();
}

function startKeyboard() {
  const [next, previous, toWords] = [stepImages(1), stepImages(-1), () => focusCaption(1)];
  byId("search").onkeydown = onKeys({ Enter: focusList, ArrowDown: focusList, Escape: focusList });
  byId("sort").onkeydown = byId("pages").onkeydown = onKeys({ Escape: focusList });
  byId("list").onkeydown = onKeys({
    ArrowDown: next, ArrowUp: previous, PageDown: stepImages(PAGE_SIZE), PageUp: stepImages(-PAGE_SIZE),
    Home: () => openRank(0), End: () => openRank(Infinity), Enter: toWords,
  });
  const inCaption = onKeys({ ArrowDown: toWords, ArrowUp: () => focusCaption(-1) });
  // A handler that returns false cancels the key, Tab included.
  byId("image").onkeydown = (event) => {
    if (event.target.matches(".caption")) inCaption(event);
  };

  function toSearch() {
    focusList();
    byId("search").select();
  }
  const toWholeCaption = () => (cardOf(document.activeElement) ?? cardOf(byId(view.at)))?.querySelector(".reset")?.click();
  const onImages = onKeys({ j: next, k: previous, ArrowRight: toWords, Backspace: toWholeCaption });
  const anywhere = onKeys({ Escape: focusList, "/": toSearch });
  document.onkeydown = (event) => {
    if (event.target.matches("input, select")) return;
    if (!byId("images").hidden) onImages(event);
    anywhere(event);
  };
}
