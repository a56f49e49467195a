"""What a dataset holds, what was left out of it, and what can be trained on it."""

import numpy as np

from input_pipeline.building.splits import HELD_OUT_SHARE
from input_pipeline.building.text_summary import text_facts, text_notices
from input_pipeline.data.dataset import Dataset
from input_pipeline.data.store import REPORT
from input_pipeline.errors import some_of
from input_pipeline.json_files import read_json
from input_pipeline.readers.records import SPLITS

RECIPES_OF_INPUTS = {
    ("boxes", "relations"): ("tcic_coco", "tcic_coco_released", "tcic_flickr8k", "tcic_small"),
    ("boxes",): ("transformer_coco",),
    ("scenes", "concepts"): ("sfa_coco", "sfa_flickr8k", "sfa_small"),
    (): ("updown_coco",),
}
_CUTS = (16, 24)  # where SFA's and TCIC's COCO recipes cut a training caption
_NAMED_INPUTS = ("labels", "scenes", "concepts")
_BAD_ROWS_SHOWN = 10


def summarise(dataset: Dataset) -> str:
    path = dataset.path / REPORT
    report = read_json(path) if path.exists() else {"split_seed": None, "left_out": {}}
    lines = [
        f"{dataset.path}: {len(dataset):,} {'synthetic ' * dataset.synthetic}images",
        "",
        *_split_table(dataset),
        *_split_notice(report["split_seed"]),
        "",
        *_inputs(dataset),
        *text_notices(dataset),
        "",
        *_left_out(report["left_out"], path),
        "",
        *_recipes(dataset),
    ]
    return "\n".join(lines)


def _split_table(dataset: Dataset) -> list[str]:
    rows = [["split", "images", "captions", "unknown words", *(f"cut at {n}" for n in _CUTS)]]
    for split in SPLITS:
        images = np.flatnonzero(dataset.splits == split).tolist()
        captions = [words for index in images for words in dataset.tokens(index)]
        shares = ["-"] * (1 + len(_CUTS))
        if captions:
            lengths = np.array([len(words) for words in captions])
            unknown = np.concatenate(captions) >= dataset.schema.vocabulary.size
            shares = [f"{part.mean():.1%}" for part in (unknown, *(lengths > n for n in _CUTS))]
        rows.append([split, f"{len(images):,}", f"{len(captions):,}", *shares])
    widths = [max(len(cell) for cell in column) + 2 for column in zip(*rows, strict=True)]
    return [row[0].ljust(5) + "".join(map(str.rjust, row[1:], widths[1:])) for row in rows]


def _split_notice(seed: int | None) -> list[str]:
    if seed is None:
        return []
    return [
        f"The split was drawn by image (seed {seed}; {HELD_OUT_SHARE:.0%} each for val and test), "
        "so scores on it are not comparable with published scores."
    ]


def _inputs(dataset: Dataset) -> list[str]:
    schema = dataset.schema
    facts = {
        **text_facts(dataset),
        "regions": f"{_spread(dataset.counts('region'))}, of width {schema.feature_size:,}, "
        + ("with boxes" if "boxes" in schema.sources else "without boxes"),
        "relations": "none",
        **{f: f"{schema.count(f):,}" if schema.count(f) else "none" for f in _NAMED_INPUTS},
    }
    if "relations" in schema.sources:
        source = schema.sources["relations"]
        facts["relations"] = (
            f"{_spread(dataset.counts('relation'))}, {schema.count('relations'):,} predicates"
            + (f" ({source['name']})" if isinstance(source, dict) and "name" in source else "")
        )
    return [f"{name:<12}{fact}" for name, fact in facts.items()]


def _spread(counts: np.ndarray) -> str:
    if counts.min() == counts.max():
        return f"{counts[0]:,} an image"
    return f"{counts.min():,} to {counts.max():,} an image (mean {counts.mean():.1f})"


def _left_out(items_of_reason: dict[str, list[str]], path: object) -> list[str]:
    if not items_of_reason:
        return ["Left out: nothing"]
    lines = [f"Left out (all listed in {path}):"]
    for reason, items in items_of_reason.items():
        if reason == "bad rows":
            lines += [f"  {reason}: {len(items):,}", *(f"    {i}" for i in items[:_BAD_ROWS_SHOWN])]
        else:
            lines.append(f"  {reason}: {len(items):,} ({some_of(items, 2)})")
    return lines


def _recipes(dataset: Dataset) -> list[str]:
    captioned = set(dataset.splits[dataset.counts("caption") > 0].tolist())
    if lacking := [split for split in ("train", "val") if split not in captioned]:
        return [
            f"No recipe can train on it: it has no captioned {' or '.join(lacking)} images. "
            "A trained run can caption it."
        ]
    able: list[str] = []
    unable = []
    for inputs, recipes in RECIPES_OF_INPUTS.items():
        if missing := [field for field in inputs if field not in dataset.schema.sources]:
            unable.append(f"Without {' or '.join(missing)}, cannot run: {', '.join(recipes)}")
        else:
            able += recipes
    return [f"Can run: {', '.join(able)}", *unable]
