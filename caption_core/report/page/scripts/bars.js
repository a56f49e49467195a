// Ranked bars: attention, word probabilities, scenes.

const LEAST_LISTED = 5; // thousandths of attention

/** `length` is a share of the longest that a bar can be. A long name wraps. */
function bar(name, length, figure, attributes = {}) {
  return styled(make("li", attributes, make("span.name", { dir: "auto" }, name), make("span.figure", figure)), { length });
}

/** Makes a control mark `regions` in the picture, while the mouse is on it or from one click, tap or Enter to the next. */
function markingRegions(control, regionsKey, regions) {
  const isChosen = () => chosen[regionsKey] === regions;
  control.onpointerenter = (event) => {
    if (event.pointerType === "mouse") preview({ [regionsKey]: regions });
  };
  control.onclick = () => {
    choose({ [regionsKey]: isChosen() ? null : regions, at: cardOf(control).id });
    bringIntoView(control.closest(".reading").querySelector(".picture"), control);
  };
  control.onkeydown = onKeys({ Enter: control.onclick, " ": control.onclick });
  Object.assign(control, { role: "button", tabIndex: 0 });
  return following(control, isChosen, (pressed) => (control.ariaPressed = pressed));
}

/** A group's heaviest items for the current word. */
function attentionBars(run, reading, group, cursor, { regionsKey, rows, peak }) {
  return following(make(`div.panel.${group.over}`), cursor, (position, panel) => {
    const weights = weightsAt(group, position);
    const bars = ranked(weights).slice(0, rows).filter((item) => weights[item] >= LEAST_LISTED).map((item) => {
      const row = bar(group.names[item], weights[item] / peak, percent(weights[item]));
      return run.boxes && group.regions[item].length ? markingRegions(row, regionsKey, group.regions[item].join("-")) : row;
    });
    fill(panel,
      make("h4", group.title, groupsCompete(reading) && make("span.share", percent(shareAt(group, position)))),
      bars.length ? make("ol.bars", { onpointerleave: () => preview({}) }, bars) : make("p.note", weights.length ? "Next to none." : "None in this image."));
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
    return saysSomething(reading, group) && attentionBars(run, reading, group, cursor, { regionsKey, rows, peak });
  });
  const { picture, remark } = pictureView(image, run, reading, cursor, regionsKey);
  return make("div.reading", picture, make("div.panels", remark, panels, candidateBars(reading, cursor, rows)));
}
