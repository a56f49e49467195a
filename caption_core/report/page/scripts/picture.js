// A photo with its boxes, lit where a word attends.

const SHADE_CELLS = 96;
const BOXES_MARKED = 3;
// With more regions than this, naming every box would hide the picture.
const MAX_BOXES_NAMED = 24;
const CLOSEST_CROP = 0.2;
// The regions' share of a word's attention, in thousandths: from which they get full light, and are worth a mark.
const SHARE_FULLY_LIT = 500;
const LEAST_SHARE_MARKED = 50;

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

/** Darkens the photo, and lights it where the weights of the boxes over a point sum highest, up to `light` (0 to 1). */
function paintShade(canvas, boxes, weights, light) {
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
  heat.forEach((value, cell) => pixels.data.set([10, 14, 26, 190 * (1 - light * Math.min(1, value / full))], 4 * cell));
  canvas.getContext("2d").putImageData(pixels, 0, 0);
}

/** The regions that the address singles out under `regionsKey`, as in "3" or "3-5", are marked in place of the heaviest. */
function pictureView(image, run, reading, cursor, regionsKey) {
  const group = groupOver(reading, "regions");
  const boxes = (run.boxes ?? []).map(boxElement);
  const shade = make("canvas", { width: SHADE_CELLS, height: SHADE_CELLS });
  const frame = frameOf(image, reading.caption, image.photo && shade, boxes);
  const tags = make("div.tags");
  const remark = make("p.remark", !run.boxes && "This dataset has no boxes.");
  const namesAll = (!image.photo || !group) && boxes.length <= MAX_BOXES_NAMED;

  function draw() {
    if (!run.boxes) return;
    const pointed = (view[regionsKey] ?? "").split("-").map(parseFloat).filter((region) => region in boxes);
    const weights = group ? weightsAt(group, cursor()) : boxes.map(() => 0);
    const share = group ? shareAt(group, cursor()) : 1000;
    const slight = share < LEAST_SHARE_MARKED && !pointed.length;
    const order = ranked(weights);
    const heaviest = order.slice(0, slight ? 0 : BOXES_MARKED).filter((region) => weights[region] > weights[order[0]] / 4);
    const marked = pointed.length ? [...new Set(pointed)] : heaviest;
    const first = pointed.length ? pointed : heaviest.slice(0, 1);
    const fullest = group && largest(rivalsOf(reading, group).flatMap((rival) => weightsAt(rival, cursor())));
    const lit = Boolean(group) && cursor() !== null && !pointed.length;
    frame.classList.toggle("lit", lit);
    if (lit && image.photo) paintShade(shade, run.boxes, weights, Math.min(1, share / SHARE_FULLY_LIT));
    fill(remark, slight && `Only ${percent(share)} of the attention is on ${group.title.toLowerCase()}.`);
    boxes.forEach((box, region) => {
      box.classList.toggle("first", first.includes(region));
      box.classList.toggle("marked", marked.includes(region));
      styled(box, { strength: weights[region] / (fullest || 1) });
    });
    fill(tags, [...new Set([...marked, ...(namesAll && !slight ? order : [])])].map((region) => {
      const figure = marked.includes(region) && make("b", percent(weights[region]));
      const tag = make(first.includes(region) ? "span.tag.first" : "span.tag", make("bdi", run.regions[region]), figure);
      return Object.assign(tag, { box: boxes[region], optional: !marked.includes(region) });
    }));
    placeTags(tags);
  }
  new ResizeObserver(() => placeTags(tags)).observe(tags);
  const picture = styled(make("div.picture", frame, tags, remark), { aspect: image.aspect });
  return following(picture, () => `${cursor()} ${view[regionsKey]}`, draw);
}
