"""Copy a dataset to a bucket, or anywhere else TensorFlow can write, in a form that streams."""

import argparse
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from input_pipeline.data import store
from input_pipeline.data.dataset import Dataset
from input_pipeline.data.remote import locate, reaching
from input_pipeline.errors import UserError, command_line
from input_pipeline.flags import path
from input_pipeline.imports import import_tensorflow
from input_pipeline.json_files import Location, write_json

_FILE_BYTES = 2**28  # each is first written to the temporary folder


def upload(source: Path, destination: Location) -> None:
    """The manifest goes last, so that an unfinished copy does not open."""
    dataset, manifest = Dataset(source), store.read_manifest(source)
    if dataset.feature_records:
        raise UserError(f"{source} already streams. Copy its folder with any tool.")
    if destination.exists() and not (destination.is_dir() and not any(destination.iterdir())):
        raise UserError(
            f"{destination} already exists, and nothing is overwritten. Choose another name, or "
            "remove it first."
        )
    store.verify(source)  # or damage would get checksums of its own
    tf = import_tensorflow()
    from input_pipeline.data.feature_records import file_name

    checksums = {}

    def send(file: Path, name: str) -> None:
        checksums[name], target = store.checksum(file), os.fspath(destination / name)
        with reaching(target):
            tf.io.gfile.makedirs(target.removesuffix(file.name))
            tf.io.gfile.copy(os.fspath(file), target)

    for file in sorted(source.rglob("*")):
        name = file.relative_to(source).as_posix()
        if file.is_file() and name not in (store.MANIFEST, "features.bin"):
            send(file, name)
    per_file = max(1, _FILE_BYTES * len(dataset) // dataset.arrays["features"].nbytes)
    with tempfile.TemporaryDirectory() as scratch:
        for first in tqdm(range(0, len(dataset), per_file), "features", unit="file", disable=None):
            file = Path(scratch, file_name(first // per_file))
            with reaching(file), tf.io.TFRecordWriter(str(file)) as writer:
                for example in dataset.read(range(len(dataset))[first : first + per_file]):
                    writer.write(example.features.tobytes())
            send(file, file.name)
            file.unlink()
        del manifest["arrays"]["features"]
        manifest |= {"version": store.UPLOADED, "images_per_file": per_file, "checksums": checksums}
        write_json(Path(scratch, store.MANIFEST), manifest, indent=1)
        send(Path(scratch, store.MANIFEST), store.MANIFEST)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m input_pipeline.upload", description=__doc__)
    parser.add_argument("dataset", type=path, metavar="DATASET", help="a folder that prepare wrote")
    parser.add_argument("to", metavar="URL", help="a new folder, such as gs://BUCKET/coco")
    args = parser.parse_args(argv)
    with command_line():
        upload(args.dataset, locate(args.to))
        print(f"Uploaded. Train on it with --config.data.path={args.to}")


if __name__ == "__main__":
    main()
