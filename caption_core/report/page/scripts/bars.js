// Ranked bars: attention, word probabilities, scenes.

/** `length` is a share of the longest that a bar can be. A long name wraps. */
function bar(name, length, figure, attributes = {}) {
  return styled(make("li", attributes, make("span.name", { dir: "auto" }, name), make("span.figure", figure)), { length });
}

/** A group's heaviest items for the current word. `point` is told which one the mouse is on. */
function attentionBars(reading, group, cursor, { point, rows, peak }) {
  return following(make(`div.panel.${group.over}`), cursor, (position, panel) => {
    const weights = weightsAt(group, position);
    const bars = ranked(weights).slice(0, rows).map((item) =>
      bar(group.names[item], weights[item] / peak, percent(weights[item]), { onpointerenter: () => point(item) }));
    fill(panel,
      make("h4", group.title, groupsCompete(reading) && make("span.share", percent(sum(weights)))),
      bars.length ? make("ol.bars", { onpointerleave: () => point(null) }, bars) : make("p.note", "None in this image."));
  });
}

/** The words that the model hesitated between; for the whole caption, those that it was least sure of. */
function candidateBars(reading, cursor, rows) {
  return following(make("div.panel.candidates"), cursor, (position, panel) => {
    const own = reading.words.map((word, n) => [word, reading.probabilities[n]]);
    const taken = reading.words[position];
    const shown = (position === null
      ? own.toSorted((a, b) => a[1] - b[1])
      : reading.candidates[position].map((word, n) => [word, reading.candidateProbabilities[position][n]])
    ).slice(0, rows);
    // Beam search may have taken a word from further down.
    if (position !== null && !shown.some(([word]) => word === taken)) shown[shown.length - 1] = own[position];
    fill(panel,
      make("h4", position === null ? "Least sure words" : "Likeliest words"),
      make("ol.bars", shown.map(([word, probability]) =>
        bar(word, probability / 1000, percent(probability), word === taken ? { class: "taken" } : {}))));
  });
}

/** The regions that an item stands for. */
function regionsOf(run, group, item) {
  if (item === null || group.over === "items") return [];
  return group.over === "regions" ? [item] : [run.relations[item][0], run.relations[item][2]];
}

/** A picture and its bars, all following one cursor. The bars of all `compared` readings share a scale. */
function readingView(image, run, reading, cursor, rows, compared = [reading]) {
  const picture = pictureView(image, run, reading, cursor);
  const panels = reading.attention.map((group, n) => {
    const peak = largest(compared.map((each) => scaleOf(each, each.attention[n])));
    const point = (item) => picture.point(regionsOf(run, group, item));
    return attentionBars(reading, group, cursor, { point, rows, peak });
  });
  return make("div.reading", picture.element, make("div.panels", panels, candidateBars(reading, cursor, rows)));
}
