// One image: a card for each run, and the references.

function runBadge(number) {
  return report.runs.length > 1 && make(`span.badge.run-${number}`, "AB"[number]);
}

function runCard(place, image, number) {
  const run = image.runs[number];
  const { reading } = run;
  const score = report.images[place].scores[number];
  const cursor = new Cursor();

  const reset = make("button.plain.reset", "Whole caption");
  reset.addEventListener("click", () => cursor.move(null));
  const status = make("span.hint");
  cursor.follow((position) => {
    reset.disabled = position === null;
    status.title = status.textContent = position === null ? `Hover or focus a word. ${underlineLegend(reading)}` : `Choosing “${reading.words[position]}”`;
  });
  const head = make("header",
    make("div.byline",
      runBadge(number), make("b", report.runs[number].name),
      score !== null && make("span.score", "CIDEr ", make("b", points(score))),
      status, reset),
    captionView(reading, cursor, (position) => cursor.move(position)));

  const references = report.runs.length === 1 && referencesView(place);
  const parts = make("div",
    references,
    run.graph && section("Scene graph", "subject → predicate → object, shaded by attention", graphView(run, reading, cursor)),
    run.otherScenes.length > 0 && scenesView(image, run),
    reading.attention.length > 0 && matrixView(reading, cursor));
  return make("article.card.run", head, readingView(image, run, reading, cursor), parts);
}

function referencesView(place) {
  const { references } = report.images[place];
  const body = references.length
    ? make("ul", references.map((text) => make("li", text)))
    : make("p.note", "This image has none, and so no score.");
  return make("section.references", make("h3", "References"), body);
}

function showImage(place) {
  const image = detailsOf(place);
  const cards = image.runs.map((_, number) => runCard(place, image, number));
  byId("image-name").textContent = byId("image-name").title = report.images[place].name;
  const shared = cards.length > 1 ? [make("div.card", referencesView(place))] : [];
  byId("image").replaceChildren(...shared, make("div.columns", cards));
}
