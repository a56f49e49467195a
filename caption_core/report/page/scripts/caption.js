// A caption whose words can be hovered and focused.

/** The caption's text, with `element(word, position)` in place of each word. */
function wordsOf(reading, element) {
  let from = 0;
  return reading.words.flatMap((word, position) => {
    // No space before a clitic, as in "man's".
    const gap = reading.caption[from] === " " ? " " : "";
    from += gap.length + word.length;
    return [gap, element(word, position)];
  });
}

/** Under a word: how its attention divides among the groups, or else how sure the model was. */
function underline(reading, position) {
  const parts = groupsCompete(reading)
    ? reading.attention.map((group) => [group.over, sum(group.weights[position])])
    : [["candidates", reading.probabilities[position]]];
  return make("span.underline", parts.map(([kind, size]) => styled(make(`i.${kind}`), { length: size / 1000 })));
}

function underlineLegend(reading) {
  return groupsCompete(reading) ? "Its underline divides its attention." : "Its underline is its probability.";
}

/** `choose(position)` is called on hover and focus. `changed` marks some words. */
function captionView(reading, cursor, choose, changed = []) {
  const buttons = [];
  const words = wordsOf(reading, (word, position) => {
    const button = make("button.word", changed[position] ? make("mark", word) : word, underline(reading, position));
    for (const event of ["pointerenter", "focus", "click"]) {
      button.addEventListener(event, () => choose(position));
    }
    button.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step || event.altKey || event.metaKey) return;
      event.preventDefault();
      buttons[position + step]?.focus();
    });
    buttons.push(button);
    return button;
  });
  cursor.follow((current) =>
    buttons.forEach((button, position) => button.setAttribute("aria-current", position === current)),
  );
  return make("p.caption", words);
}
