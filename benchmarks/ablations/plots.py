"""A study's BLEU-4 and CIDEr, as the papers plot them, and its differences."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.ablations.studies import Study
from caption_core.scoring.coco import heading
from caption_core.scoring.estimates import Estimate
from caption_core.scoring.scores import Scores


def plot(study: Study, scores: Scores, subtitle: str) -> Figure:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    figure.suptitle(f"{study.title}\n{subtitle}", fontsize="medium", parse_math=False)
    *panels, last = figure.subplots(1, 3, sharex=bool(study.swept), sharey=not study.swept)
    for axes, key in zip(panels, ("Bleu_4", "CIDEr"), strict=True):
        score = scores.estimators[key].score
        _draw(axes, study, {label: score(label) for label in scores.rows}, heading(key))
    # Rows share their images, so two scores' intervals can overlap where the difference is clear.
    first = study.rows[0].label
    gaps = {row: each["CIDEr"] for row in scores.rows if (each := scores.gaps(row, first))}
    _draw(last, study, gaps, "CIDEr, less the first row's")
    (last.axhline if study.swept else last.axvline)(0, color="grey", linewidth=0.8)
    return figure


def _draw(axes: Axes, study: Study, estimates: Mapping[str, Estimate], name: str) -> None:
    values = [100 * found.value for found in estimates.values()]
    margins = [100 * found.margin for found in estimates.values()]
    labels = [row.label for row in study.rows]
    if study.swept:
        axes.errorbar(list(map(float, estimates)), values, yerr=margins, fmt="o-", capsize=3)
        axes.set_xticks(list(map(float, labels)), labels)
        axes.set(xlabel=study.swept, ylabel=name)
    else:
        axes.errorbar(values, list(map(labels.index, estimates)), xerr=margins, fmt="o", capsize=3)
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=name, ylim=(len(labels) - 0.5, -0.5))
    axes.grid(alpha=0.3)
