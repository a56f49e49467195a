"""Photos with their boxes, lit where a word attends."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from caption_core.introspection.findings import Attention, Reading
from caption_core.report.contents import Contents, ShownImage, ShownRun
from caption_core.report.figures import style
from caption_core.report.figures.style import HUES, INK, MUTED, NotebookFigure
from caption_core.report.figures.tags import Tags
from caption_core.report.names import WHOLE, region_names, standing_out
from caption_core.report.photos import open_photo
from input_pipeline import UserError

_SHADE_CELLS = 192
_SHARE_FULLY_LIT = 0.5  # of a word's attention, as on the page
_MAX_BOXES_NAMED = 24
_WORDS_IN_A_ROW = 5  # or more, to keep a long caption's figure square


class Picture(NamedTuple):
    photo: Image.Image | None
    aspect: float
    boxes: np.ndarray | None
    names: list[str]

    @classmethod
    def of(cls, image: ShownImage, run: ShownRun, place: int, pixels: int = 400) -> "Picture":
        """`pixels` is the most that the photo's longer side keeps."""
        photo, example = open_photo(image.photo, pixels), run.examples[place]
        aspect = image.aspect if photo is None else photo.width / photo.height
        return cls(photo, aspect, example.boxes, region_names(example, run.schema))

    def height(self, width: float) -> float:
        """The height to allow at this width. A very wide or tall photo is centred in it."""
        return width / float(np.clip(self.aspect, 0.6, 2.5))

    def draw(self, axes: Axes, weights: np.ndarray | None = None) -> None:
        """With `weights`, a region that stands out is in orange, as in the SFA paper's Figure 5."""
        if self.photo is not None:
            axes.imshow(self.photo, extent=(0, 1, 1, 0))
        axes.set(xlim=(0, 1), ylim=(1, 0), aspect=1 / self.aspect, xticks=[], yticks=[])
        axes.set_facecolor(style.WASH)
        axes.spines[:].set_visible(False)
        if self.boxes is None:
            return
        if weights is not None and self.photo is not None:
            axes.imshow(_shade(self.boxes, weights), extent=(0, 1, 1, 0), aspect=1 / self.aspect)
        tags, standing = Tags(axes), {}
        if weights is not None:
            standing = {region: weights[region] for region in standing_out(weights)}
        if weights is not None and not standing:
            spread = weights.sum() >= _SHARE_FULLY_LIT
            remark = "spread" if spread else f"only {weights.sum():.0%} is on the photo"
            axes.set_xlabel(remark, color=MUTED, size=8, labelpad=2)
        for region, share in standing.items():
            box, name = self.boxes[region], style.clipped(self.names[region] or "a part", 26)
            if name != WHOLE:
                _outline(axes, box, edgecolor=HUES["regions"], linewidth=2, fill=False, zorder=3)
            tags.add(f"{name}: {share:.0%}", box, highlighted=True)
        if weights is not None and self.photo is not None:
            return
        named = [region for region, name in enumerate(self.names) if name not in ("", WHOLE)]
        for region, box in enumerate(self.boxes):
            if self.photo is None:
                strength = 0 if weights is None else float(_strengths(weights)[region])
                fill = (HUES["regions"], 0.38 * strength)
                _outline(axes, box, edgecolor=style.LINE, facecolor=fill, linewidth=0.8)
            elif region in named:
                _outline(axes, box, edgecolor=("white", 0.9), fill=False, linewidth=0.8)
            if region in named and region not in standing and len(named) <= _MAX_BOXES_NAMED:
                tags.add(style.clipped(self.names[region], 30), box)


@style.in_our_style
def image_figure(contents: Contents, place: int) -> Figure:
    image = contents.images[place]
    picture = Picture.of(image, contents.runs[0], place, pixels=800)
    blocks = []
    for run in contents.runs:
        score = "" if (cider := run.scores[place]) is None else f", CIDEr {100 * cider:.1f}"
        caption = run.findings.images[place].reading.caption
        size = 13 if style.width_of(caption) < 150 else 9
        blocks += [(style.clipped(run.name, 40) + score, MUTED, 9), (caption, INK, size)]
    blocks += [("References", MUTED, 9)] * bool(image.references)
    blocks += [(text, INK, 9) for text in image.references]
    lines = [(style.wrapped(text, 560 // size), colour, size) for text, colour, size in blocks]
    text_height = sum((text.count("\n") + 1) * 1.3 * size + 9 for text, _, size in lines) / 72

    figure = NotebookFigure(9.4, max(picture.height(4.4), text_height) + 0.35)
    left, right = figure.subplots(1, 2)
    picture.draw(left)
    left.set_anchor("N")
    style.heading(left, style.wrapped(image.name, 60))
    right.set_axis_off()
    above = None
    for text, colour, size in lines:
        gap = 0 if above is None else 14 if colour == MUTED else 4
        above = style.paragraph(right, text, above, gap, color=colour, size=size)
    return figure


@style.in_our_style
def words_figure(image: ShownImage, run: ShownRun, place: int) -> Figure:
    reading, picture = run.findings.images[place].reading, Picture.of(image, run, place)
    regions = region_attention(run, reading)
    if picture.boxes is None:
        raise UserError(f"The dataset of {run.name} has no boxes to light. Use draw_attention.")
    rows = -(-len(reading.words) // max(_WORDS_IN_A_ROW, math.isqrt(len(reading.words))))
    columns = -(-len(reading.words) // rows)
    figure = NotebookFigure(2.2 * columns, (picture.height(2.1) + 0.5) * rows)
    grid = figure.add_gridspec(rows, columns)
    right_to_left = style.is_right_to_left(reading.caption)
    for position, word in enumerate(reading.spellings):
        row, column = divmod(position, columns)
        axes = figure.add_subplot(grid[row, -1 - column if right_to_left else column])
        picture.draw(axes, regions.weights[position])
        axes.set_title(style.clipped(word, 22), size=12)
    return figure


def region_attention(run: ShownRun, reading: Reading) -> Attention:
    regions = reading.attention_over("regions")
    if regions is None:
        raise UserError(f"The family of {run.name} shows no attention to regions. Use draw_image.")
    return regions


def _strengths(weights: np.ndarray) -> np.ndarray:
    """From 0 to 1: the heaviest is 1, unless the word gave little attention to any region."""
    return weights / max(weights.max(), 1e-9) * min(weights.sum() / _SHARE_FULLY_LIT, 1)


def _shade(boxes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A dark RGBA overlay, lit where the weights of the boxes over a point sum highest."""
    centres = (np.arange(_SHADE_CELLS) + 0.5) / _SHADE_CELLS
    across, down = ((boxes[:, [n]] <= centres) & (centres < boxes[:, [n + 2]]) for n in (0, 1))
    heat = (down.T * weights) @ across
    shade = np.full((*heat.shape, 4), 0.05)
    light = np.minimum(heat / max(0.85 * heat.max(), 1e-9), 1)
    shade[..., 3] = 0.75 * (1 - light * _strengths(weights).max())
    return shade


def _outline(axes: Axes, box: np.ndarray, **looks: object) -> None:
    left, top, right, bottom = box.tolist()
    axes.add_patch(Rectangle((left, top), right - left, bottom - top, **looks))  # type: ignore[arg-type]
