"""Synthetic photos, and a stand-in for the pretrained models."""

import contextlib
import io
import json
import logging

import h5py
import numpy as np
from PIL import Image

from caption_core.fitting import planning
from caption_core.training import first_weights
from input_pipeline import extract
from input_pipeline.encoders.pretrained import Pretrained
from input_pipeline.encoders.regions import grid_boxes
from input_pipeline.errors import log
from input_pipeline.photos import annotator, objects, options
from input_pipeline.readers.records import FIXED_LABELS

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 40), "blue": (30, 40, 220)}
LABELS = (*FIXED_LABELS, "person", "bicycle", "zebra")
NO_TEXT = "an encoder with no text tower"


def draw(colour="red", size=(64, 48), seed=0):
    """One colour, with a darker top left quarter, which shows which way up it is."""
    pixels = np.random.default_rng(seed).normal(COLOURS[colour], 2, (size[1], size[0], 3))
    pixels[: size[1] // 2, : size[0] // 2] *= 0.4
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_photos(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        draw([*COLOURS][number % 3], (64 + 2 * number, 48), number).save(folder / name)
    return folder


class MeanColours:
    """A region's feature is its mean colour. A blue photo has no detections."""

    device, batch_size = "cpu", 2

    def __init__(self):
        self.seen = 0

    def load(self, extractor, fields, copies):
        self.extractor, self._fields, self.top_scores = extractor, fields, []
        self.names = {"labels": LABELS} if "features" in fields else {}
        self.names |= {"scenes": tuple(COLOURS)} if "scenes" in fields else {}
        if extractor.objects and "features" in fields:
            self.names["labels"] = objects.LABELS
        by_text = [
            field for field in self.names if field == "scenes" or extractor.regions == "grid"
        ]
        self.unnamed = by_text if extractor.encoder.model == NO_TEXT else []
        self.names = {f: names for f, names in self.names.items() if f not in self.unnamed}
        return self

    def scale(self, content, notify):
        return self.extractor.decode(content, notify, 224)

    def __call__(self, photos):
        self.seen += len(photos)
        return (self._arrays(photo) for photo in photos)

    def _arrays(self, photo):
        colour = np.asarray(photo).mean(axis=(0, 1)) + 1
        labels, boxes = [0, 1], [(0, 0, 1, 1), (0, 0, 0.5, 0.5)]
        if side := self.extractor.grid:
            labels, boxes = [0, *[2] * side**2], [boxes[0], *grid_boxes(side)]
            if self.extractor.objects:  # the dark quarter, and the right half
                boxes += [(0, 0, 0.5, 0.5), (0.5, 0, 1, 1)]
                labels = objects.kinds(side**2, 2)
        elif self.extractor.detector:
            self.top_scores.append(float(colour.argmax() != 2))
            if colour.argmax() != 2:
                labels += [2, 3 + colour.argmax()]
                boxes += [(0.3, 0.1, 0.6, 0.6), (0.2, 0.5, 0.7, 0.9)]
        pixels = np.float32(boxes) * np.float32(photo.size * 2)
        means = [photo.resize((1, 1), Image.Resampling.BOX, tuple(b.tolist())) for b in pixels]
        arrays = {
            "features": np.float16([np.asarray(mean)[0, 0] / 64 for mean in means]),
            "boxes": np.float32(boxes),
            "labels": np.int32(labels),
            "size": np.int32(photo.size),
            "scenes": np.float32(colour / colour.sum()),
        }
        return {field: arrays[field] for field in ["features", "boxes", "size", *self.names]}


def use_mean_colours(patch):
    stand_in = MeanColours()
    patch.setattr(annotator, "PhotoAnnotator", stand_in.load)
    patch.setattr(Pretrained, "find", lambda name: Pretrained(name, "0", name))
    patch.setattr(first_weights, "_embed_words", lambda *_: None)  # it has no text tower
    patch.setattr(options, "require_extra", lambda: None)
    patch.setattr(options, "tokens_a_side", lambda encoder: 0)
    patch.setattr(planning, "bytes_to_download", lambda *_: 0)
    return stand_in


def command(main, *arguments, status=0):
    """Runs a command in this process. Returns its standard output and standard error."""
    output, errors, code = io.StringIO(), io.StringIO(), 0
    handlers, log.handlers = log.handlers, [logging.StreamHandler(errors)]
    log.setLevel(logging.INFO)
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
            main([str(argument) for argument in arguments])
    except SystemExit as stop:
        code = stop.code
    finally:
        log.handlers = handlers
    assert code == status, errors.getvalue()
    return output.getvalue(), errors.getvalue()


def run_extract(photos, out, *options, status=0):
    return command(extract.main, "--photos", photos, "--out", out, *options, status=status)


def stored(path):
    with h5py.File(path) as file:
        return {key: file[key][()] for key in file if key != "assets"}


def keys_of(path):
    return {key.rpartition("_")[0] for key in stored(path)}


def write_vrd(folder, images=60):
    """People ride a bike that is below them, and are next to one that is beside them."""
    random = np.random.default_rng(0)

    def relation():
        rides = random.random() < 0.6
        top, left = random.integers(0, 50, 2).tolist()
        down, right = (80, -20) if rides else (0, 150)
        person = [top, top + 100, left + 20, left + 80]  # ymin, ymax, xmin, xmax
        bike = [top + down, top + down + 80, left + 20 + right, left + 120 + right]
        ends = {"subject": {"category": 0, "bbox": person}, "object": {"category": 1, "bbox": bike}}
        return {"predicate": int(not rides), **ends}

    documents = {"objects": ["person", "bike"], "predicates": ["ride", "next to"]}
    for split in ("train", "test"):
        documents[f"annotations_{split}"] = {f"{split}{n}.jpg": [relation()] for n in range(images)}
    folder.mkdir(exist_ok=True)
    for name, document in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
    return folder
