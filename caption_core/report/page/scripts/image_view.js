// One image: each run's caption with its picture and weights, then the references, then the details.

const ROWS = paired ? 5 : 6;

function detailCard(number, title, hint, ...children) {
  return make("section.card", make("header.byline", runBadge(number), make("h3", title), make("p.note", hint)), children);
}

/** A run's cards, in the order that they are shown. Null stands for one that the run lacks. */
function cardsOf(place, image, number) {
  const run = image.runs[number];
  const { reading } = run;
  const score = report.images[place].scores[number];
  const key = `word${letterOf(number)}`;
  const cursor = cursorOf(key, reading);
  const changesFor = (position) => ({ [key]: position });
  const caption = () => captionView(reading, cursor, changesFor);

  // The keyboard has Backspace for this, and is spared a stop for Tab.
  const reset = following(make("button.plain.reset", { tabindex: -1, onclick: () => choose(changesFor(null)) }, "Whole caption"),
    cursor, (position, button) => button.setAttribute("aria-pressed", position === null));
  const byline = make("header.byline",
    runBadge(number), make("h3", report.runs[number].name),
    score !== null && make("span.score", "CIDEr ", make("b", points(score))),
    reset, underlineLegend(reading));
  return [
    make("article.card.run", { "data-together": "" }, byline, caption(), readingView(image, run, reading, cursor, ROWS)),
    run.relations && detailCard(number, "Scene graph",
      "A relation points from its subject to its object. Colour is attention. An object may appear more than once.",
      caption(), graphView(run, cursor)),
    run.scenes.length > 0 && detailCard(number, "Scenes", "The same image, with other scene probabilities.",
      scenesView(image, run, letterOf(number))),
    reading.attention.length > 0 && detailCard(number, "Attention of every word", "", matrixView(reading, cursor, changesFor)),
  ];
}

function referencesCard({ references }) {
  const body = references.length
    ? make("ul", references.map((text) => make("li", { dir: "auto" }, text)))
    : make("p.note", "This image has none, and so no score.");
  return make("section.card.references", make("h3", "References"), body);
}

function imageView(place) {
  const image = detailsOf(place);
  const ofRuns = image.runs.map((_, number) => cardsOf(place, image, number));
  const [captions, ...details] = ofRuns[0].map((_, kind) => ofRuns.map((cards) => cards[kind]));
  return [captions, referencesCard(report.images[place]), details];
}
