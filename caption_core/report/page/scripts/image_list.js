// The list of images: searching, sorting, and choosing one.

const LISTED_AT_ONCE = 40;

/** Each order's name, and the key that it sorts by, lowest first. */
function availableOrders() {
  const orders = [["Dataset order", () => 0]];
  const prefix = (number) => (report.runs.length > 1 ? `${"AB"[number]}: ` : "");
  // An image without references has no score, and goes last.
  const scored = (key) => ({ scores }) => (scores[0] === null ? Number.MAX_VALUE : key(scores));
  report.runs.forEach((run, n) => {
    if (run.score !== null) {
      orders.push([`${prefix(n)}Highest CIDEr`, scored((scores) => -scores[n])]);
      orders.push([`${prefix(n)}Lowest CIDEr`, scored((scores) => scores[n])]);
    }
    if (report.images.some((image) => image.sceneChanges[n])) {
      orders.push([`${prefix(n)}Changed by scenes`, (image) => -image.sceneChanges[n]]);
    }
  });
  if (report.runs.length > 1 && report.runs[0].score !== null) {
    orders.push(["A most ahead of B", scored(([a, b]) => b - a)]);
    orders.push(["B most ahead of A", scored(([a, b]) => a - b)]);
  }
  return orders;
}

const folded = (text) => text.normalize("NFC").toLowerCase();

class ImageList {
  #orders = availableOrders();
  #texts = report.images.map((image) => folded([image.name, image.captions, image.references, image.tags].flat().join("\n")));
  #places = [];
  #current = null;

  constructor() {
    byId("sort").append(...this.#orders.map(([name]) => make("option", name)));
    byId("sort").addEventListener("change", () => this.refresh());
    byId("search").addEventListener("input", () => this.refresh());
    const listMore = () => this.#listUpTo(byId("list").children.length + LISTED_AT_ONCE);
    byId("more").addEventListener("click", listMore);
    new IntersectionObserver((seen) => seen.at(-1).isIntersecting && listMore()).observe(byId("more"));
  }

  /** Lists the images that hold every word or "quoted phrase" of the search, and shows the first. */
  refresh() {
    const terms = [...folded(byId("search").value).matchAll(/"([^"]+)"?|\S+/g)].map((match) => match[1] ?? match[0]);
    const [, key] = this.#orders[byId("sort").selectedIndex];
    this.#places = [...report.images.keys()]
      .filter((place) => terms.every((term) => this.#texts[place].includes(term)))
      .sort((a, b) => key(report.images[a]) - key(report.images[b]));
    const total = report.images.length;
    byId("count").textContent = (terms.length ? `${this.#places.length.toLocaleString("en")} of ` : "") + counted(total, "image");
    byId("list").replaceChildren();
    byId("list").parentElement.scrollTop = 0;
    this.#listUpTo(LISTED_AT_ONCE);
    if (this.#places.length) return this.choose(this.#places[0]);
    byId("image-name").textContent = "";
    byId("image").replaceChildren(make("p.card.note", "No image matches the search."));
    byId("previous").disabled = byId("next").disabled = true;
  }

  choose(place) {
    if (!this.#places.includes(place)) {
      byId("search").value = "";
      this.refresh();
    }
    const rank = this.#places.indexOf(place);
    this.#current = place;
    this.#markCurrent();
    byId("previous").disabled = rank === 0;
    byId("next").disabled = rank === this.#places.length - 1;
    showImage(place);
    history.replaceState(null, "", `${location.href.split("#")[0]}#${place + 1}`);
  }

  step(by) {
    const rank = this.#places.indexOf(this.#current) + by;
    if (!(rank in this.#places)) return;
    // After a jump far down the list, rows are not built just to reach it.
    if (rank === byId("list").children.length) this.#listUpTo(rank + LISTED_AT_ONCE);
    this.choose(this.#places[rank]);
    byId("list").children[rank]?.scrollIntoView({ block: "nearest", container: "nearest" });
  }

  #listUpTo(count) {
    const list = byId("list");
    list.append(...this.#places.slice(list.children.length, count).map((place) => this.#row(place)));
    byId("more").hidden = list.children.length === this.#places.length;
    this.#markCurrent();
  }

  #markCurrent() {
    [...byId("list").children].forEach((row, rank) =>
      row.firstChild.setAttribute("aria-current", this.#places[rank] === this.#current),
    );
  }

  #row(place) {
    const { name, captions, scores } = report.images[place];
    const image = detailsOf(place);
    const figures = scores.map((score, n) => score !== null && make(`span.figure.run-${n}`, points(score)));
    const button = make("button.entry",
      thumbnail(image, image.runs[0].boxes),
      make("span.text", captions[0]),
      make("span.facts", make("span.name", name), figures));
    button.addEventListener("click", () => this.choose(place));
    return make("li", button);
  }
}
