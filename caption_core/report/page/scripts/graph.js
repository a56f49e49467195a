// The scene graph, as trees of ordinary text. A branch that is too wide wraps, so nothing is cut or shrunk.

// A longer chain goes on in a tree of its own, since each level is indented.
const MAX_DEPTH = 5;

/** Breadth-first trees of `{region, relation, branches}` that hold each relation once. */
function treesOf(relations) {
  const left = new Set(relations.keys());
  const touching = (region) => [...left].filter((n) => relations[n][0] === region || relations[n][2] === region);
  const trees = [];
  while (left.size) {
    const ends = [...left].flatMap((n) => [relations[n][0], relations[n][2]]);
    const busiest = ends[ranked(ends.map((region) => touching(region).length))[0]];
    const queue = [{ region: busiest, depth: 0, branches: [] }];
    for (const node of queue) {
      for (const relation of node.depth < MAX_DEPTH ? touching(node.region) : []) {
        const [subject, , object] = relations[relation];
        const branch = { region: subject === node.region ? object : subject, relation, depth: node.depth + 1, branches: [] };
        left.delete(relation);
        node.branches.push(branch);
        queue.push(branch);
      }
    }
    trees.push(queue[0]);
  }
  return trees;
}

function graphView(run, cursor) {
  const groups = { regions: groupOver(run.reading, "regions"), relations: groupOver(run.reading, "relations") };
  const nodes = [];
  function node(kind, item, text) {
    const element = make(`span.node.${kind}`, { title: groups[kind].names[item] }, make("bdi", text));
    nodes.push({ element, kind, item });
    return element;
  }
  function treeView({ region, relation, branches }) {
    const [, predicate, object] = run.relations[relation] ?? [];
    const sign = relation !== undefined && node("relations", relation, predicate);
    if (sign) sign.classList.add(object === region ? "outward" : "inward");
    return make("li",
      make("div.step", sign, node("regions", region, run.regions[region])),
      branches.length > 0 && make("ul", branches.map(treeView)));
  }
  const related = new Set(run.relations.flatMap(([subject, , object]) => [subject, object]));
  const loose = run.regions.flatMap((name, region) => (related.has(region) ? [] : node("regions", region, name)));
  const graph = make("div.graph",
    make("ul.trees", treesOf(run.relations).map(treeView)),
    loose.length > 0 && make("p.loose", make("span.note", "In no relation:"), loose));

  return following(graph, cursor, (position) => {
    const weights = { regions: weightsAt(groups.regions, position), relations: weightsAt(groups.relations, position) };
    const peak = largest(Object.values(weights).flat()) || 1;
    for (const { element, kind, item } of nodes) styled(element, { strength: weights[kind][item] / peak });
  });
}
