// The list of images. It holds one page of them, which is always the page of the current image.

const PAGE_SIZE = 50;
const placeOfName = new Map(report.images.map((image, place) => [image.name, place]));

/** The image that the address names, or else the first listed. Undefined if there is none. */
const currentPlace = () => (view.image ? placeOfName.get(view.image) : listing().places[0]);
const currentRank = () => listing().places.indexOf(currentPlace());
const pageStart = () => PAGE_SIZE * Math.floor(Math.max(currentRank(), 0) / PAGE_SIZE);

/** So that a link names the image, also where it is only the first listed. */
const nameImage = () => amend({ image: view.image ?? report.images[currentPlace()]?.name ?? null });

/** It opens at the card of details that is being read, if one is. */
function openImage(place) {
  const at = byId(view.at)?.matches(".detail") ? view.at : null;
  choose({ image: report.images[place].name, ...(place !== currentPlace() && nothingWithin()), at });
  showChosen();
}

function openRank(rank) {
  const { places } = listing();
  if (places.length) openImage(places[clamp(rank, 0, places.length - 1)]);
}

const stepImages = (by) => () => openRank(currentRank() + by);

function entryView(place) {
  const entry = report.images[place];
  const image = detailsOf(place);
  const matches = listing().terms.map((term) => matchView(findTerm(term, entry, listing().run)));
  const figures = entry.scores.map((score, n) => score !== null && make(`span.figure.run-${n}`, points(score)));
  const told = entry.familiarity.map((each, n) => each && make(`span.figure.run-${n}${each.familiar ? "" : ".doubtful"}`,
    !each.familiar && !paired && "unfamiliar ", familiarityFigure(each)));
  const row = make("li.entry", { id: `entry-${place}`, role: "option", title: entry.name, onclick: () => openImage(place) },
    thumbnail(image, image.runs[0].boxes),
    matches.length ? make("span", matches) : make("span.excerpt", { dir: "auto" }, entry.captions[listing().run]),
    make("span.facts", make("span.excerpt", entry.name), figures, told));
  return following(row, () => place === currentPlace(), (isCurrent) => {
    row.setAttribute("aria-selected", isCurrent);
    if (isCurrent) byId("list").setAttribute("aria-activedescendant", row.id);
  });
}

function startList() {
  const [search, sort, pages, list] = ["search", "sort", "pages", "list"].map(byId);
  function relist(changes, gesture) {
    choose({ ...changes, image: null, ...nothingWithin() }, gesture);
    nameImage();
    scrollTo(0, 0);
  }
  fill(sort, [...ORDERS].map(([value, { label }]) => make("option", { value }, label)));
  search.oninput = () => relist({ search: search.value }, "typing");
  sort.onchange = () => {
    relist({ sort: sort.value });
    if (listing().card !== "run") showChosen();
  };
  pages.onchange = () => openRank(Number(pages.value));
  byId("more").onclick = () => openRank(pageStart() + PAGE_SIZE);

  following(search, () => listing().search, (text) => text === search.value || (search.value = text));
  following(sort, () => listing().order, (order) => (sort.value = order));
  following(list, () => `${listing().search}\n${listing().order}\n${pageStart()}`, () => {
    const { places } = listing();
    const range = (start) => `${numeral(start + 1)}–${numeral(Math.min(start + PAGE_SIZE, places.length))} of ${numeral(places.length)}`;
    fill(pages, pageStarts(places.length, PAGE_SIZE).map((value) => make("option", { value }, range(value))));
    pages.value = pageStart();
    pages.hidden = !places.length;
    byId("more").hidden = pageStart() + PAGE_SIZE >= places.length;
    fill(list, places.slice(pageStart(), pageStart() + PAGE_SIZE).map(entryView));
  });
  following(byId("list-box"), () => [currentPlace(), view.search, view.sort, view.tab, view.list].join("\n"), (_, box) => requestAnimationFrame(() => {
    const current = byId(`entry-${currentPlace()}`);
    if (current) reveal(current, box);
  }));
}
