// A photo with its boxes, lit where a word attends.

const SHADE_CELLS = 96;
const BOXES_MARKED = 3;
// With more regions than this, naming every box would hide the picture.
const MAX_BOXES_NAMED = 24;
const CLOSEST_CROP = 0.2;

function boxElement([left, top, right, bottom]) {
  return styled(make("div.box"), { left, top, width: right - left, height: bottom - top });
}

function frameOf(image, alt, ...children) {
  const photo = image.photo && make("img", { src: image.photo, alt });
  const frame = make(image.photo ? "div.frame" : "div.frame.bare", photo, ...children);
  return styled(frame, { aspect: image.aspect });
}

/** A square of the photo, or its boxes where there is none. `region` marks a box and closes in on it. */
function thumbnail(image, boxes, region = null) {
  const drawn = image.photo || !boxes ? [] : boxes.slice(0, MAX_BOXES_NAMED).map(boxElement);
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

/** Leaves the photo clear where the weights of the boxes over a point sum highest, and darkens the rest. */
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
  const boxes = (run.boxes ?? []).map(boxElement);
  const shade = make("canvas", { width: SHADE_CELLS, height: SHADE_CELLS });
  const frame = frameOf(image, reading.caption, image.photo && shade, boxes);
  const tags = make("div.tags");
  const element = make("div.picture", frame, tags, !run.boxes && make("p.lacking", "This dataset has no boxes."));
  const namesAll = (!image.photo || !group) && boxes.length <= MAX_BOXES_NAMED;

  function draw(pointed) {
    if (!run.boxes) return;
    const weights = group ? weightsAt(group, cursor()) : boxes.map(() => 0);
    const order = ranked(weights);
    const heaviest = order.slice(0, BOXES_MARKED).filter((region) => weights[region] > weights[order[0]] / 4);
    const marked = pointed.length ? [...new Set(pointed)] : heaviest;
    const first = pointed.length ? pointed : heaviest.slice(0, 1);
    const fullest = group && largest(rivalsOf(reading, group).flatMap((rival) => weightsAt(rival, cursor())));
    const lit = Boolean(group) && cursor() !== null && !pointed.length;
    frame.classList.toggle("lit", lit);
    if (lit && image.photo) paintShade(shade, run.boxes, weights);
    boxes.forEach((box, region) => {
      box.classList.toggle("first", first.includes(region));
      box.classList.toggle("marked", marked.includes(region));
      styled(box, { strength: weights[region] / (fullest || 1) });
    });
    fill(tags, [...new Set([...marked, ...(namesAll ? order : [])])].map((region) => {
      const figure = marked.includes(region) && make("b", percent(weights[region]));
      const tag = make(first.includes(region) ? "span.tag.first" : "span.tag", make("bdi", run.regions[region]), figure);
      return Object.assign(tag, { box: boxes[region], optional: !marked.includes(region) });
    }));
    placeTags(tags);
  }
  new ResizeObserver(() => placeTags(tags)).observe(tags);
  following(styled(element, { aspect: image.aspect }), cursor, () => draw([]));
  return { element, point: draw };
}

/**
 * Puts each tag as near to its box's corner as it can be, inside the picture and clear of the tags
 * before it, and of the heaviest box if that is small. One that finds no room is hidden; an optional
 * one looks for room only on its own box.
 */
function placeTags(layer) {
  const area = layer.getBoundingClientRect();
  if (!area.width) return;
  // Lengths are kept as shares of the picture, so that the arrangement holds at a printed page's size.
  styled(layer, { pixel: `${100 / area.width}cqw` });
  const measured = [...layer.children].map((tag) => [tag, tag.getBoundingClientRect(), tag.box.getBoundingClientRect()]);
  const placed = [];
  for (const [tag, { width, height }, box] of measured) {
    const left = clamp(box.left, area.left, area.right - width);
    // Above a small box, which it would hide.
    const wanted = clamp(box.height < 4 * height && !tag.optional ? box.top - height : box.top, area.top, area.bottom - height);
    const beside = placed.filter((other) => left < other.right && other.left < left + width);
    const isFree = (y) => y >= area.top && y <= area.bottom - height && beside.every((other) => y >= other.bottom || y + height <= other.top);
    const top = [wanted, ...beside.flatMap((other) => [other.bottom + 1, other.top - height - 1])]
      .filter((y) => isFree(y) && (!tag.optional || (y + height > box.top && y < box.bottom)))
      .sort((a, b) => Math.abs(a - wanted) - Math.abs(b - wanted))[0];
    tag.style.visibility = top === undefined ? "hidden" : "";
    if (top === undefined) continue;
    styled(tag, { x: left - area.left, y: top - area.top });
    placed.push({ left, top, right: left + width, bottom: top + height });
    if (tag.matches(".first:first-child") && box.height < 2 * height) placed.push(box);
  }
}
