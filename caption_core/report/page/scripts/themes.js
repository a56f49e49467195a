// What sets each theme apart over the split.

function favouritesPanel(kind, title, favourites, peak) {
  const rows = favourites.map(([name, lift, seen]) =>
    bar(name, lift / peak, `${lift.toFixed(1)}×`, { title: `Seen ${counted(seen, "time")}` }),
  );
  return rows.length > 0 && make(`div.panel.${kind}`, make("h4", title), make("ol.bars", rows));
}

function themesView(run, number) {
  const peak = (field) => largest(run.themes.flatMap((theme) => theme[field].map(([, lift]) => lift)));
  const cards = run.themes.map((theme) => make("article.card.theme",
    make("h3", theme.name),
    make("div.panels",
      favouritesPanel("regions", "Objects", theme.objects, peak("objects")),
      favouritesPanel("items", "Words", theme.words, peak("words")))));
  return make("section",
    make("h2", runBadge(number), `Themes of ${run.name}`),
    make("p", run.themesNote),
    make("div.theme-cards", cards));
}
