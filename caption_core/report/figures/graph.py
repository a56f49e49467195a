"""The scene graph, on the grid that `graph_layout` chose."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from caption_core.report.contents import ShownRun
from caption_core.report.figures import style
from caption_core.report.figures.graph_layout import lay_out
from caption_core.report.figures.style import NotebookFigure
from caption_core.report.names import WHOLE, facts_of
from input_pipeline import UserError

# In inches, which are also the axes' units.
_ROW, _NODE, _GAP, _CHARACTER = 0.32, 0.23, 0.4, 0.075
_LARGEST = 40
_LOOSE_IN_A_ROW = 3


@style.in_our_style
def graph_figure(run: ShownRun, place: int, word: int | None) -> Figure:
    reading = run.findings.images[place].reading
    of_regions, of_relations = map(reading.attention_over, ("regions", "relations"))
    if of_regions is None or of_relations is None:
        raise UserError(f"{run.name} reads no scene graph. Use draw_attention or draw_image.")
    facts = facts_of(run.examples[place], run.schema)
    relations = [(fact.subject, fact.object) for fact in facts]
    related, fact_cells = lay_out(relations)
    below = max((row for _, row in fact_cells), default=-1) + 1
    named = [region for region, name in enumerate(of_regions.names) if name not in ("", WHOLE)]
    objects = related | {
        region: (n % _LOOSE_IN_A_ROW, below + n // _LOOSE_IN_A_ROW)
        for n, region in enumerate(region for region in named if region not in related)
    }
    if not objects:
        raise UserError("Nothing in this image has a name or a relation. Use draw_words.")
    # Nodes are the regions that are shown, and then the facts.
    shown, regions = list(objects), len(objects)
    columns, rows = np.array([*objects.values(), *fact_cells]).T
    names = [of_regions.names[region] or "a part" for region in shown]
    names = [style.clipped(name) for name in (*names, *(fact.predicate for fact in facts))]
    on_regions, on_relations = (style.weights_at(g, word) for g in (of_regions, of_relations))
    weights = np.array([*on_regions[shown], *(on_relations[f.relations].sum() for f in facts)])
    strengths = weights / max(weights.max(), 1e-9)

    width = _CHARACTER * max(map(style.width_of, names)) + 0.2
    x, y = columns * (width + _GAP), rows * _ROW
    left, right, top, bottom = -width / 2 - 0.1, x.max() + width / 2 + 0.1, -0.55, y.max() + 0.2
    right = max(right, left + 3)
    scale = min(1, _LARGEST / max(right - left, bottom - top))
    figure = NotebookFigure(scale * (right - left), scale * (bottom - top), layout="none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    subject = "the whole caption" if word is None else f"“{style.clipped(reading.words[word])}”"
    axes.text(-width / 2, -0.3, f"Attention of {subject}", color=style.MUTED, size=9 * scale)
    for node, name in enumerate(names):
        kind, corner = ("regions", 0.04) if node < regions else ("relations", _NODE / 2)
        shape = FancyBboxPatch(
            (x[node] - width / 2, y[node] - _NODE / 2), width, _NODE,
            f"round,pad=0,rounding_size={corner}", edgecolor=style.HUES[kind],
            facecolor=style.tint(kind, 0.75 * strengths[node]),
        )  # fmt: skip
        axes.add_patch(shape)
        axes.text(x[node], y[node], name, ha="center", va="center", color=style.INK, size=9 * scale)
    for node, (first, last) in enumerate(relations, start=regions):
        for ends in ([shown.index(first), node], [node, shown.index(last)]):
            _draw_edge(axes, x[ends], y[ends], width, strengths[node])
    return figure


def _draw_edge(axes: Axes, x: np.ndarray, y: np.ndarray, width: float, strength: float) -> None:
    inset = np.sign(x[1] - x[0]) * width / 2
    points = [(x[0] + inset, y[0]), (x.mean(), y[0]), (x.mean(), y[1]), (x[1] - 1.15 * inset, y[1])]
    path = Path([*points, (x[1] - inset, y[1])], [Path.MOVETO, *[Path.CURVE4] * 3, Path.LINETO])
    looks = {"color": style.LINE, "linewidth": 0.7 + strength, "mutation_scale": 7}
    axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", **looks))  # type: ignore[arg-type]
