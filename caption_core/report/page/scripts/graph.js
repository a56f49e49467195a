// The scene graph, as a list of facts beside the picture in which its nodes mark their boxes.

function graphView(image, run, regionsKey) {
  const node = (region) => markingRegions(
    make("span.node", { "aria-label": run.regions[region] || "A part with no name" },
      run.boxes && image.photo && thumbnail(image, run.boxes, region),
      (run.regions[region] || !image.photo || !run.boxes) && make("bdi", run.regions[region] || "a part")),
    regionsKey, `${region}`);
  const named = ([subject, , object]) => Boolean(run.regions[subject]) + Boolean(run.regions[object]);
  const facts = run.facts.toSorted((a, b) => named(b) - named(a));
  const related = new Set(facts.flatMap(([subject, , object]) => [subject, object]));
  const loose = run.regions.flatMap((name, region) => (name && name !== WHOLE && !related.has(region) ? region : []));
  return make("div.reading.graph",
    pictureView(image, run, run.reading, () => null, regionsKey).picture,
    make("ul", { onpointerleave: () => preview({}) },
      facts.map(([subject, predicate, object]) => make("li", node(subject), make("bdi", predicate), node(object))),
      loose.map((region) => make("li", node(region))),
      !facts.length && !loose.length && make("li.note", "Nothing here has a name or a relation.")));
}
