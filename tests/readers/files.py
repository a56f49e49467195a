"""A few synthetic images, written in each format as its makers write it, and then prepared."""

import base64
import contextlib
import csv
import dataclasses
import io
import itertools
import json
import logging

import h5py
import numpy as np

from input_pipeline import Dataset, prepare
from input_pipeline.errors import log

WORDS = ("a", "dog", "cat", "runs", "sits", "red", "ball", "on", "grass")
# Four training images are too few for a concept classifier, which keeps JAX out of most tests.
SPLITS = ("train", "train", "val", "train", "test", "train")


@dataclasses.dataclass
class Photo:
    id: int
    split: str
    captions: list
    size: tuple
    features: np.ndarray
    boxes: np.ndarray  # in pixels

    @property
    def stem(self):
        return f"COCO_val2014_{self.id:012}"

    @property
    def name(self):
        return f"{self.stem}.jpg"

    @property
    def shares(self):
        return self.boxes / np.float32(self.size * 2)


def make_photos(seed=0, splits=SPLITS, width=8):
    random = np.random.default_rng(seed)
    photos = []
    for number, split in enumerate(splits):
        regions, size = int(random.integers(3, 7)), (640, int(random.integers(300, 480)))
        corners = random.uniform(0, 0.5, (regions, 2))
        boxes = np.hstack([corners, corners + random.uniform(0.2, 0.5, (regions, 2))]) * (size * 2)
        features = random.normal(size=(regions, width)).astype(np.float32)
        captions = [" ".join(random.choice(WORDS, n)).capitalize() + "." for n in (4, 6)]
        photos.append(Photo(7 + 31 * number, split, captions, size, features, np.float32(boxes)))
    return photos


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def write_json_lines(path, records):
    return write_lines(path, map(json.dumps, records))


def write_karpathy(path, photos):
    images = [
        {
            "filename": photo.name,
            "imgid": number,
            "cocoid": photo.id,
            "split": "restval" if (number, photo.split) == (0, "train") else photo.split,
            "sentences": [{"raw": raw, "tokens": ["unused"]} for raw in photo.captions],
        }
        for number, photo in enumerate(photos)
    ]
    return write_json(path, {"images": images})


def write_coco(path, photos, annotated=True):
    images = [
        {"id": p.id, "file_name": p.name, "width": p.size[0], "height": p.size[1]} for p in photos
    ]
    annotations = [{"image_id": p.id, "caption": c} for p in photos for c in p.captions]
    return write_json(
        path, {"images": images} | ({"annotations": annotations} if annotated else {})
    )


def write_tokens(path, photos):
    return write_lines(
        path, (f"{p.name}#{n}\t{c}" for p in photos for n, c in enumerate(p.captions))
    )


def table_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def table_rows(photos):
    rows = [[photo.name, caption, photo.split] for photo in photos for caption in photo.captions]
    return [["image", "caption", "split"], *rows]


def write_table(path, photos):
    path.write_text(table_text(table_rows(photos)))
    return path


def write_split_lists(folder, photos):
    return [
        write_lines(folder / f"list.{word}Images.txt", [p.name for p in photos if p.split == split])
        for split, word in (("train", "train"), ("val", "dev"), ("test", "test"))
    ]


def encoded(array):
    return base64.b64encode(array.tobytes()).decode()


def bottom_up_row(photo):
    cells = [photo.id, *photo.size, len(photo.boxes), encoded(photo.boxes), encoded(photo.features)]
    return "\t".join(map(str, cells)) + "\r"


def write_bottom_up(path, photos):
    return write_lines(path, map(bottom_up_row, photos))


def write_lxmert(path, photos):
    def row(photo):
        count = len(photo.boxes)
        detections = [encoded(np.arange(count)), encoded(np.ones(count, np.float32))] * 2
        arrays = encoded(photo.boxes), encoded(photo.features)
        return "\t".join(map(str, [photo.stem, *photo.size[::-1], *detections, count, *arrays]))

    return write_lines(path, map(row, photos))


def write_folder(folder, photos, arrays_of):
    """A dict is saved as .npz, and an array as .npy."""
    folder.mkdir()
    for photo in photos:
        if isinstance(arrays := arrays_of(photo), dict):
            np.savez_compressed(folder / f"{photo.id}.npz", **arrays)
        else:
            np.save(folder / f"{photo.id}.npy", arrays)
    return folder


def write_hdf5(path, photos, fields=("features", "boxes", "size"), key="stem", **attributes):
    with h5py.File(path, "w") as file:
        file.attrs.update(attributes)
        for photo, field in itertools.product(photos, fields):
            file[f"{getattr(photo, key)}_{field}"] = getattr(photo, field)
    return path


class Workshop:
    """Runs `prepare` in a folder. What is not given is that of `photos`, in clean files."""

    def __init__(self, folder):
        self.folder, self.photos = folder, make_photos()
        self._runs = itertools.count()

    def __truediv__(self, name):
        return self.folder / name

    def arguments(self, **options):
        if "captions" not in options:
            options["captions"] = write_karpathy(self / "clean.json", self.photos)
        if "features" not in options:
            options["features"] = write_bottom_up(self / "clean.tsv", self.photos)
        if "like" not in options:
            options.setdefault("min_count", 1)
            options.setdefault("stopwords", write_lines(self / "stopwords.txt", WORDS))
        self.out = options.setdefault("out", self / f"dataset{next(self._runs)}")
        arguments = []
        for name, value in options.items():
            if value is not None:
                values = [] if value is True else value if isinstance(value, list) else [value]
                arguments += ["--" + name.replace("_", "-"), *map(str, values)]
        return arguments

    def attempt(self, **options):
        """The dataset, or None after a refusal that left nothing behind."""
        stdout, stderr = io.StringIO(), io.StringIO()
        handlers, log.handlers = log.handlers, [logging.StreamHandler(stderr)]
        arguments = self.arguments(**options)
        existed = self.out.exists()
        try:
            with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
                prepare.main(arguments)
        except SystemExit as stop:
            assert stop.code == 2
            assert self.out.exists() == existed
            assert not list(self.folder.glob(".*partial*"))
            return None
        finally:
            log.handlers = handlers
            self.summary, self.messages = stdout.getvalue(), stderr.getvalue()
        return Dataset(self.out)

    def prepare(self, **options):
        dataset = self.attempt(**options)
        assert dataset is not None, self.messages
        return dataset

    def refuses(self, *phrases, **options):
        assert self.attempt(**options) is None
        for phrase in phrases:
            assert str(phrase) in self.messages
        assert len(self.messages) < 1500


def left_out(dataset):
    return json.loads((dataset.path / "report.json").read_text())["left_out"]


def assert_holds(dataset, photos, boxes=True):
    """Compare the stored values with those that the files were written from."""
    assert len(dataset) == len(photos)
    for index, photo in enumerate(sorted(photos, key=lambda photo: photo.id)):
        assert dataset.splits[index] == photo.split
        assert dataset.captions(index) == photo.captions
        np.testing.assert_array_equal(dataset[index].features, photo.features.astype(np.float16))
        if boxes:
            np.testing.assert_allclose(dataset[index].boxes, photo.shares, atol=1e-6)
        else:
            assert dataset[index].boxes is None


def assert_same_batches(dataset, expected, inputs=("features", "boxes", "relations")):
    for stage in ("xe", "rl"):
        settings = {"batch_size": 3, "stage": stage, "stop_step": 4, "loader": "numpy"}
        ours, theirs = (list(d.batches(inputs=inputs, **settings)) for d in (dataset, expected))
        np.testing.assert_equal(ours, theirs)
