"""Small synthetic batches, datasets, models and configs."""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import uuid
import zlib
from pathlib import Path

import fsspec
import jax
import numpy as np
import optax
from flax import nnx
from fsspec.implementations.memory import MemoryFileSystem

import sfa_jax
import tcic_jax
from caption_core.config import settings
from caption_core.modeling.model import weights_of, with_weights
from input_pipeline import Batch, Example
from input_pipeline.building.build import build_dataset
from input_pipeline.building.options import CaptionOptions
from input_pipeline.data import store
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ImageFeatures
from input_pipeline.text.vocabulary import END, UNKNOWN
from sfa_jax import config as sfa_config
from sfa_jax.extended import ExtendedSFA
from sfa_jax.objective import SFAObjective
from tcic_jax import config as tcic_config
from tcic_jax.extended import ExtendedTCIC
from tcic_jax.objective import TCICObjective

ROOT = Path(__file__).parents[1]
PACKAGES = {"tcic": tcic_jax, "sfa": sfa_jax}
VOCABULARY, FEATURES, MAX_WORDS = 13, 6, 5

TCIC = tcic_config.ExtendedConfig(
    VOCABULARY, FEATURES, predicate_count=3, width=8, feed_forward=12, heads=2, encoder_layers=2,
    themes=3, dropout=0.0,
)  # fmt: skip
SFA = sfa_config.ExtendedConfig(
    VOCABULARY, FEATURES, concept_count=7, scene_count=4, hidden_size=8, embedding_size=5,
    attention_size=6, concepts=3, dropout=0.0,
)  # fmt: skip
CONFIGS = {"tcic": TCIC, "sfa": SFA}
PLAIN = {"tcic": tcic_jax.TCIC, "sfa": sfa_jax.SFA}
EXTENDED = {"tcic": ExtendedTCIC, "sfa": ExtendedSFA}
OBJECTIVES = {"tcic": TCICObjective(0.2, 0.5, 10.0), "sfa": SFAObjective(0.1, 0.3)}

# Changes no weight, and keeps the step's raw gradient as its state.
KEEP_GRADIENT = optax.GradientTransformation(
    lambda weights: jax.tree.map(jax.numpy.zeros_like, weights),
    lambda gradients, *_: (jax.tree.map(lambda g: 0 * g, gradients), gradients),
)


def tiny_model(family, seed=0, plain=False, **changes):
    """Every weight is random, so that no bias or scale hides behind a 0 or a 1."""
    config = dataclasses.replace(CONFIGS[family], **changes)
    build = (PLAIN if plain else EXTENDED)[family]
    outline = nnx.eval_shape(lambda: build(config, rngs=nnx.Rngs(0)))
    random = np.random.default_rng(seed)
    weights = {
        name: random.normal(name.endswith("scale"), 0.4, shape.shape).astype(np.float32)
        for name, shape in weights_of(outline).items()
    }
    return with_weights(outline, jax.device_put(weights))


def random_batch(images=3, seed=0, vocabulary=VOCABULARY):
    """Ragged in every way: the first image has no relations, and the second lacks a caption."""
    random = np.random.default_rng(seed)
    regions = random.integers(2, 5, images)
    region_mask = np.arange(4) < regions[:, None]
    relation_mask = np.arange(3) < (np.arange(images) * 3 % 4)[:, None]
    ends = random.integers(0, regions[:, None], (2, 3, images, 1))[..., 0].transpose(0, 2, 1)
    relations = np.stack([ends[0], random.integers(0, 3, (images, 3)), ends[1]], axis=-1)
    corners = random.uniform(0, 0.5, (images, 4, 2))
    boxes = np.concatenate([corners, corners + random.uniform(0.1, 0.5, corners.shape)], axis=-1)

    lengths = random.integers(1, MAX_WORDS + 1, (images, 2, 1))
    positions = np.arange(MAX_WORDS + 1)
    words = random.integers(UNKNOWN, vocabulary, (images, 2, MAX_WORDS + 1)) * (positions < lengths)
    captions = np.where(positions == lengths, END, words)
    captions[1:2, 1] = words[1:2, 1] = 0
    return Batch(
        features=(random.normal(size=(images, 4, FEATURES)) * region_mask[..., None]).astype("f2"),
        boxes=(boxes * region_mask[..., None]).astype(np.float32),
        labels=(random.integers(0, 5, (images, 4)) * region_mask).astype(np.int32),
        region_mask=region_mask,
        relations=(relations * relation_mask[..., None]).astype(np.int32),
        relation_mask=relation_mask,
        scenes=random.dirichlet(np.ones(4), images).astype(np.float32),
        concepts=np.argsort(random.random((images, 7)))[:, :5].astype(np.int32),
        concept_scores=-np.sort(-random.random((images, 5))).astype(np.float32),
        captions=captions.astype(np.int32),
        references=np.where(words == UNKNOWN, vocabulary + 1, words).astype(np.int32),
        image_mask=np.ones(images, bool),
        rows=np.arange(images, dtype=np.int32),
    )


