// Starts the page.

function describeReport() {
  const { kind, total, images, runs } = report;
  const part = images.length < total ? `${numeral(images.length)} of ` : "";
  byId("summary").textContent = part + counted(total, kind);
  document.title = `${runs.map((run) => run.name).join(" and ")}: captions and attention`;
  fill(byId("runs"), runs.map((run, number) => make("li",
    runBadge(number),
    make("div", make("b", run.name), make("span.hint", `${run.family.toUpperCase()}, ${run.settings}`)),
    run.score !== null && make("div.mean", { title: "The mean over this page's images" },
      make("b", points(run.score)), make("span.hint", "CIDEr")),
    tellsFamiliarity(number) && make("div.mean",
      make("b", numeral(images.filter((image) => !image.familiarity[number].familiar).length)), make("span.hint", "unfamiliar")))));
}

function notices() {
  const { notes, unreadable, runs } = report;
  return [
    runs[0].ofNewPhotos && make("p.advice",
      "To check and correct these captions, run ", make("code", report.review), ".",
      runs.some((_, number) => tellsFamiliarity(number))
        && " An unfamiliar photo (under 0.5, from 0 to 1) is unlike those that the model learned from, so doubt its caption. A familiar one’s can be wrong too."),
    notes.map((note) => make("p.notice", note)),
    unreadable.length > 0 && make("details.notice",
      make("summary", `${counted(unreadable.length, "photo")} could not be read`),
      make("ul", unreadable.map(([name, cause]) => make("li", make("bdi", name), `: ${cause}`)))),
    fontNotice(),
  ];
}

function startTabs() {
  const hasThemes = report.runs.some((run) => run.themesNote);
  byId("tabs").hidden = !hasThemes;
  byId("images-tab").onclick = () => choose({ tab: null });
  byId("themes-tab").onclick = () => choose({ tab: "themes" });
  following(byId("tabs"), () => (hasThemes && view.tab === "themes" ? "themes" : "images"), (current) => {
    for (const tab of ["images", "themes"]) {
      byId(tab).hidden = tab !== current;
      byId(`${tab}-tab`).setAttribute("aria-pressed", tab === current);
    }
    fill(byId("themes"), current === "themes" && report.runs.map((run, number) => run.themesNote && themesView(run, number)));
  });
}

function startViewer() {
  new ResizeObserver(() => styled(document.documentElement, { toolbar: `${toolbarBottom()}px` })).observe(byId("image-name"));
  byId("previous").onclick = stepImages(-1);
  byId("next").onclick = stepImages(1);
  byId("toggle-list").onclick = () => choose({ list: view.list === "hidden" ? null : "hidden" });
  following(byId("browser"), () => view.list === "hidden", (hidden, browser) => {
    browser.hidden = hidden;
    byId("toggle-list").textContent = hidden ? "Show list" : "Hide list";
  });
  // Not `disabled`, which would drop the keyboard's focus at either end of the list.
  following(byId("previous"), () => currentRank() <= 0, (atEnd, button) => (button.ariaDisabled = atEnd));
  following(byId("next"), () => currentRank() === listing().places.length - 1, (atEnd, button) => (button.ariaDisabled = atEnd));

  const whyNone = () => (view.image
    ? `This page has no image named ${view.image}.`
    : "No image matches. The search finds whole words in captions and references, and any part of a file’s name. Type dog* for words that start so, or label:dog for labels and scenes.");
  following(byId("image"), () => currentPlace() ?? whyNone(), (place, element) => {
    const focused = cardOf(document.activeElement)?.id;
    byId("image-name").textContent = report.images[place]?.name ?? "";
    fill(element, typeof place === "number" ? imageView(place) : make("p.card.note", place));
    if (focused) (byId(focused)?.querySelector(".caption") ?? element.querySelector(".caption"))?.focus({ preventScroll: true });
  });
}

/** A link, a reload and Back each open on what the address chooses. */
function startHistory() {
  history.scrollRestoration = "manual";
  addEventListener("popstate", () => {
    followAddress();
    nameImage();
    showChosen();
  });
  addEventListener("scroll", followScrolling);
  if (view.image || view.at || listing().card !== "run") showChosen();
  nameImage();
}

document.body.classList.toggle("paired", paired);
fill(byId("notices"), notices());
describeReport();
startTabs();
startList();
startViewer();
startKeyboard();
startHistory();
