"""The names of boxes, kept inside the picture and clear of each other."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text
from matplotlib.transforms import Bbox, IdentityTransform

from caption_core.report.figures.style import HUES, INK

_PADDING = 1.5  # points


class Tags(Artist):
    """Placed as the figure is drawn, since only then are the sizes of picture and text known."""

    zorder = 4

    def __init__(self, axes: Axes) -> None:
        super().__init__()
        self._picture = axes
        self._tags: list[tuple[Text, np.ndarray]] = []
        axes.add_artist(self).set_in_layout(False)

    def add(self, name: str, box: np.ndarray, highlighted: bool = False) -> None:
        """Tags that are added first get the best places. One that finds no room is left out."""
        colour = HUES["regions"] if highlighted else (INK, 0.8)
        text = Text(
            text=name, size=7, va="bottom", color=INK if highlighted else "white",
            bbox={"color": colour, "pad": _PADDING, "linewidth": 0},
            figure=self._picture.figure, transform=IdentityTransform(),
        )  # fmt: skip
        self._tags.append((text, box))

    def get_children(self) -> list[Artist]:
        return [text for text, _ in self._tags]

    def draw(self, renderer: RendererBase) -> None:
        axes, padding = self._picture, np.asarray(renderer.points_to_pixels(_PADDING)).item()
        # The picture's whole cell, of which a very wide or tall photo fills only a part.
        area = axes.get_position(original=True).transformed(axes.figure.transSubfigure)
        taken: list[Bbox] = []
        for text, box in self._tags:
            width, height = text.get_window_extent(renderer).padded(padding).size
            (left, top), (_, bottom) = axes.transData.transform(box.reshape(2, 2))
            x = np.clip(left, area.x0, area.x1 - width)
            # Above a small box, which it would hide; then down the box's side, until there is room.
            start = top if top - bottom < 4 * height else top - height
            highest = np.clip(start, area.y0, min(area.y1, axes.bbox.y1) - height)
            lowest = min(highest, max(area.y0, bottom - height))
            places = (Bbox.from_bounds(x, y, width, height) for y in np.linspace(highest, lowest))
            place = next((place for place in places if not place.count_overlaps(taken)), None)
            text.set_visible(place is not None)
            if place is not None:
                taken.append(place)
                text.set_position((place.x0 + padding, place.y0 + padding))
                text.draw(renderer)
