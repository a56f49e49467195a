"""Captions a review's photos in the background, and keeps the drafts for its next start."""

import contextlib
import hashlib
import itertools
import json
import threading
from collections.abc import Mapping
from typing import Any

from caption_core.captioner import Captioner
from caption_core.describing import Row
from caption_core.reviewing.review import Review
from caption_core.serving.batching import rows_or_errors
from input_pipeline import Example
from input_pipeline.errors import log
from input_pipeline.readers.photo_files import stamp_of

_AT_ONCE = 4  # few, so that the first drafts come soon
_OTHERS = 3


class Drafts:
    """A context. `options` are those of `Captioner.caption`, and `model` tells it from others."""

    def __init__(
        self, review: Review, captioner: Captioner, options: Mapping[str, Any], model: Any
    ) -> None:
        self._review, self._captioner, self._options = review, captioner, options
        self._job = json.dumps([model, options], sort_keys=True, default=str)
        self._journal = review.decisions.scratch / "drafts.jsonl"
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._work)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _work(self) -> None:
        due = iter(self._not_yet_drafted().items())
        while not self._stop.is_set() and (some := dict(itertools.islice(due, _AT_ONCE))):
            self._draft(some)

    def _not_yet_drafted(self) -> dict[str, str]:
        """Each with the key of its draft. The others' drafts go to the review."""
        review, kept, due = self._review, {}, {}
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with contextlib.suppress(ValueError):  # a line that was cut short
                kept.update(json.loads(line))
        for name, photo in review.photos.items():
            about = json.dumps([self._job, name, stamp_of(photo)[1:], review.facts.get(name)])
            if (key := hashlib.sha256(about.encode()).hexdigest()[:32]) in kept:
                review.add_draft(name, kept[key])
            else:
                due[name] = key
        # One that is decided needs a draft only if it is taken back, and then has its old one.
        for name in [name for name in due if review.decision(name).status]:
            review.add_draft(name, {"draft": review.decision(name).draft})
            del due[name]
        return due

    def _draft(self, key_of: Mapping[str, str]) -> None:
        review, used = self._review, self._captioner.briefing.columns(self._options.get("prompt"))
        facts = [{k: review.facts.get(name, {}).get(k) for k in used} for name in key_of]
        photos = [review.photos[name] for name in key_of]
        rows = rows_or_errors(self._captioner, photos, facts, self._rows)
        for (name, key), row in zip(key_of.items(), rows, strict=True):
            if isinstance(row, Exception) or "error" in row:
                cause = str(row) if isinstance(row, Exception) else row["error"]
                log.warning(f"no caption for {name}: {cause}")
                review.add_draft(name, {"error": cause.rstrip(".") or repr(row)})
                continue
            shown = ("confidence", "doubtful", "others", "cut", "familiar")
            review.add_draft(name, draft := {"draft": row["caption"], **{k: row[k] for k in shown}})
            with contextlib.suppress(OSError), self._journal.open("a", encoding="ascii") as journal:
                journal.write(f"\n{json.dumps({key: draft})}")

    def _rows(self, examples: list[Example], facts: Any) -> list[Row]:
        options = {**self._options, "facts": facts}
        rows = self._captioner.caption_rows(examples, **options)
        options.pop("beam_size", None)
        beams = self._captioner.hypotheses(examples, count=_OTHERS + 1, **options)
        for row, beam in zip(rows, beams, strict=True):
            others = dict.fromkeys(text for text, _ in beam if text != row["caption"])
            row["others"] = list(others)[:_OTHERS]
        return rows
