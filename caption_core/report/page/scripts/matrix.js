// Every word against everything that it can attend to: a table for each group, with a column for each word.

// As many as fit on a phone. A longer caption is shown in equal parts.
const MAX_COLUMNS = 16;
// These scripts can be written downwards. Other words are turned on their side.
const UPRIGHT = /[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}]/u;

function matrixView(reading, cursor, changesFor) {
  const count = reading.words.length;
  const size = Math.ceil(count / Math.ceil(count / MAX_COLUMNS));
  const firstShown = () => size * Math.floor(cursor() / size);
  const parts = count > size && make("p.parts", make("span.note", "Words"), pageStarts(count, size).map((start) => following(
    make("button.plain", { onclick: (event) => chooseAt(event.target, changesFor(start)) }, `${start + 1}–${Math.min(start + size, count)}`),
    firstShown, (first, button) => button.setAttribute("aria-pressed", first === start))));
  const tables = following(make("div.matrices"), firstShown, (first, element) => {
    const positions = [...reading.words.keys()].slice(first, first + size);
    fill(element, reading.attention.map((group) => group.names.length > 0 && saysSomething(reading, group) && tableOf(reading, group, positions, cursor)));
  });
  return [parts, tables];
}

function tableOf(reading, group, positions, cursor) {
  const peak = scaleOf(reading, group);
  const heading = (word) => make("th", { scope: "col" }, make(UPRIGHT.test(word) ? "span.upright" : "span", word));
  const words = positions.map((position) => heading(reading.words[position]));
  const rows = group.names.map((name, item) => make("tr",
    make("th", { scope: "row", dir: "auto" }, name),
    positions.map((position) => {
      const weight = group.weights[position][item];
      return styled(make("td", { title: `${reading.words[position]}: ${percent(weight)}` }), { strength: weight / peak });
    })));
  const table = make("table.matrix", make("thead", make("tr", make("td"), words)), make("tbody", rows));
  following(table, cursor, (current) => words.forEach((word, n) => word.classList.toggle("current", positions[n] === current)));
  return make(`div.panel.${group.over}`, make("h4", group.title, make("span.hint", `Full colour is ${percent(peak)}`)), table);
}
