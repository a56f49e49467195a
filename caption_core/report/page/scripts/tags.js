// Where the names of boxes go.

/** The area that two rectangles share. Rounding at a common edge is none. */
function overlap(a, b) {
  const along = (start, end) => Math.max(0, Math.min(a[end], b[end]) - Math.max(a[start], b[start]) - 0.5);
  return along("left", "right") * along("top", "bottom");
}

const shareCovered = (box, tag) => overlap(box, tag) / (box.width * box.height || 1);
const gapBetween = (a, b) => Math.max(0, a.left - b.right, b.left - a.right) + Math.max(0, a.top - b.bottom, b.top - a.bottom);

/** The places in `area` for a tag of that size: around the box, in its corners, and next to other tags. */
function placesFor({ width, height }, box, area, others) {
  const lefts = [box.left, box.right - width, box.right, box.left - width];
  const tops = [box.top - height, box.bottom, box.top, box.bottom - height, ...others.flatMap((tag) => [tag.top - height - 1, tag.bottom + 1])];
  return tops
    .flatMap((y) => lefts.map((x) => new DOMRect(clamp(x, area.left, area.right - width), clamp(y, area.top, area.bottom - height), width, height)))
    .filter((place) => others.every((tag) => !overlap(tag, place)));
}

/**
 * Puts each tag outside its box and as near to it as can be, clear of the tags before it and of the
 * marked boxes. It goes inside only a box so large that the picture has no room around it. An
 * optional tag that cannot touch its box is hidden.
 */
function placeTags(layer) {
  const area = layer.getBoundingClientRect();
  if (!area.width) return;
  // Lengths are kept as shares of the picture, so that the arrangement holds at a printed page's size.
  styled(layer, { pixel: `${100 / area.width}cqw` });
  const measured = [...layer.children].map((tag) => ({ tag, size: tag.getBoundingClientRect(), box: tag.box.getBoundingClientRect() }));
  const marked = measured.filter(({ tag }) => !tag.optional);
  const placed = [];
  for (const { tag, size, box } of measured) {
    // In pixels of distance from the box.
    const cost = (place) => gapBetween(box, place) + (overlap(box, place) && 500 + 5000 * shareCovered(box, place))
      + sum(marked.map((other, rank) => (rank ? 100 : 1000) * shareCovered(other.box, place)));
    const [best] = placesFor(size, box, area, placed)
      .filter((place) => !tag.optional || (gapBetween(box, place) < 1 && shareCovered(box, place) < 0.05))
      .sort((a, b) => cost(a) - cost(b));
    tag.style.visibility = best ? "" : "hidden";
    if (!best) continue;
    styled(tag, { x: best.left - area.left, y: best.top - area.top });
    placed.push(best);
  }
}
