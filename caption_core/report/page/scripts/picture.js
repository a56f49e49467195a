// A photo with its boxes, lit where a word attends.

const SHADE_CELLS = 96;
const WHOLE = "whole photo";
// With more regions than this, naming every box would hide the picture.
const MAX_BOXES_NAMED = 24;
const CLOSEST_CROP = 0.2;
// The regions' share of a word's attention, in thousandths, from which they get full light.
const SHARE_FULLY_LIT = 500;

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
    drawn.at(-1).classList.add("marked");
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

const boxedAt = (run, standing) => standing.filter((region) => run.regions[region] !== WHOLE);

/** What the light says of the word at `position`. */
function legendOf(run, { weights, shares, standing }, position) {
  const told = (region) => `${run.regions[region] || "a part"} (${percent(weights[position][region])})`;
  const parts = boxedAt(run, standing[position]);
  if (parts.length) return `Standing out: ${parts.map(told).join(", ")}.`;
  if (standing[position].length) return `${percent(weights[position][0])} is on the photo as a whole.`;
  return shares[position] < SHARE_FULLY_LIT
    ? `Only ${percent(shares[position])} is on the image’s parts.`
    : "It is spread, and no part stands out.";
}

/** The picture and its legend. The regions that the address names under `regionsKey`, as in "3-5", replace the light. */
function pictureView(image, run, reading, cursor, regionsKey) {
  const boxes = (run.boxes ?? []).map(boxElement);
  const light = run.boxes && reading.light;
  const shade = make("canvas", { width: SHADE_CELLS, height: SHADE_CELLS });
  const frame = frameOf(image, reading.caption, image.photo && shade, boxes);
  const tags = make("div.tags", !image.photo && boxes.length <= MAX_BOXES_NAMED && boxes.map((box, region) =>
    run.regions[region] && Object.assign(make("bdi.tag", run.regions[region]), { box })));
  const remark = make("p.remark", !run.boxes && "This dataset has no boxes.");

  function draw() {
    const position = cursor();
    const pointed = (view[regionsKey] ?? "").split("-").map(parseFloat).filter((region) => region in boxes);
    const lit = Boolean(light) && position !== null && !pointed.length;
    const marked = lit ? boxedAt(run, light.standing[position]) : pointed;
    const weights = lit ? light.weights[position] : [];
    const strength = lit ? Math.min(1, light.shares[position] / SHARE_FULLY_LIT) : 0;
    const peak = largest(weights) || 1;
    frame.classList.toggle("lit", lit);
    if (lit && image.photo) paintShade(shade, run.boxes, weights, strength);
    boxes.forEach((box, region) => {
      box.classList.toggle("marked", marked.includes(region));
      styled(box, { strength: (strength * (weights[region] ?? 0)) / peak });
    });
    if (light) fill(remark, lit
      ? [make(image.photo ? "span.ramp" : "span.ramp.of-boxes"), `${image.photo ? "Light" : "Colour"} is attention. ${legendOf(run, light, position)}`]
      : position === null && "Choose a word to see where the model looked.");
  }
  new ResizeObserver(() => placeTags(tags)).observe(tags);
  const picture = styled(make("div.picture", frame, tags), { aspect: image.aspect });
  return { picture: following(picture, () => `${cursor()} ${view[regionsKey]}`, draw), remark };
}
