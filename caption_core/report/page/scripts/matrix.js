// Every word against everything that it can attend to.

function matrixView(reading, cursor) {
  const groups = reading.attention.filter((group) => group.names.length);
  const peaks = groups.map((group) => scaleOf(reading, group));
  const gap = () => make("td.gap");

  const rows = reading.words.map((word, position) => {
    const cells = groups.flatMap((group, n) => [
      gap(),
      ...group.weights[position].map((weight, item) => {
        const title = `${word} → ${group.names[item]}: ${percent(weight)}`;
        return styled(make(`td.${group.over}`, { title }), { strength: weight / peaks[n] });
      }),
    ]);
    const row = make("tr", make("th", { scope: "row" }, word), cells);
    row.addEventListener("pointermove", () => cursor.position === position || cursor.move(position));
    return row;
  });
  cursor.follow((current) => rows.forEach((row, position) => row.classList.toggle("current", position === current)));

  const titles = groups.flatMap((group) => [
    gap(), make(`th.${group.over}`, { colspan: group.names.length, scope: "colgroup" }, group.title),
  ]);
  const scales = groupsCompete(reading)
    ? percent(peaks[0])
    : groups.map((group, n) => `${percent(peaks[n])} for ${group.title.toLowerCase()}`).join(", ");
  const names = groups.flatMap((group) => [
    gap(), ...group.names.map((name) => make("th", { scope: "col", title: name }, make("span", name))),
  ]);
  const table = make("table.matrix",
    make("thead", make("tr", make("td"), titles)),
    make("tbody", rows),
    make("tfoot", make("tr", make("td"), names)));
  styled(table, { columns: sum(groups.map((group) => group.names.length)) });
  return section("Attention of every word", `full colour is ${scales}`, make("div.scroller", table));
}
