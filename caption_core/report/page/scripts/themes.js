// What each theme attends to over the split.

function favouritesPanel(kind, title, favourites, peak) {
  const rows = favourites.map(([name, lift, seen]) =>
    bar(name, lift / peak, `${lift.toFixed(1)}×`, { title: `Seen ${counted(seen, "time")}` }),
  );
  return rows.length > 0 && make(`div.panel.${kind}`, make("h4", title), make("ol.bars", rows));
}

function themesView(run, number) {
  const peak = (field) => largest(run.themes.flatMap((theme) => theme[field].map(([, lift]) => lift)));
  const cards = run.themes.map((theme) => {
    const samples = theme.regions.map(([place, region]) => {
      const image = detailsOf(place);
      const { boxes, regions } = image.runs[number];
      const onclick = () => {
        const letter = letterOf(number);
        openImage(place, { ...nothingWithin(), tab: null, search: null, [`regions${letter}`]: region, at: `run${letter}` });
        byId("list").focus({ preventScroll: true });
      };
      return make("button.sample", { title: report.images[place].name, onclick },
        thumbnail(image, boxes, region), make("span.name", regions[region]));
    });
    return make("article.card.theme",
      make("h3", theme.name),
      make("div.panels",
        favouritesPanel("regions", "Objects", theme.objects, peak("objects")),
        favouritesPanel("items", "Words", theme.words, peak("words"))),
      make("h4", "Its favourite regions on this page"),
      make("div.samples", samples));
  });
  return make("section",
    make("h2", runBadge(number), `Themes of ${run.name}`),
    run.themesWarning && make("p.notice", run.themesWarning),
    make("p.note", run.themesNote),
    make("div.theme-cards", cards));
}
