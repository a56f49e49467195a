"""What earlier fits say of today's photos: their splits, which are gone, and who wrote what."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from caption_core.fitting.workdir import Attempt
from caption_core.runs.fit_folder import keys_of
from input_pipeline import Dataset, UserError
from input_pipeline.building.from_photos import FEWEST_PHOTOS, CaptionedPhotos
from input_pipeline.errors import log, some_of
from input_pipeline.photos.encoded import EncodedPhotos

_FEW_PHOTOS, _FEW_SHARE = 5, 0.1  # up to either, photos are gone because the user removed them


class Past(NamedTuple):
    """An earlier fit, beside today's collection."""

    splits: dict[str, str]  # by the photos' names of today
    gone: list[str]  # by their names of then
    size: int

    @classmethod
    def of(cls, attempt: Attempt, collection: CaptionedPhotos, store: EncodedPhotos) -> "Past":
        dataset = Dataset(attempt.data)
        rows = collection.rows_in(store, dataset, attempt.photos)
        here = {attempt.photos[dataset.file_names[row]] for row in rows.values()}
        gone = [name for name in dataset.file_names if attempt.photos[name] not in here]
        splits = {name: str(dataset.splits[row]) for name, row in rows.items()}
        return cls(splits, gone, len(dataset))

    def check(self, collection: CaptionedPhotos, may_drop: bool) -> None:
        """That today's collection can take the place of this one."""
        val = [name for name, split in self.splits.items() if split == "val"]
        if 2 * len(lost := sorted(_drafted(collection).intersection(val))) > len(val):
            raise UserError(
                f"This folder's model wrote the captions of {len(lost):,} of its {len(val):,} "
                f"validation photos itself ({some_of(lost, 3)}), so they cannot judge a new one. "
                "Give your own captions with --captions, or correct the model's."
            )
        news = (
            f"{len(self.gone):,} of the last fit's {self.size:,} photos are gone, or have lost "
            f"their captions: {some_of(self.gone, 3)}."
        )
        if len(self.gone) > max(_FEW_PHOTOS, _FEW_SHARE * self.size) and not may_drop:
            raise UserError(
                f"{news} Is a disk or a folder away? If so, bring it back. To train a model "
                "without them, repeat this with --drop-gone."
            )
        if self.gone:
            log.info(news)


def mark_drafts(
    collection: CaptionedPhotos, written: set[str], attempts: Iterable[Attempt]
) -> list[str]:
    """Tell the collection which of its captions a model has `written`. Returns their keys.

    A model often repeats a caption that it learnt, which stays the user's own.
    """
    if not written:
        return []
    own = set[str]()
    for attempt in attempts:
        dataset = Dataset(attempt.data)
        for row, name in enumerate(dataset.file_names):
            for keys in _keys(name, attempt.photos, dataset.captions(row)).values():
                own |= keys
        own.difference_update(attempt.drafts)
    found = set[str]()
    for image in collection.images:
        for text, keys in _keys(image.file_name, collection.digests, image.captions).items():
            if keys & written and not keys & own:
                collection.drafts.setdefault(image.file_name, []).append(text)
                found |= keys
    drafted = len(_drafted(collection))
    if len(collection.images) - drafted < FEWEST_PHOTOS:
        raise UserError(
            f"This folder's model wrote the captions of {drafted:,} of the "
            f"{len(collection.images):,} photos itself, which leaves too few to learn from and to "
            "score by. Give your own captions with --captions, or correct the model's."
        )
    if count := sum(map(len, collection.drafts.values())):
        log.info(f"This folder's model wrote {count:,} of the captions. None will be a reference.")
    return sorted(found)


def _drafted(collection: CaptionedPhotos) -> set[str]:
    """The photos that have no caption but a model's."""
    images, drafts = collection.images, collection.drafts
    return {i.file_name for i in images if {*i.captions} <= {*drafts.get(i.file_name, ())}}


def _keys(name: str, digests: Mapping[str, str], captions: Iterable[str]) -> dict[str, set[str]]:
    return {text: keys_of(name, digests[name], text) for text in captions}
