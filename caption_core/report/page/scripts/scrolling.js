// What is brought into the window. `at` in the address names the card where the last choice was made.

const toolbarBottom = () => byId("viewer").querySelector(".toolbar").offsetHeight;
const cardOf = (element) => element?.closest("#image .card");

/** Scrolls just far enough to show all from `first` to `last`, or as much as fits from `first` on. */
function bringIntoView(first, last) {
  const above = first.getBoundingClientRect().top - toolbarBottom() - 2;
  const below = last.getBoundingClientRect().bottom - innerHeight;
  scrollBy(0, Math.min(above, Math.max(0, below)));
}

/** Shows what a choice in this card changes: its comparison, or else all from its caption on. */
const showFinding = (card) => bringIntoView(card.querySelector(".comparison") ?? card.querySelector(".caption") ?? card, card);

/** Makes a choice with a control in a card. */
function chooseAt(control, changes, gesture) {
  const card = cardOf(control);
  choose({ ...changes, at: card.id }, gesture);
  showFinding(card);
}

/** Shows the card that the address names, or else the caption that the list goes by, with its references. */
function showChosen() {
  const [named, leading] = [cardOf(byId(view.at)), byId(`run${letterOf(listing().run)}`)];
  if (byId("images").hidden || !leading) return;
  if (named) showFinding(named);
  else bringIntoView(leading, leading);
}

/** The id of the card of details that is being read, which the next image then opens at. Null for the captions. */
function detailInView() {
  const focused = cardOf(document.activeElement);
  const box = focused?.getBoundingClientRect();
  const card = box?.bottom > toolbarBottom() && box.top < innerHeight
    ? focused
    : [...byId("image").children].find((each) => each.getBoundingClientRect().bottom > innerHeight / 2);
  return card?.matches(".detail") ? card.id : null;
}
