// A caption whose words can be pointed at and chosen.

/** The caption's text, with `element(word, position)` in place of each word. */
function wordsOf({ caption, spellings }, element) {
  let end = 0;
  const parts = spellings.map((word, position) => {
    // The caption says what lies between its words: a space, a comma, or nothing, as in Chinese.
    const gap = caption.slice(end, caption.indexOf(word, end));
    end += gap.length + word.length;
    return [gap, element(word, position)];
  });
  return [...parts, [caption.slice(end)]];
}

/** Stripes under a word: how its attention divides among the groups, or else how sure the model was. */
function underline(reading, position) {
  const parts = groupsCompete(reading)
    ? reading.attention.map((group) => [group.over, group.shares[position]])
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

/** Returns its card to the whole caption. The keyboard has Backspace for this, and is spared a stop for Tab. */
function resetButton(isWhole, changes) {
  const button = make("button.plain.reset", { tabindex: -1, onclick: () => choose(changes) }, "Whole caption");
  return following(button, isWhole, (pressed) => (button.ariaPressed = pressed));
}

let captionsMade = 0;

/**
 * One stop for Tab, within which the arrow keys move. The words are inline text, so that the browser
 * orders and wraps them as their language does.
 *
 * `changesFor(position)` gives the choices that select a word. `changed` marks words.
 */
function captionView(reading, cursor, changesFor, changed = []) {
  const id = `caption-${captionsMade++}`;
  const words = [];
  const text = wordsOf(reading, (word, position) => {
    words[position] = make(changed[position] ? "mark.word" : "span.word", {
      id: `${id}-${position}`,
      role: "option",
      onclick: () => select(position),
      onpointermove: (event) => {
        if (event.pointerType === "mouse" && cursor() !== position) preview(changesFor(position));
      },
    }, word);
    return styled(words[position], { underline: underline(reading, position) });
  });

  const select = (position, gesture) => chooseAt(caption, changesFor(clamp(position, 0, words.length - 1)), gesture);
  const forward = () => (caption.matches(":dir(rtl)") ? -1 : 1);
  const step = (by) => select(cursor(chosen) === null ? 0 : cursor(chosen) + by, id);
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
    }),
  }, text);
  caption.classList.toggle("unspaced", text.filter(([gap]) => gap.includes(" ")).length < words.length / 3);

  return following(caption, () => `${cursor()} ${cursor(chosen)}`, () => {
    const [current, kept] = [cursor(), cursor(chosen)];
    words.forEach((word, position) => {
      word.setAttribute("aria-selected", position === kept);
      word.classList.toggle("previewed", position === current && position !== kept);
    });
    caption.setAttribute("aria-activedescendant", words[kept]?.id ?? "");
    // After layout, since the caption may not be in the page yet.
    if (current !== null) requestAnimationFrame(() => reveal(words[current], caption));
  });
}
