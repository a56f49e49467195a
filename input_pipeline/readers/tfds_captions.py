"""TensorFlow Datasets' coco_captions. Its `objects` are ground truth, so they are never read."""

import functools
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from PIL import Image
from tqdm import tqdm

from input_pipeline.errors import UserError
from input_pipeline.imports import import_tensorflow, import_tf_extra
from input_pipeline.readers.photo_files import Photo
from input_pipeline.readers.records import SPLIT_OF_NAME, CaptionedImage

PREFIX = "tfds:"
_SPLITS = ["train", "restval", "val", "test"]  # Karpathy's


def read_tfds(name: str) -> Iterator[CaptionedImage]:
    for split, examples in _load(name).items():
        progress = tqdm(examples, f"captions ({split})", unit="image", disable=None)
        for number, example in enumerate(progress):
            yield CaptionedImage(
                id=int(example["image/id"]),
                file_name=example["image/filename"].decode(),
                split=SPLIT_OF_NAME[split],
                captions=tuple(text.decode() for text in example["captions"]["text"]),
                size=Image.open(io.BytesIO(example["image"])).size,
                where=f"{PREFIX}{name}, {split}[{number}]",
            )


def read_tfds_photos(name: str) -> tuple[list[str], Iterator[Photo]]:
    """All names, from a first pass over the files, and the photos, which are streamed."""
    splits = _load(name).values()

    def photos() -> Iterator[Photo]:
        for example in itertools.chain.from_iterable(splits):
            content = functools.partial(bytes, example["image"])
            yield Photo(example["image/filename"].decode(), content)

    return [photo.name for photo in tqdm(photos(), "names", unit="photo", disable=None)], photos()


def _load(name: str) -> dict[str, Iterable[Any]]:
    """Each split's examples, with their photos still encoded."""
    if name.partition("/")[0].partition(":")[0] != "coco_captions":
        raise UserError(f"{PREFIX}{name} cannot be read. From TFDS, give {PREFIX}coco_captions.")
    import_tensorflow()
    tfds = import_tf_extra("tensorflow_datasets")
    undecoded = {"image": tfds.decode.SkipDecoding()}
    try:
        splits = tfds.load(name, split=_SPLITS, download=False, try_gcs=False, decoders=undecoded)
    except (AssertionError, ValueError) as error:
        # Tens of gigabytes are not downloaded unasked.
        raise UserError(
            f"{PREFIX}{name} is not on this machine ({str(error).partition('. ')[0]}). Set "
            f"TFDS_DATA_DIR, or download it with tfds.builder({name!r}).download_and_prepare()."
        ) from None
    return {split: tfds.as_numpy(rows) for split, rows in zip(_SPLITS, splits, strict=True)}