def rows_of(batch, rows):
    return jax.tree.map(lambda array: array[rows], batch)


def relative_error(found, expected):
    """Of two pytrees, relative to the norm of the whole."""
    found, expected = (
        np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)]).astype(float)
        for tree in (found, expected)
    )
    assert np.linalg.norm(expected) > 0
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


ANIMALS = ("dog", "cat", "cow", "fox")


def write_dataset(
    path,
    train=26,
    seed=0,
    animals=ANIMALS,
    regions=(2, 5),
    relations=(0, 4),
    without=(),
    recipe="a",
):
    """Each caption names the animal that the features show. Test images have no captions."""
    random = np.random.default_rng(seed)
    entries = []
    for number, split in enumerate(["train"] * train + ["val"] * 11 + ["test"] * 3):
        kind, count = number % len(animals), random.integers(*regions)
        tails = ["", " sits", " runs very far from its old home", f" meets rare{number}"]
        captions = [f"A {animals[kind]}{tail}." for tail in tails[: 2 + number % 3]]
        links = random.integers(0, [count, 2, count], (random.integers(*relations), 3))
        fields = {
            "features": 2 * np.eye(FEATURES)[kind] + random.normal(0, 0.3, (count, FEATURES)),
            "boxes": np.sort(random.random((count, 2, 2)), axis=1).reshape(count, 4),
            "labels": np.full(count, kind),
            "relations": links,
            "scenes": random.dirichlet(np.ones(3)),
        }
        fields = {name: value for name, value in fields.items() if name not in without}
        image = CaptionedImage(
            100 + number, f"{number:05}.jpg", split, tuple(captions) * (split != "test")
        )
        entries.append(ImageFeatures(image, Example(**fields), None))
    names = {"labels": animals, "relations": ("on", "by"), "scenes": ("farm", "home", "wood")}
    stream = FeatureStream(
        "synthetic",
        entries,
        dict.fromkeys(fields, recipe),
        {name: value for name, value in names.items() if name in fields},
    )
    return build_dataset(
        Path(path), [e.image for e in entries], stream, CaptionOptions(min_count=2), synthetic=True
    )


def edit_dataset(folder, name, change):
    """Let `change` alter the value of one of a dataset's JSON files, and mend the checksums."""
    value = json.loads((folder / name).read_bytes())
    change(value)
    (folder / name).write_text(json.dumps(value))
    manifest = json.loads((folder / store.MANIFEST).read_bytes())
    manifest["checksums"][name] = zlib.crc32((folder / name).read_bytes())
    (folder / store.MANIFEST).write_text(json.dumps(store.sealed(manifest)))


class MockBucket(MemoryFileSystem):
    """Takes over az://, whose real client is not installed, so nothing can leave the machine."""

    protocol = "az"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("az://"))


@contextlib.contextmanager
def mock_bucket():
    """The URL of an empty bucket in memory."""
    fsspec.register_implementation("az", MockBucket, clobber=True)
    url = f"az://bucket-{uuid.uuid4().hex}"
    MockBucket().mkdir(url)
    yield url
    MockBucket().rm(url, recursive=True)


_TINY_SETTINGS = {
    "data": {"loader": "numpy", "max_words": MAX_WORDS, "captions_per_image": 3},
    "xe": {"steps": 12, "batch_size": 6, "learning_rate": 0.02},
    "rl": {"steps": 4, "batch_size": 6, "learning_rate": 0.002},
    "decode": {"batch_size": 8},
    "log_every": 3,
    "eval_every": 8,
    "checkpoint_every": 2,
}
_TINY_MODELS = {
    "tcic": {"width": 16, "feed_forward": 16, "heads": 2, "encoder_layers": 1, "themes": 2},
    "sfa": {"hidden_size": 16, "embedding_size": 8, "attention_size": 8, "concepts": 3},
}


def tiny_settings(family, dataset, **changes):
    """By dotted key; `changes` spell the dots as double underscores."""
    values = settings.flatten({**_TINY_SETTINGS, "model": {**_TINY_MODELS[family], "dropout": 0.1}})
    values["data.path"] = str(dataset.path)
    return values | {key.replace("__", "."): value for key, value in changes.items()}


def tiny_config(family, dataset, **changes):
    values = {"decode.no_repeat_ngram_size": 0} | tiny_settings(family, dataset, **changes)
    return settings.assign(PACKAGES[family].get_config(), values)


def train_arguments(family, dataset, workdir, **changes):
    flags = [f"--config.{k}={v}" for k, v in tiny_settings(family, dataset, **changes).items()]
    return ["--config", f"{family}_coco", *flags, "--workdir", str(workdir)]


def start_python(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    """Returns standard output and standard error."""
    try:
        output, errors = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output, errors


def read_log(workdir):
    """metrics.jsonl, less what depends on the clock."""
    timings = ("time", "images_per_second", "data_wait_share")
    lines = (Path(workdir) / "metrics.jsonl").read_text().splitlines()
    return [{k: v for k, v in json.loads(line).items() if k not in timings} for line in lines]
