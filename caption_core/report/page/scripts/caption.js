// A caption whose words can be pointed at and chosen.

/** The caption's text, with `element(word, position)` in place of each word. */
function wordsOf({ caption, words }, element) {
  let end = 0;
  return words.map((word, position) => {
    // The caption says what lies between its words: nothing, in "man's" or in Chinese.
    const gap = caption.slice(end).match(/^\s*/)[0];
    end += gap.length + word.length;
    return [gap, element(word, position)];
  });
}

/** Stripes under a word: how its attention divides among the groups, or else how sure the model was. */
function underline(reading, position) {
  const parts = groupsCompete(reading)
    ? reading.attention.map((group) => [group.over, sum(group.weights[position])])
    : [["candidates", reading.probabilities[position]]];
  let end = 0;
  return parts.map(([kind, size]) => `var(--${kind}) 0 ${(end += size / 10)}%`).join();
}

function underlineLegend(reading) {
  const key = (kind, name) => make(`span.key.${kind}`, name);
  return groupsCompete(reading)
    ? make("p.legend", "Underlines divide a word’s attention among", reading.attention.map((group) => key(group.over, group.title.toLowerCase())))
    : make("p.legend", "The longer the underline, the higher the word’s", key("candidates", "probability"));
}

let captionsMade = 0;

/**
 * One stop for Tab, within which the arrow keys move. The words are inline text, so that the browser
 * orders and wraps them as their language does.
 *
 * `changesFor(position)` gives the choices that select a word, or none for null. `changed` marks words.
 */
function captionView(reading, cursor, changesFor, changed = []) {
  const id = `caption-${captionsMade++}`;
  const words = [];
  const text = wordsOf(reading, (word, position) => {
    words[position] = make(changed[position] ? "mark.word" : "span.word", {
      id: `${id}-${position}`,
      role: "option",
      onclick: () => select(position),
      onpointermove: (event) => event.pointerType === "mouse" && cursor() !== position && preview(changesFor(position)),
    }, word);
    return styled(words[position], { underline: underline(reading, position) });
  });

  function select(position, gesture) {
    choose(changesFor(clamp(position, 0, words.length - 1)), gesture);
    caption.closest("[data-together]")?.scrollIntoView({ block: "nearest", container: "nearest" });
  }
  const forward = () => (caption.matches(":dir(rtl)") ? -1 : 1);
  const step = (by) => select(cursor() === null ? 0 : cursor() + by, id);
  const caption = make("p.caption", {
    dir: "auto",
    role: "listbox",
    tabindex: 0,
    "aria-label": "Words",
    "aria-orientation": "horizontal",
    onpointerleave: () => preview({}),
    onkeydown: onKeys({
      ArrowRight: () => step(forward()),
      ArrowLeft: () => step(-forward()),
      Home: () => select(0, id),
      End: () => select(Infinity, id),
      Backspace: () => choose(changesFor(null)),
    }),
  }, text);
  caption.classList.toggle("unspaced", text.filter(([gap]) => gap).length < words.length / 3);

  return following(caption, cursor, (current) => {
    words.forEach((word, position) => word.setAttribute("aria-selected", position === current));
    caption.setAttribute("aria-activedescendant", words[current]?.id ?? "");
    // After layout, since the caption may not be in the page yet.
    if (current !== null) requestAnimationFrame(() => reveal(words[current], caption));
  });
}
