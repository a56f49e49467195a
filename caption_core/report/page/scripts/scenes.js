// What changes when an image is given another scene.

/** The share of the caption's mean attention that went to other items, in thousandths. */
function attentionMoved(group, other) {
  const after = weightsAt(other, null);
  return sum(weightsAt(group, null).map((weight, item) => Math.abs(weight - after[item]))) / 2;
}

function scenesView(image, run) {
  const comparison = make("div.comparison");
  const choices = run.otherScenes.map((other) => {
    const words = wordsOf(other.reading, (word, n) => (other.toOwn[n][1] ? make("mark", word) : word));
    const same = other.reading.caption === run.reading.caption;
    const moved = run.reading.attention.map((group, n) => attentionMoved(group, other.reading.attention[n]));
    const choice = make("button.choice",
      make("b", other.name),
      same ? make("span.same", "the same caption") : make("span", words),
      make("span.moved", moved.map((share) => make("span.figure", percent(share)))));
    choice.addEventListener("click", () => {
      for (const each of choices) each.setAttribute("aria-pressed", each === choice);
      comparison.replaceChildren(...comparisonView(image, run, other));
    });
    return choice;
  });
  const telling = run.otherScenes.findIndex((other) => other.reading.caption !== run.reading.caption);
  choices[Math.max(telling, 0)].click();
  const groups = run.reading.attention.map((group) => group.title.toLowerCase()).join(", ");
  const headings = make("div.choice-headings", make("h4", "Scene"), make("h4", "Caption"), make("h4", `Attention moved: ${groups}`));
  return section("Under another scene", "the same image, with other scene probabilities", headings, choices, comparison);
}

/** Both captions, with their cursors on corresponding words, starting where they first part. */
function comparisonView(image, run, other) {
  const sides = [
    { title: "As detected", name: run.scenes[0][0], reading: run.reading, pairs: other.fromOwn },
    { title: "Instead", name: other.name, reading: other.reading, pairs: other.toOwn },
  ];
  const cursors = sides.map(() => new Cursor());
  const parting = run.reading.words.findIndex((word, n) => word !== other.reading.words[n]);
  sides.forEach(({ reading }, n) => {
    cursors[n].move(parting < 0 ? null : Math.min(parting, reading.words.length - 1));
  });
  return sides.map(({ title, name, reading, pairs }, n) => {
    function choose(position) {
      cursors[n].move(position);
      cursors[1 - n].move(pairs[position][0]);
    }
    return make("div.side",
      make("h4", title, make("span.hint", name)),
      captionView(reading, cursors[n], choose, pairs.map(([, changed]) => changed)),
      readingView(image, run, reading, cursors[n], [run.reading, other.reading]));
  });
}
