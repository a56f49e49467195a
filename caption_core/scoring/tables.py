"""A table for the terminal, in Markdown and in LaTeX."""

import itertools
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

_LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # which the \\ before would take
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"|": r"\textbar{}\allowbreak{}", "<": r"\textless{}", ">": r"\textgreater{}"}
    | {"\N{GREEK SMALL LETTER GAMMA}": r"$\gamma$", "±": r"$\pm$", "Δ": r"$\Delta$"}
)


class ScoreTable(NamedTuple):
    """Plain text throughout: each format escapes it."""

    title: str
    lines: list[list[str]]  # the headings, and then the rows
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        columns = itertools.zip_longest(*self.lines, fillvalue="")
        first, *widths = (max(map(len, column)) for column in columns)
        grid = [
            "   ".join([label.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
            for label, *cells in self.lines
        ]
        wrap = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False)
        return "\n".join(filter(None, [self.title, *grid, *map(wrap.fill, self.notes)])) + "\n"

    def markdown(self) -> str:
        def text(plain: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", " ".join(plain.split()))

        headings, *rows = (f"| {' | '.join(map(text, line))} |" for line in self.lines)
        rule = "|---" + "|--:" * (len(self.lines[0]) - 1) + "|"
        grid = "\n".join([headings, rule, *rows])
        return "\n\n".join([f"### {text(self.title)}", grid, *map(text, self.notes)]) + "\n"

    def latex(self) -> str:
        def text(plain: str) -> str:
            return " ".join(plain.split()).translate(_LATEX)

        def cell(plain: str) -> str:
            return re.sub(r"^-(?=\d)", "$-$", text(plain))

        headings, *rows = (" & ".join(map(cell, line)) + r" \\" for line in self.lines)
        lines = [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table*}",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{text(self.title)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(self.lines[0]) - 1)}}}",
            *(r"\toprule", headings, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\par\smallskip\raggedright",
            *(rf"{text(note)}\par" for note in self.notes),
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"
