"""A study's table, in Markdown and in LaTeX."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.ablations.estimates import Estimate
from benchmarks.ablations.findings import Finding, Findings
from benchmarks.ablations.studies import GAMMA, Study
from caption_core.scoring.coco import heading, points

_LEFT_OUT = ("Bleu_2", "Bleu_3")  # for width; the JSON has them
_LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"|": r"\textbar{}\allowbreak{}", "<": r"\textless{}", ">": r"\textgreater{}"}
    | {GAMMA: r"$\gamma$", "±": r"$\pm$", "Δ": r"$\Delta$"}
)


class Table(NamedTuple):
    """Plain text throughout."""

    title: str
    lines: list[list[str]]  # the headings, and then the rows
    notes: Sequence[str]


def make_table(study: Study, findings: Findings, notes: Sequence[str]) -> Table:
    keys = [key for key in findings.keys if key not in _LEFT_OUT]
    headings = [study.swept or "Model", *map(heading, keys), "Δ first", "p"]
    headings += ["Δ above", "p"] * study.is_cumulative
    lines = [[row.label, *_cells(findings.rows.get(row.label), keys)] for row in study.rows]
    return Table(study.title, [headings, *(line[: len(headings)] for line in lines)], notes)


def _cells(found: Finding | None, keys: Sequence[str]) -> list[str]:
    if found is None:
        return [points(None)] * len(keys) + [""] * 4
    cells = [_with_margin(found.scores.get(key)) for key in keys]
    for gap in (found.against_first, found.against_previous):
        cells += [_with_margin(gap, "+"), _p_value(gap.p_value)] if gap else ["", ""]
    return cells


def _with_margin(found: Estimate | None, sign: str = "") -> str:
    return f"{points(found.value, sign)} ± {points(found.margin)}" if found else points(None)


def _p_value(p_value: float) -> str:
    return f"{p_value:.3f}" if p_value >= 0.001 else "<0.001"


def markdown(table: Table) -> str:
    def text(plain: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", " ".join(plain.split()))

    headings, *rows = (f"| {' | '.join(map(text, line))} |" for line in table.lines)
    rule = "|---" + "|--:" * (len(table.lines[0]) - 1) + "|"
    grid = "\n".join([headings, rule, *rows])
    return "\n\n".join([f"### {text(table.title)}", grid, *map(text, table.notes)]) + "\n"


def latex(table: Table) -> str:
    def text(plain: str) -> str:
        return " ".join(plain.split()).translate(_LATEX)

    def cell(plain: str) -> str:
        return re.sub(r"^-(?=\d)", "$-$", text(plain))

    headings, *rows = (" & ".join(map(cell, line)) + r" \\" for line in table.lines)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{text(table.title)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.lines[0]) - 1)}}}",
        *(r"\toprule", headings, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\par\smallskip\raggedright",
        *(rf"{text(note)}\par" for note in table.notes),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
