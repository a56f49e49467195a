// Ranked bars: attention, word probabilities, scenes.

/** `length` is a share of the longest that a bar can be. A long name wraps. */
function bar(name, length, figure, attributes = {}) {
  return styled(make("li", attributes, make("span.name", { dir: "auto" }, name), make("span.figure", figure)), { length });
}

/** Makes a bar mark `regions` in the picture, while the mouse is on it or from one click or tap to the next. */
function markingRegions(row, regionsKey, regions) {
  const isChosen = () => chosen[regionsKey] === regions;
  row.onpointerenter = (event) => event.pointerType === "mouse" && preview({ [regionsKey]: regions });
  row.onclick = () => {
    choose({ [regionsKey]: isChosen() ? null : regions, at: cardOf(row).id });
    bringIntoView(row.closest(".reading").querySelector(".picture"), row);
  };
  row.role = "button";
  return following(row, isChosen, (pressed) => (row.ariaPressed = pressed));
}

/** A group's heaviest items for the current word. */
function attentionBars(run, reading, group, cursor, { regionsKey, rows, peak }) {
  const regionsOf = (item) => (group.over === "regions" ? `${item}` : `${run.relations[item][0]}-${run.relations[item][2]}`);
  return following(make(`div.panel.${group.over}`), cursor, (position, panel) => {
    const weights = weightsAt(group, position);
    const bars = ranked(weights).slice(0, rows).map((item) => {
      const row = bar(group.names[item], weights[item] / peak, percent(weights[item]));
      return group.over === "items" || !run.boxes ? row : markingRegions(row, regionsKey, regionsOf(item));
    });
    fill(panel,
      make("h4", group.title, groupsCompete(reading) && make("span.share", percent(shareAt(group, position)))),
      bars.length ? make("ol.bars", { onpointerleave: () => preview({}) }, bars) : make("p.note", "None in this image."));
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

/** A picture and its bars, all following one cursor. The bars of all `compared` readings share a scale. */
function readingView(image, run, reading, cursor, { regionsKey, rows, compared = [reading] }) {
  const panels = reading.attention.map((group, n) => {
    const peak = largest(compared.map((each) => scaleOf(each, each.attention[n])));
    return attentionBars(run, reading, group, cursor, { regionsKey, rows, peak });
  });
  return make("div.reading",
    pictureView(image, run, reading, cursor, regionsKey),
    make("div.panels", panels, candidateBars(reading, cursor, rows)));
}
