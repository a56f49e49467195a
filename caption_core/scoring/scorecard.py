"""A system's scores with all that a reader needs to trust them, as text and as JSON."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from caption_core.scoring.coco import heading, points
from caption_core.scoring.estimates import CONFIDENCE, Estimate
from caption_core.scoring.measuring import KEYS, measure
from caption_core.scoring.metric import mean_of
from caption_core.scoring.references import References
from caption_core.scoring.scores import p_value_text
from caption_core.scoring.signature import signature
from caption_core.scoring.style import style_of
from caption_core.scoring.tables import ScoreTable

_OURS, _BASELINE = "Score", "Baseline"


class Matches(NamedTuple):
    model: str  # its name, for the signature
    systems: Sequence[Sequence[float]]  # each system's match on each image


class Scorecard:
    """`systems` has the captions, and then any baseline's, in the order of the references' images.

    With `matches`, the images need no reference captions.
    """

    def __init__(
        self,
        systems: Sequence[Sequence[str]],
        references: References,
        official: bool = False,
        decoding: str = "",
        idf: References | None = None,
        matches: Matches | None = None,
    ) -> None:
        self._captions, self._images = systems[0], references.images
        rows = {label: [each] for label, each in zip((_OURS, _BASELINE), systems, strict=False)}
        self._scores = scores = measure(rows, references, official, idf=idf)
        if matches:
            for (metrics,), values in zip(scores.rows.values(), matches.systems, strict=True):
                metrics["match"] = mean_of(values)
        ours = scores.of(_OURS)
        self.scores = {
            key: ours[key].value if key in ours else None
            for key in (*KEYS, "match")
            if key in ours or key in scores.missing
        }
        self._intervals = {k: _interval(e) for k, e in ours.items() if len(self._images) > 1}
        self._gaps = scores.gaps(_OURS, _BASELINE) if self._intervals else {}
        self._styles = [style_of(s, references.tokenizer, references.captions) for s in systems]
        self._signature = signature(references, official, decoding, idf, matches and matches.model)

    def document(self) -> dict[str, Any]:
        style, *baseline_style = self._styles
        document = {
            **self.scores,
            "missing": self._scores.missing,
            "intervals": self._intervals,
            "style": style._asdict(),
            "signature": self._signature,
        }
        if baseline_style:
            theirs = self._scores.of(_BASELINE)
            document["baseline"] = {
                key: {"score": theirs[key].value, "difference": gap.value}
                | {"interval": gap.interval, "p_value": gap.p_value}
                for key, gap in self._gaps.items()
            } | {"style": baseline_style[0]._asdict()}
        return document

    def per_image(self) -> list[dict[str, Any]]:
        columns = {key: m.per_image.tolist() for key, m in self._scores.rows[_OURS][0].items()}
        return [
            {"image_id": image.id, "caption": self._captions[n]}
            | {key: columns[key][n] if key in columns else None for key in self.scores}
            for n, image in enumerate(self._images)
        ]

    def __str__(self) -> str:
        interval = f"{CONFIDENCE:.0%} interval"
        lines = [["", _OURS] + [interval] * bool(self._intervals)]
        lines[0] += [_BASELINE, "Difference", interval, "p"] * bool(self._gaps)
        for key, score in self.scores.items():
            lines.append(line := [heading(key), points(score)])
            if key in self._intervals:
                line.append(_range(self._intervals[key]))
            if gap := self._gaps.get(key):
                line += [points(self._scores.of(_BASELINE)[key].value), points(gap.value, "+")]
                line += [_range(gap.interval, "+"), p_value_text(gap.p_value)]
        styles = zip(("Style", "The baseline's"), self._styles, strict=False)
        notes = [*(f"{name}: {style}" for name, style in styles), f"Signature: {self._signature}"]
        return str(ScoreTable("", lines)) + "\n".join(notes)


def _interval(score: Estimate) -> tuple[float, float]:
    """On few images the margin can pass 0, which a score cannot."""
    low, high = score.interval
    return max(low, min(0.0, score.value)), high


def _range(ends: tuple[float, float], sign: str = "") -> str:
    return " to ".join(points(end, sign) for end in ends)
