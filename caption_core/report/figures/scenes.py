"""The top scenes, and what another scene changes (the SFA paper's Figures 1, 4 and 5)."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from caption_core.introspection.findings import Reading
from caption_core.report.alignment import align
from caption_core.report.contents import ShownImage, ShownRun
from caption_core.report.figures import style
from caption_core.report.figures.pictures import Picture, region_attention
from caption_core.report.figures.style import NotebookFigure
from input_pipeline import UserError

_COLUMN = 2.3  # inches
_BARS = 4


@style.in_our_style
def scenes_figure(image: ShownImage, run: ShownRun, place: int, word: int | None) -> Figure:
    found, picture = run.findings.images[place], Picture.of(image, run, place)
    if not found.scenes:
        raise UserError(f"{run.name} reads no scenes. Use draw_words or draw_attention.")
    own, others = found.reading, [reading for _, reading in found.other_scenes]
    word = _most_changed(own, others) if word is None else word
    columns = [(f"{found.scenes[0][0]} (as detected)", own), *found.other_scenes]
    groups = [n for n, group in enumerate(own.attention) if group.over != "regions"]
    captions = [style.wrapped(reading.caption, 30) for _, reading in columns]
    lines = max(len(text.splitlines()) for text in captions)
    heights = [0.2 * len(found.scenes), 0.17 * lines, picture.height(_COLUMN - 0.1)]
    heights += [0.2 * _BARS] * (len(groups) + 1)
    figure = NotebookFigure(_COLUMN * len(columns), sum(heights) + 0.32 * len(heights))
    grid = figure.add_gridspec(len(heights), len(columns), height_ratios=heights)

    top = figure.add_subplot(grid[0, :])
    names, probabilities = zip(*found.scenes, strict=True)
    style.draw_bars(top, "scenes", names, probabilities, rows=len(names), name_width=50)
    style.heading(top, "Likeliest scenes")
    for column, (name, reading) in enumerate(columns):
        position, _ = align(own.words, reading.words)[word]
        caption, photo, *bars, last = (
            figure.add_subplot(grid[row, column]) for row in range(1, len(heights))
        )
        caption.set_title(style.wrapped(name, 28), loc="left", weight="bold", size=9)
        style.paragraph(caption, captions[column])
        caption.set_axis_off()
        picture.draw(photo, region_attention(run, reading).weights[position])
        style.heading(photo, f"Choosing “{style.clipped(reading.words[position], 16)}”")
        for axes, group in zip(bars, (reading.attention[n] for n in groups), strict=True):
            style.draw_bars(axes, group.over, group.names, group.weights[position], rows=_BARS)
            style.heading(axes, group.title)
        chances = reading.candidate_probabilities[position]
        style.draw_bars(last, "candidates", reading.candidates[position], chances, rows=_BARS)
        style.heading(last, "Likeliest words")
    return figure


def _most_changed(own: Reading, others: Sequence[Reading]) -> int:
    """The position of the word that most scenes change, or of the last if they change none."""
    changes = np.sum(
        [[differs for _, differs in align(own.words, o.words)] for o in others], axis=0
    )
    return int(changes.argmax()) if changes.any() else len(own.words) - 1
