"""The learning curves of all runs, in one figure."""

import contextlib
import itertools
import json
from collections.abc import Mapping
from typing import Literal

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from caption_core.comparison.rows import Rows
from caption_core.runs.folder import RunFolder

# By a record's key: the panel's title, the stages that it shows, and the factor on its values.
_PANELS = {
    "CIDEr": ("Validation CIDEr, greedy", ("xe", "rl"), 100),
    "validation_loss": ("Validation loss", ("xe", "rl"), 1),
    "loss": ("Training loss, each row's own objective", ("xe",), 1),
    "reward": ("RL reward", ("rl",), 1),
}
_DASHES: dict[str, Literal["-", "--"]] = {"xe": "-", "rl": "--"}

Curves = dict[tuple[str, str], list[tuple[int, float]]]  # steps and values, by key and stage


@mpl.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9})
def plot_curves(rows: Rows, levels: Mapping[str, float]) -> Figure | None:
    """A colour for each row and a line for each seed; None if no run has a log.

    `levels` are CIDEr scores to rule across the first panel, by label.
    """
    curves = {label: [_read_curves(run.folder) for run in seeds] for label, seeds in rows.items()}
    logged = {place for seeds in curves.values() for run in seeds for place in run}
    if not (keys := [key for key in _PANELS if any(key == its for its, _ in logged)]):
        return None
    figure = Figure((max(7, 3.7 * len(keys)), 3.6 + 0.07 * len(rows)), layout="constrained")
    panels = dict(zip(keys, figure.subplots(1, len(keys), squeeze=False)[0], strict=True))
    palette = mpl.color_sequences["tab10" if len(rows) <= 10 else "tab20"]
    legend = []
    for (label, seeds), colour in zip(curves.items(), itertools.cycle(palette)):
        for (key, stage), points in (curve for run in seeds for curve in run.items()):
            style = {"color": colour, "linestyle": _DASHES[stage], "linewidth": 1.1, "alpha": 0.85}
            marker = "." if len(points) < 30 else ""
            panels[key].plot(*zip(*points, strict=True), marker=marker, **style)
        legend.append((Line2D([], [], color=colour), label))
    if any(stage == "rl" for _, stage in logged):
        legend.append((Line2D([], [], color="grey", linestyle=_DASHES["rl"]), "RL stage"))
    for label, level in levels.items() if "CIDEr" in panels else ():
        legend.append((panels["CIDEr"].axhline(100 * level, color="black", linestyle=":"), label))
    for key, axes in panels.items():
        axes.set(title=_PANELS[key][0], xlabel="Training steps")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(alpha=0.3)
    columns = min(len(legend), max(2, len(keys)))
    figure.legend(
        *zip(*legend, strict=True), loc="outside lower center", ncols=columns, frameon=False
    )
    return figure


def _read_curves(run: RunFolder) -> Curves:
    """RL's steps are counted on from the last of XE."""
    path = run.path / "metrics.jsonl"
    curves: Curves = {}
    xe_steps = 0
    for line in path.read_bytes().splitlines() if path.exists() else ():
        # A trainer may be in the middle of a line, and it reports any other damage itself.
        with contextlib.suppress(ValueError, TypeError, KeyError):
            record = json.loads(line)
            stage, step = record["stage"], record["step"]
            xe_steps, step = (step, step) if stage == "xe" else (xe_steps, xe_steps + step)
            for key, (_, stages, factor) in _PANELS.items():
                if stage in stages and record.get(key) is not None:
                    curves.setdefault((key, stage), []).append((step, factor * record[key]))
    return curves
