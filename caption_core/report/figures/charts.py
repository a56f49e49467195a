"""The table of attention weights, and the themes' favourites."""

from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from caption_core.report.contents import ShownRun
from caption_core.report.figures import style
from caption_core.report.figures.style import NotebookFigure
from caption_core.report.names import listed
from input_pipeline import UserError

_CELL = 0.22  # inches
_WIDEST = 40  # inches; past this the cells shrink
_NAME_WIDTH = 90  # letters: a relation holds three names
_THEMES_IN_A_ROW = 4


@style.in_our_style
def attention_figure(run: ShownRun, place: int) -> Figure:
    reading = run.findings.images[place].reading
    groups = [listed(g, run.examples[place], run.schema)[0] for g in reading.attention if g.names]
    if not groups:
        raise UserError(f"The family of {run.name} shows no attention. Use draw_image.")
    widths = [max(len(group.names), 4) for group in groups]
    cell = min(_CELL, _WIDEST / sum(widths))
    longest = max(
        style.width_of(style.clipped(name, _NAME_WIDTH)) for group in groups for name in group.names
    )
    figure = NotebookFigure(
        1.3 + cell * sum(widths), 0.9 + _CELL * len(reading.words) + 0.065 * longest
    )
    panels = figure.subplots(1, len(groups), squeeze=False, width_ratios=widths)[0]
    row = 1 / len(reading.words)  # as a share of the table's height
    peak = max(group.weights.max() for group in groups)
    for axes, group in zip(panels, groups, strict=True):
        colours = LinearSegmentedColormap.from_list("", [style.WASH, style.HUES[group.over]])
        cells = axes.imshow(group.weights, colours, aspect="auto", vmin=0, vmax=peak)
        names = [style.clipped(name, _NAME_WIDTH) for name in group.names]
        axes.set_xticks(range(len(names)), names, rotation=90, size=min(8, 60 * cell))
        words = [style.clipped(word) for word in reading.words] if axes is panels[0] else []
        axes.set_yticks(range(len(words)), words)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        legend = figure.colorbar(
            cells, axes.inset_axes((0, 1 + 0.3 * row, 1, 0.25 * row)), location="top",
            ticks=[peak], format=PercentFormatter(1, decimals=0),
        )  # fmt: skip
        legend.ax.spines[:].set_visible(False)
        legend.ax.tick_params(length=0, labelsize=7, colors=style.MUTED)
        legend.ax.get_xticklabels()[0].set_horizontalalignment("right")
        legend.ax.text(0, 1.6, group.title, transform=legend.ax.transAxes)
    return figure


@style.in_our_style
def themes_figure(run: ShownRun) -> Figure:
    themes, note = run.findings.themes, run.findings.themes_note
    if not themes and not note:
        raise UserError(f"{run.name} has no themes to draw.")
    if not themes:
        figure = NotebookFigure(6, 0.6)
        figure.suptitle(style.wrapped(note, 80), size=9)
        return figure
    sides = [
        (kind, title, lists)
        for kind, title, lists in [
            ("regions", "objects", [theme.objects for theme in themes]),
            ("items", "words", [theme.words for theme in themes]),
        ]
        if any(lists)
    ]
    columns = min(len(themes), _THEMES_IN_A_ROW)
    rows = -(-len(themes) // columns) * len(sides)
    bars = max(len(favourites) for *_, lists in sides for favourites in lists)
    figure = NotebookFigure(2.2 * columns, (0.22 * bars + 0.35) * rows)
    grid = figure.add_gridspec(rows, columns)
    for side, (kind, title, lists) in enumerate(sides):
        longest = max(favourite.lift for favourites in lists for favourite in favourites)
        for number, (theme, favourites) in enumerate(zip(themes, lists, strict=True)):
            if not favourites:
                continue
            axes = figure.add_subplot(grid[number // columns * len(sides) + side, number % columns])
            names, lifts = [f.name for f in favourites], [f.lift for f in favourites]
            form = "{:.1f}\N{MULTIPLICATION SIGN}"
            style.draw_bars(axes, kind, names, lifts, rows=bars, longest=longest, form=form)
            style.heading(axes, f"{theme.name}: {title}")
    return figure
