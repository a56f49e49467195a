"""A row for each photo, as it comes: its caption, and what is known of how far to trust it."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeAlias

from caption_core.briefing import GivenFacts
from caption_core.runs import fit_folder
from caption_core.runs.stored_model import StoredModel
from input_pipeline import Example
from input_pipeline.familiarity import Familiar, Familiarity
from input_pipeline.photos.examples import PhotoReader, extractor_for_photos
from input_pipeline.readers.photo_files import AnyPhoto, as_photo

Row: TypeAlias = dict[str, Any]
PHOTOS_AT_ONCE = 32  # are decoded together


class Describer:
    """Its captions are recorded as drafts in the folders of `members`, which are an ensemble's."""

    def __init__(
        self, members: Sequence[StoredModel], inputs: Collection[str], reader: PhotoReader
    ) -> None:
        self._model, self._inputs, self._reader = members[0], inputs, reader
        self._folders = [member.folder.path for member in members if member.folder]
        self._familiarity = Familiarity.load(self._model.assets)

    def rows(
        self,
        photos: Sequence[AnyPhoto],
        write: Callable[..., list[Row]],
        match: bool = False,
        batch_size: int | None = None,
        facts: GivenFacts | None = None,
    ) -> Iterator[Row]:
        """Those of `Captioner.describe`. `write(examples, facts=...)` gives the captions."""
        write([], facts=facts and [])  # which refuses bad options before any photo is read
        all_seen = self._reader.read(map(as_photo, photos), batch_size)
        numbered = zip(range(len(photos)), all_seen, strict=True)
        while group := list(itertools.islice(numbered, PHOTOS_AT_ONCE)):
            read = {n: seen for n, seen in group if seen.example is not None}
            examples = [seen.example for seen in read.values() if seen.example]
            rows = write(examples, facts=facts and [facts[n] for n in read])
            for folder in self._folders:
                fit_folder.record_drafts(folder, list(read.values()), rows)
            for n, row, found in zip(read, rows, map(self.familiarity, examples), strict=True):
                row |= found._asdict() if found else dict.fromkeys(Familiar._fields)
                row |= {"facts": facts[n]} if facts else {}
            if match:
                captions = [row["caption"] for row in rows]
                matches = self._match([photos[n] for n in read], examples, captions)
                rows = [row | {"match": round(m, 6)} for row, m in zip(rows, matches, strict=True)]
            for n, seen in group:
                name = seen.name or getattr(photos[n], "filename", "")
                yield {"file": name, **({"error": seen.error} if seen.error else rows.pop(0))}

    def familiarity(self, example: Example) -> Familiar | None:
        return self._familiarity.judge(example.features) if self._familiarity else None

    @functools.cached_property
    def _match(self) -> Callable[[list[Any], list[Example], list[str]], list[float]]:
        """The run's own encoder has read each photo already, and serves if it is a SigLIP."""
        from caption_core.matching import PhotoMatch, can_match

        encoder = extractor_for_photos(self._model.local_schema, self._inputs, self._model).encoder
        copy = self._model.copies.get("encoder")
        if can_match(encoder.folder("encoder", copy)):
            own = PhotoMatch(encoder, copy).of_embeddings
            return lambda _, examples, texts: own([each.features[0] for each in examples], texts)
        other = PhotoMatch()
        return lambda photos, _, texts: other(photos, texts)
