// A photo with its boxes, lit where a word attends.

const SHADE_CELLS = 96;
const BOXES_MARKED = 3;
// With more regions than this, naming every box would hide the picture.
const MAX_BOXES_NAMED = 24;
const CLOSEST_CROP = 0.2;

function boxElement([left, top, right, bottom], ...children) {
  const edges = { left, top, width: right - left, height: bottom - top };
  for (const edge in edges) edges[edge] = `${edges[edge] / 10}%`;
  const box = styled(make("div.box", ...children), edges);
  box.classList.toggle("at-right", left > 700);
  return box;
}

function frameOf(image, alt, ...children) {
  const photo = image.photo && make("img", { src: image.photo, alt });
  const frame = make(image.photo ? "div.frame" : "div.frame.bare", photo, ...children);
  return styled(frame, { aspect: image.aspect });
}

/** A square of the photo, or its boxes where there is none. `region` marks a box and closes in on it. */
function thumbnail(image, boxes, region = null) {
  const drawn = image.photo || !boxes ? [] : boxes.slice(0, MAX_BOXES_NAMED).map((box) => boxElement(box));
  const subject = boxes?.[region];
  if (subject) {
    drawn.push(boxElement(subject));
    drawn.at(-1).classList.add("first");
  }
  // Lengths from here on are shares of the photo's width.
  const height = 1 / image.aspect;
  const [left, top, right, bottom] = (subject ?? [0, 0, 1000, 1000]).map((edge, n) => (edge / 1000) * (n % 2 ? height : 1));
  const wanted = Math.max(1.3 * (right - left), 1.3 * (bottom - top), CLOSEST_CROP);
  const side = image.photo ? Math.min(wanted, 1, height) : Math.max(1, height);
  const start = (middle, extent) =>
    side > extent ? (extent - side) / 2 : Math.min(Math.max(middle - side / 2, 0), extent - side);
  const crop = { zoom: 1 / side, x: start((left + right) / 2, 1) / side, y: start((top + bottom) / 2, height) / side };
  return styled(make("div.thumbnail", frameOf(image, "", drawn)), crop);
}

/** Darkens each point by how little weight the boxes over it have between them. */
function paintShade(canvas, boxes, weights) {
  const heat = new Float32Array(SHADE_CELLS ** 2);
  boxes.forEach((box, region) => {
    const [left, top, right, bottom] = box.map((edge) => Math.round((edge * SHADE_CELLS) / 1000));
    for (let y = top; y < bottom; y++) {
      for (let x = left; x < right; x++) heat[y * SHADE_CELLS + x] += weights[region];
    }
  });
  // Light saturates a little below the peak, which is often just a corner where many boxes meet.
  const full = 0.85 * largest(heat) || 1;
  const pixels = new ImageData(SHADE_CELLS, SHADE_CELLS);
  heat.forEach((value, cell) => pixels.data.set([10, 14, 26, 190 * (1 - value / full)], 4 * cell));
  canvas.getContext("2d").putImageData(pixels, 0, 0);
}

/** Returns the element, and `point(regions)`, which singles some boxes out until it is given none. */
function pictureView(image, run, reading, cursor) {
  const group = groupOver(reading, "regions");
  const figures = run.regions.map(() => make("b"));
  const boxes = (run.boxes ?? []).map((box, region) =>
    boxElement(box, make("span.tag", run.regions[region], figures[region])),
  );
  const shade = make("canvas", { width: SHADE_CELLS, height: SHADE_CELLS });
  const lacking = !run.boxes && make("p.lacking", "This dataset has no boxes.");
  const frame = frameOf(image, reading.caption, image.photo && shade, boxes, lacking);
  const namesAll = (!image.photo || !group) && boxes.length <= MAX_BOXES_NAMED;
  frame.classList.toggle("named", namesAll);

  cursor.follow((position) => {
    if (!group || !run.boxes) return;
    const weights = weightsAt(group, position);
    const order = ranked(weights);
    const peak = weights[order[0]] || 1;
    const fullest = largest(rivalsOf(reading, group).flatMap((rival) => weightsAt(rival, position))) || 1;
    frame.classList.toggle("lit", position !== null);
    if (image.photo && position !== null) paintShade(shade, run.boxes, weights);
    order.forEach((region, rank) => {
      const marked = rank < BOXES_MARKED && weights[region] >= peak / 4;
      boxes[region].classList.toggle("first", rank === 0);
      boxes[region].classList.toggle("marked", marked);
      styled(boxes[region], { strength: weights[region] / fullest, layer: order.length - rank });
      figures[region].textContent = marked ? percent(weights[region]) : "";
    });
    requestAnimationFrame(() => spreadTags(order.map((region) => boxes[region].firstChild)));
  });

  function point(regions) {
    frame.classList.toggle("pointing", regions.length > 0);
    boxes.forEach((box, region) => box.classList.toggle("pointed", regions.includes(region)));
  }
  return { element: styled(make("div.picture", frame), { aspect: image.aspect }), point };
}

/** Boxes often share a corner: moves each tag down until it is clear of those before it. */
function spreadTags(tags) {
  for (const tag of tags) styled(tag, { drop: "0px" });
  const placed = [];
  for (const [tag, own] of tags.map((tag) => [tag, tag.getBoundingClientRect()])) {
    if (!own.width) continue;
    let top = own.top;
    const inTheWay = (other) =>
      own.left < other.right && other.left < own.right && Math.abs(other.top - top) < own.height - 0.5;
    for (let other; (other = placed.find(inTheWay)); ) top = other.top + own.height;
    styled(tag, { drop: `${top - own.top}px` });
    placed.push({ left: own.left, right: own.right, top });
  }
}
