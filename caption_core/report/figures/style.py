"""What the figures share: colours, a figure that notebooks can show, bars."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from caption_core.introspection.findings import Attention

# As in the page's style.css.
HUES = {
    "regions": "#f2701d",
    "relations": "#12a594",
    "items": "#8662e8",
    "scenes": "#3f9b4f",
    "candidates": "#7686a3",
}
INK, MUTED, LINE, WASH = "#171b26", "#626b7e", "#8a93a6", "#f5f6f9"

# Decorates each function that makes a figure. Captions and labels are never read as TeX.
in_our_style = mpl.rc_context(
    {"text.parse_math": False, "text.usetex": False, "font.size": 9, "axes.titlesize": 10}
)


class NotebookFigure(Figure):
    """Shows in a notebook without pyplot, which would keep it alive and show it twice."""

    def __init__(self, width: float, height: float, **options: Any) -> None:
        super().__init__((width, height), **{"dpi": 110, "layout": "constrained", **options})

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def tint(kind: str, strength: float) -> np.ndarray:
    """From white at 0 to the kind's hue at 1."""
    return 1 - strength * (1 - np.array(to_rgb(HUES[kind])))


def clipped(name: str, length: int = 24) -> str:
    return name if len(name) <= length else f"{name[: length - 1]}…"


def wrapped(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(text, width, max_lines=lines, placeholder=" …")


def weights_at(group: Attention, word: int | None) -> np.ndarray:
    """Of the word at that position, or their mean over the caption."""
    return group.weights.mean(axis=0) if word is None else group.weights[word]


def draw_bars(
    axes: Axes,
    kind: str,
    names: Sequence[str],
    values: Sequence[float],
    *,
    rows: int = 5,
    longest: float = 1.0,
    form: str = "{:.0%}",
) -> None:
    """The largest values, each name written on its bar."""
    for row, item in enumerate(np.argsort(np.negative(values), kind="stable")[:rows]):
        axes.barh(row, [longest, values[item]], 0.86, color=[WASH, tint(kind, 0.4)])
        place = {"y": row, "va": "center", "color": INK, "transform": axes.get_yaxis_transform()}
        axes.text(0.03, s=clipped(names[item], 18), **place)  # type: ignore[arg-type]
        axes.text(0.97, s=form.format(values[item]), ha="right", **place)  # type: ignore[arg-type]
    axes.set(xlim=(0, longest), ylim=(rows - 0.5, -0.5))
    axes.set_axis_off()


def heading(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", color=MUTED, size=9)
