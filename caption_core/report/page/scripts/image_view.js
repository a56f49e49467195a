// One image: each run's caption with its picture and weights, and then the details.

const ROWS = paired ? 5 : 6;

/** They stand by the caption that the list goes by. */
function referencesView({ references }, number) {
  const body = references.length
    ? make("ul", references.map((text) => make("li", { dir: "auto" }, text)))
    : make("p.note", "This image has none, and so no score.");
  return following(make("section.references"), () => listing().run === number, (isHere, section) =>
    fill(section, isHere && [make("h4", "References"), body]));
}

/** What tells how far to trust a caption: its score, or how like the training photos its photo is. */
function verdictsOf({ scores, trainedOn, familiarity }, number) {
  const told = familiarity[number];
  return [
    scores[number] !== null && make("span.score", "CIDEr ", make("b", points(scores[number]))),
    trainedOn && make("span.score.doubtful", "Trained on, so not scored"),
    told && make("span.score", "Familiarity ", make("b", familiarityFigure(told))),
    told?.familiar === false && make("span.score.doubtful", "Unlike the training photos"),
  ];
}

/** A run's cards, in the order that they are shown. A falsy one is one that the run lacks. */
function cardsOf(place, image, number) {
  const [entry, run, letter] = [report.images[place], image.runs[number], letterOf(number)];
  const { reading } = run;
  const [wordKey, regionsKey] = [`word${letter}`, `regions${letter}`];
  const cursor = cursorOf(wordKey, reading);
  const changesFor = (position) => ({ [wordKey]: position, [regionsKey]: null });
  const caption = () => captionView(reading, cursor, changesFor);
  const reset = () => resetButton(() => cursor(chosen) === null, changesFor(null));
  const byline = (title, ...rest) => make("header.byline", runBadge(number), make("h3", title), rest);
  const detail = (name, ...children) => make("section.card.detail", { id: name + letter }, children);

  return [
    make("article.card.run", { id: `run${letter}` },
      byline(report.runs[number].name, verdictsOf(entry, number), reset(), underlineLegend(reading)),
      entry.facts.length > 0 && make("p.note.facts", { dir: "auto" }, entry.facts.map(([name, value]) => `${name}: ${value}`).join(" · ")),
      !report.runs[number].ofNewPhotos && referencesView(entry, number),
      caption(), readingView(image, run, reading, cursor, { regionsKey, rows: ROWS })),
    run.relations && detail("graph",
      byline("Scene graph", reset(), make("p.note", "A relation points from its subject to its object. Colour is attention. An object may appear more than once.")),
      caption(), graphView(run, cursor)),
    run.scenes.length > 0 && detail("scenes",
      byline("Scenes", make("p.note", "The same image, with other scene probabilities.")), scenesView(image, run, letter)),
    reading.attention.length > 0 && detail("table", byline("Attention of every word"), matrixView(reading, cursor, changesFor)),
  ];
}

function imageView(place) {
  const image = detailsOf(place);
  const ofRuns = image.runs.map((_, number) => cardsOf(place, image, number));
  return ofRuns[0].map((_, kind) => ofRuns.map((cards) => cards[kind]));
}
