"""TensorFlow Datasets' coco_captions. Its `objects` are ground truth, so they are never read."""

import io
from collections.abc import Iterator

from PIL import Image
from tqdm import tqdm

from input_pipeline.errors import UserError
from input_pipeline.records import SPLIT_OF_NAME, CaptionedImage

PREFIX = "tfds:"
_SPLITS = ["train", "restval", "val", "test"]  # Karpathy's


def read_tfds(name: str) -> Iterator[CaptionedImage]:
    if name.partition("/")[0].partition(":")[0] != "coco_captions":
        raise UserError(f"{PREFIX}{name} cannot be read. From TFDS, give {PREFIX}coco_captions.")
    import tensorflow as tf
    import tensorflow_datasets as tfds

    tf.config.set_visible_devices([], "GPU")
    undecoded = {"image": tfds.decode.SkipDecoding()}
    try:
        splits = tfds.load(name, split=_SPLITS, download=False, try_gcs=False, decoders=undecoded)
    except (AssertionError, ValueError) as error:
        # Tens of gigabytes are not downloaded unasked.
        raise UserError(
            f"{PREFIX}{name} is not on this machine ({str(error).partition('. ')[0]}). Set "
            f"TFDS_DATA_DIR, or download it with tfds.builder({name!r}).download_and_prepare()."
        ) from None
    for split, examples in zip(_SPLITS, splits, strict=True):
        progress = tqdm(tfds.as_numpy(examples), f"captions ({split})", unit="image", disable=None)
        for number, example in enumerate(progress):
            yield CaptionedImage(
                id=int(example["image/id"]),
                file_name=example["image/filename"].decode(),
                split=SPLIT_OF_NAME[split],
                captions=tuple(text.decode() for text in example["captions"]["text"]),
                size=Image.open(io.BytesIO(example["image"])).size,
                where=f"{PREFIX}{name}, {split}[{number}]",
            )
