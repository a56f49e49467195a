// Starts the page, and wires its controls.

const linked = Number(location.hash.slice(1)) - 1;
const imageList = new ImageList();

function describeReport() {
  const { split, splitSize, synthetic, images, runs } = report;
  const part = images.length < splitSize ? `${images.length.toLocaleString("en")} of ` : "";
  byId("summary").textContent = part + counted(splitSize, `${synthetic ? "synthetic " : ""}${split} image`);
  document.title = `${runs.map((run) => run.name).join(" and ")}: captions and attention`;
  byId("runs").append(...runs.map((run, number) => make("li",
    runBadge(number),
    make("div", make("b", run.name), make("span.hint", `${run.family.toUpperCase()}, ${run.settings}`)),
    run.score !== null && make("div.mean", { title: "The mean over this page's images" },
      make("b", points(run.score)), make("span.hint", "CIDEr")))));
}

function showTab(name) {
  for (const tab of ["images", "themes"]) {
    byId(tab).hidden = tab !== name;
    byId(`${tab}-tab`).setAttribute("aria-pressed", tab === name);
  }
  if (name !== "themes" || byId("themes").firstChild) return;
  function open(place) {
    showTab("images");
    imageList.choose(place);
  }
  byId("themes").append(...report.runs.flatMap((run, n) => (run.themes.length ? themesView(run, n, open) : [])));
}

function toggleList() {
  byId("browser").hidden = !byId("browser").hidden;
  byId("toggle-list").textContent = byId("browser").hidden ? "Show list" : "Hide list";
}

const SHORTCUTS = {
  j: () => imageList.step(1),
  k: () => imageList.step(-1),
  "/": () => byId("search").focus(),
  ArrowRight: () => document.querySelector(".word")?.focus(),
  Escape: () => document.querySelectorAll(".reset").forEach((button) => button.click()),
};

document.addEventListener("keydown", (event) => {
  const taken = event.defaultPrevented || event.target.matches("input, select, .scroller");
  if (taken || event.ctrlKey || event.metaKey || event.altKey || byId("images").hidden) return;
  if (!Object.hasOwn(SHORTCUTS, event.key)) return;
  event.preventDefault();
  SHORTCUTS[event.key]();
});
byId("previous").addEventListener("click", SHORTCUTS.k);
byId("next").addEventListener("click", SHORTCUTS.j);
byId("toggle-list").addEventListener("click", toggleList);
byId("images-tab").addEventListener("click", () => showTab("images"));
byId("themes-tab").addEventListener("click", () => showTab("themes"));
byId("tabs").hidden = !report.runs.some((run) => run.themes.length);

describeReport();
imageList.refresh();
if (linked in report.images) imageList.choose(linked);
