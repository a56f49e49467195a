"""What the figures share: colours, fonts, a figure that notebooks can show, text and bars."""

import functools
import io
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text

from caption_core.introspection.findings import Attention
from caption_core.report.figures.fonts import add_fallback_fonts

# As in the page's style.css.
HUES = {
    "regions": "#f2701d",
    "relations": "#12a594",
    "items": "#8662e8",
    "scenes": "#3f9b4f",
    "candidates": "#7686a3",
}
INK, MUTED, LINE, WASH = "#171b26", "#626b7e", "#8a93a6", "#f5f6f9"

# Captions and labels are never read as TeX.
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
}


def in_our_style(make_figure: Callable[..., Figure]) -> Callable[..., Figure]:
    """Decorates each function that makes a figure."""

    @functools.wraps(make_figure)
    def styled(*arguments: Any) -> Figure:
        with mpl.rc_context(_SETTINGS):
            figure = make_figure(*arguments)
            add_fallback_fonts(figure)
        return figure

    return styled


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


def width_of(text: str) -> int:
    """In Latin letters. A Chinese character is as wide as two."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _letters_that_fit(text: str, width: int) -> int:
    return width * len(text) // width_of(text) if text else width


def clipped(name: str, width: int = 40) -> str:
    """A name, cut short if it is so wide that it would squeeze the rest of the figure."""
    return name if width_of(name) <= width else f"{name[: _letters_that_fit(name, width) - 1]}…"


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, _letters_that_fit(text, width))


def is_right_to_left(text: str) -> bool:
    """By its first letter, as a browser decides it."""
    directions = map(unicodedata.bidirectional, text)
    return next((each for each in directions if each in ("L", "R", "AL")), "L") != "L"


def paragraph(axes: Axes, text: str, below: Text | None = None, gap: int = 0, **looks: Any) -> Text:
    """Lines at the top of `axes`, or `gap` points under another text, on their language's side."""
    side = int(is_right_to_left(text))
    if side:  # each line is ordered by its own first letter, which may be a Latin one
        text = text.replace("\n", "\n\N{RIGHT-TO-LEFT MARK}")
    return axes.annotate(
        text, (side, 0 if below else 1), (0, -gap),
        xycoords=(axes.transAxes, below or axes.transAxes), textcoords="offset points",
        ha="right" if side else "left", va="top", in_layout=False, **looks,
    )  # fmt: skip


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
    name_width: int = 22,
) -> None:
    """The `rows` largest values, as bars in `kind`'s hue, each with its name written on it.

    `longest` is the value that fills a bar, and `form` formats a value.
    """
    for row, item in enumerate(np.argsort(np.negative(values), kind="stable")[:rows]):
        axes.barh(row, [longest, values[item]], 0.86, color=[WASH, tint(kind, 0.4)])
        place: dict[str, Any] = {"textcoords": "offset points", "va": "center", "color": INK}
        place |= {"annotation_clip": False, "in_layout": False}
        axes.annotate(clipped(names[item], name_width), (0, row), (4, 0), **place)
        axes.annotate(form.format(values[item]), (longest, row), (-4, 0), ha="right", **place)
    axes.set(xlim=(0, longest), ylim=(rows - 0.5, -0.5))
    axes.set_axis_off()


def heading(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", color=MUTED, size=9)
