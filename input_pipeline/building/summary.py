"""What a dataset holds, how its files were read, and what was left out of it."""

from collections.abc import Sequence

import numpy as np

from input_pipeline.data.dataset import Dataset
from input_pipeline.data.lengths import caption_lengths
from input_pipeline.data.store import REPORT
from input_pipeline.errors import some_of
from input_pipeline.photos.extractor import is_tokens
from input_pipeline.readers.records import SPLITS, ReadingReport
from input_pipeline.text.function_words import FUNCTION_WORDS
from input_pipeline.text.languages import uses_function_words
from input_pipeline.text.vocabulary import UNKNOWN

_NAMED_INPUTS = ("labels", "scenes", "concepts")
_BAD_ROWS_SHOWN = 10
_IMAGES_SAMPLED = 1000


def summarise(dataset: Dataset) -> str:
    report = vars(ReadingReport()) | dataset.report
    # The language model that such tokens are for has its own words, and reads no other input.
    uses_words = not is_tokens(dataset.schema.sources["features"])
    lines = [
        f"{dataset.path}: {len(dataset):,} {'synthetic ' * dataset.synthetic}images",
        "",
        *_split_table(dataset, uses_words),
        *_split_notice(report["split_seed"]),
        *report["split_notes"],
        *_lacking_splits(dataset),
        *_twins(dataset),
        "",
        *_inputs(dataset, uses_words),
        *(_text_notices(dataset) if uses_words else ()),
        "",
        *_section("Chosen", report["choices"] * uses_words),
        *_section("Read", report["notes"]),
        *_section("Changed", [f"{what}: {count:,}" for what, count in report["changed"].items()]),
        *_left_out(report["left_out"], dataset.path / REPORT),
    ]
    return "\n".join(lines)


def _split_table(dataset: Dataset, uses_words: bool) -> list[str]:
    rows = [["split", "images", "captions", "unknown words"]]
    for split in SPLITS:
        images = np.flatnonzero(dataset.splits == split).tolist()
        captions = [words for index in images for words in dataset.tokens(index)]
        unknown = "-"
        if captions:
            ids = np.concatenate(captions)
            unknown = f"{np.mean((ids >= dataset.schema.vocabulary.size) | (ids == UNKNOWN)):.1%}"
        rows.append([split, f"{len(images):,}", f"{len(captions):,}", unknown])
    rows = rows if uses_words else [row[:-1] for row in rows]
    widths = [max(len(cell) for cell in column) + 2 for column in zip(*rows, strict=True)]
    return [row[0].ljust(5) + "".join(map(str.rjust, row[1:], widths[1:])) for row in rows]


def _split_notice(seed: int | None) -> list[str]:
    if seed is None:
        return []
    return [
        f"The split was drawn by image (seed {seed}), "
        "so scores on it are not comparable with published scores."
    ]


def _twins(dataset: Dataset) -> list[str]:
    def named(pairs: Sequence[Sequence[int]]) -> str:
        return some_of([" = ".join(dataset.file_names[n] for n in pair) for pair in pairs], 2)

    repeats = [(n, first) for n, first in enumerate(dataset.twins.tolist()) if n != first]
    if not repeats:
        return []
    what = "Twins, which are near copies of another image or share its captions"
    lines = [f"{what}: {len(repeats):,} ({named(repeats)})."]
    for split, other in (("val", "train"), ("test", "train"), ("test", "val")):
        if pairs := dataset.twins_across(split, other):
            lines.append(f"  In {split}, with a twin in {other}: {len(pairs):,} ({named(pairs)}).")
    return lines + ["  Each is in the same split as its twin."] * (len(lines) == 1)


def _inputs(dataset: Dataset, uses_words: bool) -> list[str]:
    schema = dataset.schema
    facts = {
        **_text_facts(dataset),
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
    shown = [name for name in facts if uses_words or name in ("lengths", "regions")]
    return [f"{name:<12}{facts[name]}" for name in shown]


def _text_facts(dataset: Dataset) -> dict[str, str]:
    """By their titles."""
    vocabulary = dataset.schema.vocabulary
    tokenizer, rare = vocabulary.tokenizer, len(vocabulary.words) - vocabulary.size
    facts = {
        "tokens": tokenizer.kind + ", with sentence ends" * tokenizer.sentence_ends,
        "vocabulary": f"{vocabulary.word_count:,} {tokenizer.unit}; {rare:,} more count as unknown",
    }
    if len(lengths := caption_lengths(dataset, "train")):
        spread = f"{lengths.min()} to {lengths.max()} {tokenizer.unit}"
        facts["lengths"] = f"{spread} in training (median {np.median(lengths):.0f})"
    return facts


def _text_notices(dataset: Dataset) -> list[str]:
    """The flags that these captions seem to need."""
    images = range(0, len(dataset), 1 + len(dataset) // _IMAGES_SAMPLED)
    captions = [caption for index in images for caption in dataset.captions(index)]
    tokenizer = dataset.schema.vocabulary.tokenizer
    concepts = dataset.schema.names.get("concepts")
    tokens = (token for caption in captions for token in tokenizer.split(caption))
    if concepts and not uses_function_words(tokens, FUNCTION_WORDS):
        return [
            "Only English and Chinese function words are kept out of SFA's concepts, and these "
            f"captions have few. The first concepts are: {', '.join(concepts[:8])}. List any "
            "that name nothing in a file for --stopwords."
        ]
    return []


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


def _section(title: str, lines: list[str]) -> list[str]:
    return [f"{title}:", *(f"  {line}" for line in lines)] if lines else []


def _lacking_splits(dataset: Dataset) -> list[str]:
    captioned = set(dataset.splits[dataset.counts("caption") > 0].tolist())
    if "train" not in captioned:
        return ["It has no captioned train images to train on. A trained run can caption it."]
    if "val" not in captioned:
        return ["It has no captioned val images, which training needs."]
    return []
