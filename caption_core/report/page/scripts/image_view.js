// One image: each run's caption with its picture and weights, and then the details.

const ROWS = paired ? 4 : 6;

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
    told?.familiar === false && make("span.score.doubtful", "Unfamiliar: unlike the training photos"),
  ];
}

/** A run's cards, in the order that they are shown. A falsy one is one that the run lacks. */
function cardsOf(place, image, number) {
  const [entry, run, letter] = [report.images[place], image.runs[number], letterOf(number)];
  const { reading } = run;
  const [wordKey, regionsKey] = [`word${letter}`, `regions${letter}`];
  const cursor = cursorOf(wordKey, reading);
  const changesFor = (position) => ({ [wordKey]: position, [regionsKey]: null });
  const reset = resetButton(() => cursor(chosen) === null, changesFor(null));
  const byline = (title, ...rest) => make("header.byline", runBadge(number), make("h3", title), rest);
  const detail = (name, ...children) => make("section.card.detail", { id: name + letter }, children);

  return [
    make("article.card.run", { id: `run${letter}` },
      byline(report.runs[number].name, verdictsOf(entry, number), reset,
        entry.facts.length > 0 && make("p.note", { dir: "auto" }, entry.facts.map(([name, value]) => `${name}: ${value}`).join(" · ")),
        underlineLegend(reading)),
      !report.runs[number].ofNewPhotos && referencesView(entry, number),
      captionView(reading, cursor, changesFor),
      paired && make("p.rival", runBadge(1 - number), make("span.excerpt", { dir: "auto" }, entry.captions[1 - number])),
      readingView(image, run, reading, cursor, { regionsKey, rows: ROWS })),
    run.facts && detail("graph",
      byline("Scene graph", make("p.note", "What the model is told of the image. Choose a node to mark its box.",
        run.regions.some((name) => name.includes("?")) && " A name with “?” is a guess, and may be wrong.")),
      graphView(image, run, `regions${letter}Graph`)),
    run.scenes.length > 0 && detail("scenes",
      byline("Scenes", make("p.note", "The same image, with other scene probabilities.")), scenesView(image, run, letter)),
    reading.attention.some((group) => saysSomething(reading, group)) && detail("table", byline("Attention of every word"), matrixView(reading, cursor, changesFor)),
  ];
}

function imageView(place) {
  const image = detailsOf(place);
  const ofRuns = image.runs.map((_, number) => cardsOf(place, image, number));
  return ofRuns[0].map((_, kind) => ofRuns.map((cards) => cards[kind]));
}
