// The scene graph, on the grid that graph_layout.py chose.

const GRAPH = { row: 30, node: 22, gap: 32, character: 6.6, padding: 18, maxCharacters: 20 };

function graphView(run, reading, cursor) {
  const objects = Object.entries(run.graph.objects).map(([region, cell]) => ({
    kind: "regions", item: Number(region), name: run.regions[region], cell,
  }));
  const relations = run.graph.relations.map((cell, item) => ({
    kind: "relations", item, name: run.relations[item][1], cell,
  }));
  const nodes = [...objects, ...relations];
  const [width, height] = positionNodes(nodes);

  const objectAt = new Map(objects.map((node) => [node.item, node]));
  const edges = relations.map((node) => {
    const [subject, , object] = run.relations[node.item];
    return make("g.edge", edge(objectAt.get(subject), node), edge(node, objectAt.get(object)));
  });
  for (const node of nodes) {
    const corner = node.kind === "regions" ? 5 : GRAPH.node / 2;
    const shape = { x: -node.width / 2, y: -GRAPH.node / 2, width: node.width, height: GRAPH.node, rx: corner };
    node.element = make(
      `g.node.${node.kind}`, { transform: `translate(${node.x} ${node.y})` },
      make("title", node.name), make("rect", shape), make("text", node.text),
    );
  }
  const loose = run.regions.flatMap((name, item) =>
    objectAt.has(item) ? [] : { kind: "regions", item, element: make("li.node.regions", name) },
  );

  cursor.follow((position) => {
    const weights = {};
    for (const kind of ["regions", "relations"]) weights[kind] = weightsAt(groupOver(reading, kind), position);
    const peak = largest(Object.values(weights).flat()) || 1;
    for (const { element, kind, item } of [...nodes, ...loose]) styled(element, { strength: weights[kind][item] / peak });
    edges.forEach((element, item) => styled(element, { strength: weights.relations[item] / peak }));
  });

  const label = groupOver(reading, "relations").names.join("; ");
  const drawing = make("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    edges, nodes.map((node) => node.element));
  return make("div.graph",
    nodes.length > 0 && make("div.scroller", styled(drawing, { width: `${width}px` })),
    loose.length > 0 && make("ul.loose", make("li.note", "In no relation:"), loose.map((node) => node.element)));
}

/** Gives each node its text, width and centre. Returns the size of the whole. */
function positionNodes(nodes) {
  const columns = [];
  for (const node of nodes) {
    const letters = [...node.name];
    const cut = letters.length > GRAPH.maxCharacters;
    node.text = cut ? `${letters.slice(0, GRAPH.maxCharacters - 1).join("")}…` : node.name;
    node.width = node.text.length * GRAPH.character + GRAPH.padding;
    columns[node.cell[0]] = Math.max(columns[node.cell[0]] ?? 0, node.width);
  }
  for (const node of nodes) {
    const [column, row] = node.cell;
    node.width = columns[column];
    node.x = 2 + sum(columns.slice(0, column)) + column * GRAPH.gap + node.width / 2;
    node.y = (row + 0.5) * GRAPH.row;
  }
  const width = 4 + sum(columns) + (columns.length - 1) * GRAPH.gap;
  return [width, largest(nodes.map((node) => node.y)) + GRAPH.row / 2];
}

function edge(from, to) {
  const way = Math.sign(to.x - from.x);
  const [start, end] = [from.x + (way * from.width) / 2, to.x - (way * to.width) / 2];
  const stop = end - 6 * way;
  const middle = (start + stop) / 2;
  return [
    make("path", { d: `M${start} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${stop} ${to.y}` }),
    make("path.head", { d: `M${end} ${to.y}l${-7 * way} -4v8z` }),
  ];
}
