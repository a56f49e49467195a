// Where the names of boxes go, in a picture that has no photo.

const overlaps = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/** Puts each tag in a corner of its own box. One that has no corner clear of the tags before it is hidden. */
function placeTags(layer) {
  const area = layer.getBoundingClientRect();
  if (!area.width) return;
  // Lengths are kept as shares of the picture, so that the arrangement holds at a printed page's size.
  styled(layer, { pixel: `${100 / area.width}cqw` });
  const placed = [];
  for (const tag of layer.children) {
    const [{ width, height }, box] = [tag.getBoundingClientRect(), tag.box.getBoundingClientRect()];
    const place = [box.top, box.bottom - height]
      .flatMap((y) => [box.left, box.right - width].map((x) =>
        new DOMRect(clamp(x, area.left, area.right - width), clamp(y, area.top, area.bottom - height), width, height)))
      .find((corner) => !placed.some((other) => overlaps(corner, other)));
    tag.style.visibility = place ? "" : "hidden";
    if (!place) continue;
    styled(tag, { x: place.left - area.left, y: place.top - area.top });
    placed.push(place);
  }
}
