"""Copy a dataset to a bucket, from where it can be trained on with no local copy."""

import argparse
import zlib
from pathlib import Path

from tqdm import tqdm

from input_pipeline.data import records, store
from input_pipeline.data.dataset import Dataset
from input_pipeline.data.remote import locate, reaching
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.errors import UserError
from input_pipeline.flags import alone, path
from input_pipeline.json_files import Location, writing

_UNFINISHED = ".unfinished-upload"  # marks a folder as ours to write over


def upload(source: Path, destination: Location) -> None:
    """The manifest goes last, so that an unfinished copy does not open, and can be repeated."""
    dataset, marker = Dataset(source), destination / _UNFINISHED
    is_free = not destination.exists() or (
        destination.is_dir() and (marker.exists() or not any(destination.iterdir()))
    )
    if not is_free:
        raise UserError(
            f"{destination} already exists, and nothing is overwritten. Choose another name, or "
            "remove it first."
        )
    with writing(destination, "Mend that, and run the same command again."), reaching(destination):
        destination.mkdir(parents=True, exist_ok=True)
        marker.write_bytes(b"")
        _copy(dataset, destination)
        marker.unlink()
    Dataset(destination)  # checks all but the features, which are checked as they are read


def _copy(dataset: Dataset, destination: Location) -> None:
    """From the open dataset, so that the copy is in today's format, and of checked features."""
    spans = dataset.arrays["region_spans"]
    identities = {name: getattr(dataset, name) for name in ("digests", "sketches", "twins")}
    order, spare = spans[:, 0].argsort(), records.spare_rows(dataset.schema.feature_size)
    starts = spans[:, 0] + spare * (2 * order.argsort() + 1)
    arrays, examples = dataset.arrays | identities | {"feature_starts": starts}, dataset.read(order)
    with (destination / store.FEATURES).open("wb") as file:
        for example in tqdm(examples, "upload", len(dataset), unit="image", disable=None):
            file.write(records.framed(example.features))

    others = [*dataset.path.glob("[!.]*.json"), *dataset.path.glob(f"{ASSETS_FOLDER}/[!.]*")]
    files = {file.relative_to(dataset.path).as_posix(): store.content_of(file) for file in others}
    del files[store.MANIFEST]
    files |= {f"{name}.bin": array for name, array in arrays.items()}
    (destination / ASSETS_FOLDER).mkdir(exist_ok=True)
    for name, content in files.items():
        (destination / name).write_bytes(content.tobytes())
    layouts = {name: {"dtype": a.dtype.str, "shape": a.shape} for name, a in arrays.items()}
    checksums = {name: zlib.crc32(content.tobytes()) for name, content in files.items()}
    facts = {"fingerprint": dataset.fingerprint, "synthetic": dataset.synthetic, "framed": True}
    store.write_manifest(destination, facts | {"arrays": layouts, "checksums": checksums})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=path, metavar="DATASET", help="what prepare wrote")
    parser.add_argument("to", metavar="URL", help="a new folder, such as gs://BUCKET/coco")


def run(args: argparse.Namespace) -> None:
    upload(args.dataset, locate(args.to))
    print(f"Uploaded. Train on it with --config.data.path={args.to}")


main = alone("input_pipeline.upload", __doc__, add_arguments, run)
if __name__ == "__main__":
    main()
