"""Copy a dataset to a bucket, from where it can be trained on with no local copy."""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from input_pipeline import flags
from input_pipeline.data import store
from input_pipeline.data.dataset import Dataset
from input_pipeline.data.remote import locate, reaching
from input_pipeline.errors import UserError, command_line
from input_pipeline.json_files import Location, writing

_UNFINISHED = ".unfinished-upload"  # marks a folder as ours to write over


def upload(source: Path, destination: Location) -> None:
    """The manifest goes last, so that an unfinished copy does not open, and can be repeated."""
    dataset, marker = Dataset(source), destination / _UNFINISHED
    with reaching(destination):
        is_free = not destination.exists() or (
            destination.is_dir() and (marker.exists() or not any(destination.iterdir()))
        )
    if not is_free:
        raise UserError(
            f"{destination} already exists, and nothing is overwritten. Choose another name, or "
            "remove it first."
        )
    dataset.verify()
    names = [file.relative_to(source) for file in sorted(source.rglob("[!.]*")) if file.is_file()]
    names.sort(key=lambda name: str(name) == store.MANIFEST)
    with writing(destination, "Mend that, and run the same command again."), reaching(destination):
        destination.mkdir(parents=True, exist_ok=True)
        marker.write_bytes(b"")
        for name in tqdm(names, "upload", unit="file", disable=None):
            target = destination / name.as_posix()
            target.parent.mkdir(parents=True, exist_ok=True)
            with (source / name).open("rb") as original, target.open("wb") as copy:
                shutil.copyfileobj(original, copy, 2**24)
        marker.unlink()
    Dataset(destination)  # checks all but the features, which are checked as they are read


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m input_pipeline.upload", description=__doc__)
    parser.add_argument("dataset", type=flags.path, metavar="DATASET", help="what prepare wrote")
    parser.add_argument("to", metavar="URL", help="a new folder, such as gs://BUCKET/coco")
    args = parser.parse_args(argv)
    with command_line():
        upload(args.dataset, locate(args.to))
        print(f"Uploaded. Train on it with --config.data.path={args.to}")


if __name__ == "__main__":
    main()
