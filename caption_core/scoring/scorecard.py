"""A system's scores with all that a reader needs to trust them, as text and as JSON."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from caption_core.scoring.coco import points, score_table
from caption_core.scoring.measuring import KEYS, measure, sample_tokens
from caption_core.scoring.metric import Metric, mean_of
from caption_core.scoring.references import References
from caption_core.scoring.signature import signature
from caption_core.scoring.significance import CONFIDENCE, bootstrap, interval, paired_p_values
from caption_core.scoring.style import Style, style_of
from input_pipeline.text.languages import uses_function_words

Interval = tuple[float, float]


class Matches(NamedTuple):
    model: str  # its name, for the signature
    systems: Sequence[Sequence[float]]  # each system's match on each image


class Comparison(NamedTuple):
    """One metric against the baseline."""

    score: float  # the baseline's
    difference: float  # the system's score less that
    interval: Interval
    p_value: float


@dataclasses.dataclass(frozen=True)
class Scorecard:
    scores: dict[str, float | None]  # None where missing
    missing: dict[str, str]  # the causes
    style: Style
    signature: str
    intervals: dict[str, Interval] = dataclasses.field(default_factory=dict)
    per_image: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    comparisons: dict[str, Comparison] = dataclasses.field(default_factory=dict)
    baseline_style: Style | None = None

    def document(self) -> dict[str, Any]:
        document = {
            **self.scores,
            "missing": self.missing,
            "intervals": self.intervals,
            "style": self.style._asdict(),
            "signature": self.signature,
        }
        if self.baseline_style:
            comparisons = {key: found._asdict() for key, found in self.comparisons.items()}
            document["baseline"] = {**comparisons, "style": self.baseline_style._asdict()}
        return document

    def __str__(self) -> str:
        title, against = f"{CONFIDENCE:.0%} interval", self.comparisons.items()
        columns = [
            (title, {key: _range(ends) for key, ends in self.intervals.items()}),
            ("Baseline", {key: points(c.score) for key, c in against}),
            ("Difference", {key: points(c.difference, "+") for key, c in against}),
            (title, {key: _range(c.interval, "+") for key, c in against}),
            ("p", {key: f"{c.p_value:.4f}" for key, c in against}),
        ]
        lines = [score_table(self.scores, [c for c in columns if c[1]]), f"Style: {self.style}"]
        if self.baseline_style:
            lines.append(f"The baseline's: {self.baseline_style}")
        return "\n".join([*lines, f"Signature: {self.signature}"])


def score_captions(
    captions: Sequence[str],
    references: References,
    *,
    baseline: Sequence[str] | None = None,
    official: bool = False,
    decoding: str = "",
    idf: References | None = None,
    matches: Matches | None = None,
) -> Scorecard:
    """`captions` and `baseline` have one for each of the references' images, in their order.

    With `matches`, the images need no reference captions.
    """
    texts = [captions, *([baseline] if baseline else [])]
    if any(references.captions):
        systems, missing = measure(texts, references, official, idf=idf)
        english = uses_function_words(sample_tokens(references))
    else:
        systems, missing = [{} for _ in texts], {}
        english = uses_function_words([t for c in captions for t in references.tokenizer.split(c)])
    for system, values in zip(systems, matches.systems if matches else (), strict=False):
        system["match"] = mean_of(values)
    scores = {
        key: None if key in missing else systems[0][key].score
        for key in (*KEYS, "match")
        if key in missing or key in systems[0]
    }
    intervals, comparisons = _uncertainty(systems, references.canonical_order)
    styles = [style_of(each, references.tokenizer, english, references.captions) for each in texts]
    return Scorecard(
        scores,
        missing,
        styles[0],
        signature(references, official, decoding, idf, matches.model if matches else ""),
        intervals,
        _per_image(captions, references, systems[0], list(scores)),
        comparisons,
        styles[1] if baseline else None,
    )


def _uncertainty(
    systems: Sequence[Mapping[str, Metric]], order: Sequence[int]
) -> tuple[dict[str, Interval], dict[str, Comparison]]:
    if len(order) == 1:
        return {}, {}
    keys = list(systems[0])
    metrics = [system[key].reordered(order) for system in systems for key in keys]
    ours, *theirs = bootstrap(metrics).reshape(len(systems), len(keys), -1)
    intervals = dict(zip(keys, map(interval, ours), strict=True))
    if not theirs:
        return intervals, {}
    pairs = list(zip(metrics[: len(keys)], metrics[len(keys) :], strict=True))
    tests = zip(keys, pairs, ours - theirs[0], paired_p_values(pairs), strict=True)
    return intervals, {
        key: Comparison(second.score, first.score - second.score, interval(gaps), p_value)
        for key, (first, second), gaps, p_value in tests
    }


def _per_image(
    captions: Sequence[str],
    references: References,
    metrics: Mapping[str, Metric],
    keys: Sequence[str],
) -> list[dict[str, Any]]:
    columns = {key: metric.per_image.tolist() for key, metric in metrics.items()}
    return [
        {"image_id": image.id, "caption": captions[n]}
        | {key: columns[key][n] if key in columns else None for key in keys}
        for n, image in enumerate(references.images)
    ]


def _range(ends: Interval, sign: str = "") -> str:
    return " to ".join(points(end, sign) for end in ends)
