// Ranked bars: attention, word probabilities, scenes.

/** `length` is a share of the longest that a bar can be. */
function bar(name, length, figure, title = name) {
  const row = make("li", { title }, make("span.name", name), make("span.figure", figure));
  return styled(row, { length });
}

/** A group's heaviest items for the current word. `point` is told which one the mouse is on. */
function attentionBars(reading, group, cursor, { point, shown, peak }) {
  const list = styled(make("ol.bars"), { rows: Math.min(shown, group.names.length) });
  const share = make("span.share");
  cursor.follow((position) => {
    const weights = weightsAt(group, position);
    share.textContent = groupsCompete(reading) ? percent(sum(weights)) : "";
    const rows = ranked(weights).slice(0, shown).map((item) => {
      const row = bar(group.names[item], weights[item] / peak, percent(weights[item]));
      row.addEventListener("pointerenter", () => point(item));
      return row;
    });
    list.replaceChildren(...rows);
  });
  list.addEventListener("pointerleave", () => point(null));
  const body = group.names.length ? list : make("p.note", "None in this image.");
  return make(`div.panel.${group.over}`, make("h4", group.title, share), body);
}

/** The words that the model hesitated between. */
function candidateBars(reading, cursor, most) {
  const shown = Math.min(most, reading.candidates[0].length);
  const list = styled(make("ol.bars"), { rows: shown });
  const heading = make("h4");
  cursor.follow((position) => {
    let rows = reading.words.map((word, n) => [word, reading.probabilities[n]]).sort((a, b) => a[1] - b[1]);
    const chosen = reading.words[position];
    if (position !== null) {
      rows = reading.candidates[position].map((word, n) => [word, reading.candidateProbabilities[position][n]]);
      // Beam search may have taken a word from further down.
      if (!rows.slice(0, shown).some(([word]) => word === chosen)) {
        rows[shown - 1] = [chosen, reading.probabilities[position]];
      }
    }
    heading.textContent = position === null ? "Least sure words" : "Word probabilities";
    list.replaceChildren(...rows.slice(0, shown).map(([word, probability]) => {
      const row = bar(word, probability / 1000, percent(probability));
      row.classList.toggle("chosen", word === chosen);
      return row;
    }));
  });
  return make("div.panel.candidates", heading, list);
}

/** The regions that an item stands for. */
function regionsOf(run, group, item) {
  if (item === null || group.over === "items") return [];
  return group.over === "regions" ? [item] : [run.relations[item][0], run.relations[item][2]];
}

function sceneBars(scenes) {
  const rows = scenes.map(([name, probability]) => bar(name, probability, percent(1000 * probability)));
  return make("div.panel.scenes", make("h4", "Likeliest scenes"), make("ol.bars", rows));
}

/** A picture and its bars, all following one cursor. One of a compared pair is brief, and shares its scale. */
function readingView(image, run, reading, cursor, pair = null) {
  const picture = pictureView(image, run, reading, cursor);
  const shown = pair ? 4 : report.runs.length > 1 ? 5 : 7;
  const panels = reading.attention.map((group, n) => {
    if (pair && group.over === "regions" && run.boxes) return null;
    const peak = largest((pair ?? [reading]).map((each) => scaleOf(each, each.attention[n])));
    const point = (item) => picture.point(regionsOf(run, group, item));
    return attentionBars(reading, group, cursor, { point, shown, peak });
  });
  const scenes = !pair && run.scenes.length > 0 && sceneBars(run.scenes);
  return make("div.reading", picture.element, make("div.panels", panels, scenes, candidateBars(reading, cursor, shown)));
}
