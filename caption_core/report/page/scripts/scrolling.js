// What is brought into the window. `at` in the address names the card that is being read.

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

/** Shows the card that the address names, or else the one that the list goes by. */
function showChosen() {
  const named = cardOf(byId(view.at));
  const card = named ?? byId(listing().card + letterOf(listing().run));
  if (byId("images").hidden || !card) return;
  if (card.matches(".detail")) card.scrollIntoView();
  if (named || card.matches(".detail")) showFinding(card);
  else bringIntoView(card, card);
}

/** Once the named card has been scrolled away, names the one in the middle of the window. */
function followScrolling() {
  const box = cardOf(byId(chosen.at))?.getBoundingClientRect();
  const inView = box && Math.min(box.bottom, innerHeight) - Math.max(box.top, 0) > Math.min(box.height, innerHeight) / 2;
  if (inView || byId("images").hidden) return;
  const card = [...byId("image").children].find((each) => each.getBoundingClientRect().bottom > innerHeight / 2);
  if (card?.id && card.id !== chosen.at) amend({ at: card.id });
}
