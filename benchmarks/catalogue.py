"""Count the sound titles that runs write for a catalogue, and how well `confidence` finds them.

Words are taken in lower case, less a final s or 's. A sound title has all the brand's words, at
least two words that are not facts, no word twice, and no word that the product's row lacks.
"""

import argparse
import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from caption_core import load
from caption_core.family import installed_family
from caption_core.runs.folder import RunFolder
from input_pipeline import tune_process


def words(text: str) -> list[str]:
    return [re.sub(r"'?s$", "", word) for word in re.findall(r"\w+(?:'s)?", text.lower())]


def is_sound(title: str, row: Mapping[str, str], facts: Sequence[str]) -> bool:
    written, told = words(title), {word for name in facts for word in words(row[name])}
    return (
        set(words(row["brand"])) <= set(written) <= set(words(" ".join(row.values())))
        and len(set(written) - told) >= 2
        and len(set(written)) == len(written)
    )


def area_under_curve(scores: np.ndarray, is_sound: np.ndarray) -> float:
    sound, others = scores[is_sound], scores[~is_sound]
    return stats.mannwhitneyu(sound, others).statistic / (len(sound) * len(others))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.catalogue", description=__doc__)
    parser.add_argument("table", type=Path, help="a CSV with the columns image and brand")
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--facts", nargs="+", default=["brand", "gender", "usage"])
    parser.add_argument("--splits", nargs="+", default=["val"])
    parser.add_argument("--show", action="store_true", help="print each title")
    args = parser.parse_args()
    tune_process()
    with args.table.open(encoding="utf-8-sig", newline="") as file:
        row_of = {row["image"]: row for row in csv.DictReader(file)}
    for run in args.runs:
        family = installed_family(RunFolder(run).document()["family"])
        assert family
        captioner = load(run, family=family)
        dataset = captioner.stored.open_dataset()
        images = np.flatnonzero(np.isin(dataset.splits, args.splits))
        written = captioner.caption_rows(dataset.read(images))
        pairs = list(zip(written, (row_of[dataset.file_names[n]] for n in images), strict=True))
        sound = np.array([is_sound(ours["caption"], row, args.facts) for ours, row in pairs])
        confidence = np.array([ours["confidence"] for ours in written])
        for (ours, row), verdict in zip(pairs, sound, strict=True) if args.show else ():
            print(row["image"], "sound" if verdict else "-", *ours.values(), sep="\t")
        counts = [f"{s} {sound[dataset.splits[images] == s].mean():.0%}" for s in args.splits]
        print(f"{run}: sound in {', '.join(counts)}; AUC {area_under_curve(confidence, sound):.2f}")


if __name__ == "__main__":
    main()
