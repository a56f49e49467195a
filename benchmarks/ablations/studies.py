"""The papers' experiments, as changes to a recipe that has all of its mechanisms on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from input_pipeline import UserError

FAMILY_OF_STUDY = {"tcic": "tcic", "themes": "tcic", "sfa": "sfa", "gamma": "sfa"}
GAMMA = "\N{GREEK SMALL LETTER GAMMA}"

Settings = Mapping[str, Any]  # by dotted key


class Row(NamedTuple):
    label: str
    changes: Settings


class Study(NamedTuple):
    name: str
    title: str
    rows: Sequence[Row]
    swept: str = ""  # what the labels are values of, where they are numbers
    is_cumulative: bool = False  # each row adds to the one above

    @property
    def family(self) -> str:
        return FAMILY_OF_STUDY[self.name]

    @property
    def ends(self) -> list[Row]:
        """The baseline and the full model. A sweep has neither."""
        return [] if self.swept else [self.rows[0], self.rows[-1]]

    @property
    def rivals(self) -> dict[str, list[str]]:
        """By a column's heading, the row that each row is compared with."""
        labels = [row.label for row in self.rows]
        above = {"Δ above": [labels[0], *labels[:-1]]} if self.is_cumulative else {}
        return {"Δ first": [labels[0]] * len(labels), **above}


def make_study(
    name: str, recipe: Settings, themes: Sequence[int], gammas: Sequence[float]
) -> Study:
    if name == "themes":
        rows = [Row(str(count), {"model.themes": count}) for count in sorted(set(themes))]
        return Study(name, "TCIC: the number of themes (the paper's Figure 3)", rows, "Themes")
    if name == "gamma":
        rows = [Row(f"{g:g}", {"loss.first_head_weight": g}) for g in sorted(set(gammas))]
        return Study(name, "SFA: the first head's weight (the paper's Figure 3)", rows, GAMMA)
    return _tcic_components(recipe) if name == "tcic" else _sfa_components(recipe)


def _tcic_components(recipe: Settings) -> Study:
    switches = {
        "+ relations": ("model.relations", False),
        "+ themes": ("model.themes", 0),
        "+ group embeddings": ("model.group_embeddings", False),
        "+ reconstruction": ("loss.reconstruction_weight", 0.0),
        "+ alignment": ("loss.alignment_weight", 0.0),
    }
    off = list(switches.values())
    _require_on(recipe, dict(off), "tcic")
    rows = [Row(label, dict(off[n:])) for n, label in enumerate(["Objects only", *switches])]
    return Study("tcic", "TCIC: its components (the paper's Table 3)", rows, is_cumulative=True)


def _sfa_components(recipe: Settings) -> Study:
    _require_on(recipe, {"model.concepts": 0}, "sfa")
    rows = [
        Row("Baseline", {"model.concepts": 0, "model.scenes": "none"}),
        Row("+ concepts", {"model.scenes": "none"}),
        Row("+ scene factoring", {"model.concepts": 0, "model.scenes": "factored"}),
        Row("+ concepts, attended scenes", {"model.scenes": "attended"}),
        Row("+ concepts, scene factoring", {"model.scenes": "factored"}),
    ]
    return Study("sfa", "SFA: its components (the paper's Table 1)", rows)


def _require_on(recipe: Settings, off: Settings, family: str) -> None:
    for key, value in off.items():
        if recipe[key] == value:
            raise UserError(
                f"{key} is {value}, so the {family} study has nothing to take away. Set "
                f"--{family}.{key}, choose another --{family}-recipe, or leave it out of --studies."
            )
