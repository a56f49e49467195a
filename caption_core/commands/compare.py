"""Score runs side by side, with their seeds pooled, and test their differences."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from caption_core.commands.evaluate import add_yardstick_flags
from caption_core.commands.flags import check_new_files
from input_pipeline.errors import log
from input_pipeline.json_files import check_writable, write_json, write_whole, writing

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
    add("--out", type=Path, metavar="DIR", help="for Markdown, LaTeX, JSON and the learning curves")


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.comparison.comparison import Comparison
    from caption_core.comparison.rows import pool
    from caption_core.comparison.runs import Request, Run

    runs = {str(run.folder): run for run in (Run(path, [family]) for path in args.runs)}
    if args.out:
        check_new_files("--out", *(args.out / name for name in _FILES))
        check_writable(args.out)
    request = Request(**{name: getattr(args, name) for name in Request._fields})
    comparison = Comparison(pool(list(runs.values())), request)
    if args.json:
        print(json.dumps(comparison.document(), indent=1))
    else:
        print(*comparison.tables(), sep="\n", end="")
    if args.out:
        _write(comparison, args.out)


def _write(comparison: "Comparison", out: Path) -> None:
    from caption_core.comparison.curves import plot_curves

    markdown, latex, document, *pictures = (out / name for name in _FILES)
    tables, scores = comparison.tables(), comparison.scores
    write_whole(markdown, "\n".join(t.markdown() for t in tables).encode(errors="replace"))
    write_whole(latex, "\n".join(t.latex() for t in tables).encode(errors="replace"))
    write_json(document, comparison.document(), indent=1)
    yardsticks = scores.labels[len(comparison.rows) :] if comparison.is_validation else []
    levels = {label: scores.estimators["CIDEr"].score(label).value for label in yardsticks}
    if figure := plot_curves(comparison.rows, levels):
        for picture in pictures:
            with writing(picture):
                figure.savefig(picture, dpi=150)
    log.info(f"The tables{' and curves' if figure else ''} are in {out}.")
