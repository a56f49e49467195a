"""Score runs side by side, with their seeds pooled, and test their differences."""

import argparse
import contextlib
import json
from pathlib import Path
from typing import TYPE_CHECKING

from caption_core.commands.evaluate import add_yardstick_flags
from input_pipeline.errors import log
from input_pipeline.flags import path
from input_pipeline.json_files import write_json
from input_pipeline.outputs import new_file

if TYPE_CHECKING:
    from caption_core.comparison.comparison import Comparison
    from caption_core.family import Family

_FILES = ("comparison.md", "comparison.tex", "comparison.json", "curves.png", "curves.pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="of any family; the first is the baseline")
    add("--split", default="val", help="train, val (the default) or test")
    add("--data", metavar="DATASET", help="one dataset for all runs, in place of each one's own")
    add("--stage", choices=["xe", "rl"], help="that stage's best weights, not the run's choice")
    add("--official", action="store_true", help="use Java's tokenizer, and add METEOR and SPICE")
    add_yardstick_flags(parser)
    add("--json", action="store_true", help="print every figure as JSON")
    add("--out", type=path, metavar="DIR", help="for Markdown, LaTeX, JSON and the learning curves")


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.comparison.comparison import Comparison
    from caption_core.comparison.rows import pool
    from caption_core.comparison.runs import ComparisonRequest, Run

    runs = {str(run.folder): run for run in (Run(place, [family]) for place in args.runs)}
    request = ComparisonRequest(**{name: getattr(args, name) for name in ComparisonRequest._fields})
    with contextlib.ExitStack() as outputs:
        files = [outputs.enter_context(new_file(args.out / name)) for name in _FILES if args.out]
        comparison = Comparison(pool(list(runs.values())), request)
        if args.json:
            print(json.dumps(comparison.document(), indent=1))
        else:
            print(*comparison.tables(), sep="\n", end="")
        if args.out:
            _write(comparison, *files)
    if args.out:
        log.info(f"The comparison is in {args.out}.")


def _write(
    comparison: "Comparison", markdown: Path, latex: Path, document: Path, *pictures: Path
) -> None:
    from caption_core.comparison.curves import plot_curves

    tables, scores = comparison.tables(), comparison.scores
    markdown.write_text("\n".join(table.markdown() for table in tables), "utf-8", "replace")
    latex.write_text("\n".join(table.latex() for table in tables), "utf-8", "replace")
    write_json(document, comparison.document(), indent=1)
    yardsticks = scores.rows.keys() - comparison.rows.keys() if comparison.is_validation else ()
    levels = {label: scores.of(label)["CIDEr"].value for label in yardsticks}
    if figure := plot_curves(comparison.rows, levels):
        for picture in pictures:
            figure.savefig(picture, dpi=150)
