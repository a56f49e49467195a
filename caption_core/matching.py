"""How well a caption fits its photo, by SigLIP. It needs no reference captions."""

import collections
import itertools
import os
import re
import threading
from collections.abc import Collection, Hashable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from input_pipeline.encoders.loading import is_siglip, load_encoder
from input_pipeline.encoders.pretrained import Pretrained
from input_pipeline.errors import UserError, some_of
from input_pipeline.photos.annotator import PhotoAnnotator
from input_pipeline.photos.batches import annotate
from input_pipeline.photos.extractor import ENCODER, Extractor
from input_pipeline.readers.photo_files import PHOTO_TYPES, AnyPhoto, as_photo

_TEXTS_AT_ONCE = 256
_TEXTS_KEPT = 20_000  # from one call to the next: 60 MB
# Where a long text is cut, the best first: after a sentence, after a word, anywhere.
_CUTS = (r"[.!?]\s+|[\u3002\uff01\uff1f]", r"\s+", r".")


def match(
    photos: Sequence[AnyPhoto], captions: Sequence[str], encoder: str | os.PathLike[str] = ENCODER
) -> list[float]:
    """For each photo and the caption in the same place, the cosine of their SigLIP embeddings.

    Photos are as in `Captioner.caption`. `encoder` names another SigLIP, on the Hub or in a folder.
    """
    if isinstance(photos, PHOTO_TYPES) or isinstance(captions, str):
        raise UserError("match takes two lists. For one pair, call match([photo], [caption]).")
    photos, captions = list(photos), list(captions)
    _check_pairs(photos, captions)
    return PhotoMatch(os.fspath(encoder))(photos, captions) if photos else []


class PhotoMatch:
    """`match`, with its model kept loaded. A tower is loaded when it is first needed.

    Attributes:
      model: What `encoder` names. `copy` may give another place for a `Pretrained`'s files.
      name: The model's, for a signature. It holds no path.
    """

    def __init__(self, encoder: str | Pretrained = ENCODER, copy: str | None = None) -> None:
        self.model = Pretrained.find(encoder) if isinstance(encoder, str) else encoder
        self.name = f"{Path(self.model.model).name}@{self.model.sha256[:8]}"
        folder = self.model.folder("encoder", copy)
        if not can_match(folder):
            raise UserError(
                f"{self.model} is not a SigLIP with its text tower, so it cannot match captions "
                f"with photos. Name one that is, such as {ENCODER}."
            )
        extractor = Extractor(self.model, version=4)  # so that scores of one name stay comparable
        self._annotator = PhotoAnnotator(extractor, ["features"], {"encoder": copy})
        assert self._annotator.text is not None
        self._text = self._annotator.text
        self._lock = threading.Lock()
        self._known: collections.OrderedDict[str, np.ndarray] = collections.OrderedDict()

    def __call__(self, photos: Sequence[AnyPhoto], captions: Sequence[str]) -> list[float]:
        keys = [_identity(photo) for photo in photos]
        distinct = dict(zip(keys, photos, strict=True))
        embedding_of = dict(zip(distinct, self._embed_photos(distinct.values()), strict=True))
        return self.of_embeddings([embedding_of[key] for key in keys], captions)

    def of_embeddings(
        self, photos: Sequence[np.ndarray] | np.ndarray, captions: Sequence[str]
    ) -> list[float]:
        """For photos that `model` has encoded already: each one's first feature, at any length."""
        rows_of = collections.defaultdict(list)
        for row, caption in enumerate(captions):
            rows_of[_plain(caption)].append(row)
        matches = [0.0] * len(captions)
        texts = sorted(rows_of, key=lambda text: text not in self._known)  # before they are dropped
        starts = range(0, len(texts), _TEXTS_AT_ONCE)
        for start in tqdm(starts, "Matching", leave=False, disable=None, delay=2):
            some = texts[start : start + _TEXTS_AT_ONCE]
            with self._lock:
                embeddings = self._embed_texts(some)
            for text, embedding in zip(some, embeddings, strict=True):
                for row in rows_of[text]:
                    photo = np.asarray(photos[row], np.float32)
                    matches[row] = float(photo @ embedding / np.linalg.norm(photo))
        return matches

    def _embed_photos(self, photos: Collection[AnyPhoto]) -> Iterator[np.ndarray]:
        """With no grid, a photo's one region is the whole of it."""
        files = map(as_photo, photos)
        found = itertools.chain.from_iterable(annotate(self._annotator, files, None))
        for photo in tqdm(found, "Encoding", len(photos), leave=False, disable=None, delay=2):
            if photo.error:
                name = photo.name or "A photo"
                raise UserError(f"{name} cannot be matched: {photo.error}. Leave it out.")
            yield photo.arrays["features"][0]

    def _embed_texts(self, texts: Sequence[str]) -> list[np.ndarray]:
        """A text in several parts gets their mean by length, and so the mean of their matches."""
        parts_of = {text: self._parts(text) for text in texts if text not in self._known}
        if parts := list(dict.fromkeys(part for own in parts_of.values() for part in own)):
            embedding_of = dict(zip(parts, self._text.embed(parts), strict=True))
            for text, own in parts_of.items():
                lengths = np.array([len(part) or 1 for part in own], np.float32)
                self._known[text] = lengths / lengths.sum() @ [embedding_of[part] for part in own]
        embeddings = [self._known[text] for text in texts]
        while len(self._known) > _TEXTS_KEPT:
            self._known.popitem(last=False)
        return embeddings

    def _parts(self, text: str) -> list[str]:
        """Halves, and halves of those, until the text tower can read each whole."""
        if self._text.fits(text):
            return [text]
        places = ([cut.end() for cut in re.finditer(kind, text[:-1])] for kind in _CUTS)
        place = min(next(filter(None, places)), key=lambda place: abs(2 * place - len(text)))
        return [*self._parts(text[:place].strip()), *self._parts(text[place:].strip())]


def can_match(folder: Path) -> bool:
    """Whether the pretrained model in `folder` is a SigLIP with both its towers."""
    return is_siglip(folder) and load_encoder(folder).text is not None


def _plain(caption: str) -> str:
    return " ".join(caption.lower().split())


def _identity(photo: AnyPhoto) -> Hashable:
    return os.path.realpath(photo) if isinstance(photo, str | os.PathLike) else id(photo)


def _check_pairs(photos: Sequence[AnyPhoto], captions: Sequence[str]) -> None:
    """Before the model is loaded."""
    if len(photos) != len(captions):
        raise UserError(
            f"There are {len(photos):,} photos and {len(captions):,} captions. Give a photo for "
            "each caption: one that is repeated is encoded once."
        )
    for photo, caption in zip(photos, captions, strict=True):
        if not isinstance(photo, PHOTO_TYPES) or not isinstance(caption, str):
            kinds = f"{type(photo).__name__} and {type(caption).__name__}"
            raise UserError(f"A pair is a path or a PIL image, and a string, but one is {kinds}.")
    paths = dict.fromkeys(Path(photo) for photo in photos if isinstance(photo, str | os.PathLike))
    if missing := [path for path in paths if not path.is_file()]:
        raise UserError(f"These photos are not files: {some_of(missing, 3)}. Check their paths.")
