// An image's likeliest scenes, and what changes when it is given another.

const ROWS_COMPARED = 3;

/** The share of the caption's mean attention that went to other items, in thousandths. */
function attentionMoved(group, other) {
  const after = weightsAt(other, null);
  return sum(weightsAt(group, null).map((weight, item) => Math.abs(weight - after[item]))) / 2;
}

function scenesView(image, run, letter) {
  const keys = { scene: `scene${letter}`, own: `word${letter}Detected`, other: `word${letter}Instead`, regions: `regions${letter}Compared` };
  const differs = (other) => other.reading.caption !== run.reading.caption;
  const current = () =>
    run.otherScenes.find((other) => other.name === view[keys.scene]) ?? run.otherScenes.find(differs) ?? run.otherScenes[0];

  const choices = run.otherScenes.map((other) => {
    const words = wordsOf(other.reading, (word, n) => (other.toOwn[n][1] ? make("mark", word) : word));
    const moved = run.reading.attention.map((group, n) =>
      `${percent(attentionMoved(group, other.reading.attention[n]))} among ${group.title.toLowerCase()}`);
    const onclick = () => chooseAt(button, { [keys.scene]: other.name, [keys.own]: null, [keys.other]: null, [keys.regions]: null });
    const button = make("button.choice", { onclick },
      make("b", other.name),
      differs(other) ? make("span", { dir: "auto" }, words) : make("span.note", "The same caption"),
      make("span.note.moved", `Attention moved: ${moved.join(", ")}`));
    return following(button, current, (shown) => button.setAttribute("aria-pressed", shown === other));
  });
  const likeliest = run.scenes.map(([name, probability]) => bar(name, probability, percent(1000 * probability)));
  return [
    make("div.scene-lists",
      make("div.panel.scenes", make("h4", "Likeliest scenes"), make("ol.bars", likeliest)),
      choices.length > 0 && make("div.choices", make("h4", "Under another scene"), choices)),
    choices.length > 0 && following(make("div.comparison"), current, (other, element) => fill(element, comparisonView(image, run, other, keys))),
  ];
}

/** Both captions, with their cursors on corresponding words. Until one is chosen, that is where they first part. */
function comparisonView(image, run, other, keys) {
  const sides = [
    { title: "As detected", name: run.scenes[0][0], reading: run.reading, pairs: other.fromOwn, key: keys.own },
    { title: "Instead", name: other.name, reading: other.reading, pairs: other.toOwn, key: keys.other },
  ];
  const parting = run.reading.words.findIndex((word, n) => word !== other.reading.words[n]);
  const firstDifference = ({ words }) => (parting < 0 ? null : Math.min(parting, words.length - 1));
  const cursors = sides.map(({ key, reading }) => (state = view) => (key in state ? cursorOf(key, reading)(state) : firstDifference(reading)));
  const reset = resetButton(() => cursors[0](chosen) === null, { [keys.own]: "all", [keys.other]: "all", [keys.regions]: null });
  return [reset, sides.map(({ title, name, reading, pairs, key }, n) => {
    const changesFor = (position) => ({ [key]: position, [sides[1 - n].key]: pairs[position][0], [keys.regions]: null });
    return make("div.side",
      make("h4", title, make("span.hint", name)),
      captionView(reading, cursors[n], changesFor, pairs.map(([, changed]) => changed)),
      readingView(image, run, reading, cursors[n], { regionsKey: keys.regions, rows: ROWS_COMPARED, compared: [run.reading, other.reading] }));
  })];
}
