"""An input of one's own goes from `attach` to a model."""

import dataclasses
import shutil

import numpy as np
import pytest
from flax import nnx

import caption_core
from caption_core.config import settings
from input_pipeline import Dataset, Example, UserError
from input_pipeline.data.order import BatchPlan
from input_pipeline.upload import upload
from tests.data.test_batches import assert_same, batches, images_in
from tests.models.test_check_family import FAMILY, WIDTH, Bigram
from tests.support import ANIMALS, ROOT, tiny_settings


@pytest.fixture
def plain(tiny_dataset, tmp_path):
    return Dataset(shutil.copytree(tiny_dataset.path, tmp_path / "data"))


@pytest.fixture
def attached(plain):
    examples = list(plain.read(range(len(plain))))
    plain.attach("animal", [each.labels[0] for each in examples])
    plain.attach("corner", [each.boxes[:, :2] for each in examples], per_region=True)
    return plain


class Told(Bigram):
    """Blind to the features, so only its extra can tell it the animal."""

    def __init__(self, config, schema, rngs):
        self.animals = nnx.Embed(len(ANIMALS), WIDTH, rngs=rngs)
        self.words = nnx.Embed(schema.vocabulary.size, WIDTH, rngs=rngs)
        self.output = nnx.Linear(WIDTH, schema.vocabulary.size, rngs=rngs)

    def encode(self, batch, dropout=None):
        return self.animals(batch.extras["animal"])


TOLD = dataclasses.replace(
    FAMILY, build_model=Told, inputs=lambda config, schema: {"features": "", "animal": ""}
)


def config_for(dataset):
    changes = {"xe__steps": 120, "xe__learning_rate": 0.1, "rl__steps": 2, "xe__accumulation": 2}
    quiet = dict.fromkeys(["log_every", "eval_every", "checkpoint_every"], 120)
    return settings.assign(TOLD.defaults(), tiny_settings("sfa", dataset, **changes, **quiet))


def test_a_model_learns_from_an_attached_input(attached, tiny_dataset, tmp_path):
    caption_core.check_family(TOLD, extras=attached.schema.extras)
    caption_core.train(config_for(attached), tmp_path / "run", family=TOLD)
    captioner = caption_core.load(tmp_path / "run", family=TOLD)
    examples = attached.examples("test")
    for example, caption in zip(examples, captioner.caption(examples), strict=True):
        assert ANIMALS[example.labels[0]] in caption
    features = examples[0].features
    found = captioner.caption([Example(features, extras={"animal": n}) for n in range(4)])
    assert all(animal in caption for animal, caption in zip(ANIMALS, found, strict=True))

    for extras, problem in [({}, "has no animal"), ({"animal": [1, 2]}, r"shape \(\)")]:
        with pytest.raises(UserError, match=problem):
            captioner.caption([Example(features, extras=extras)])
    with pytest.raises(UserError, match=r"has no animal.*Dataset\.attach"):
        caption_core.train(config_for(tiny_dataset), tmp_path / "other", family=TOLD)
    other = Dataset(shutil.copytree(tiny_dataset.path, tmp_path / "other data"))
    other.attach("animal", [0] * len(other))
    with pytest.raises(UserError, match="other values as animal"):
        caption_core.train(config_for(other), tmp_path / "run", family=TOLD)


def test_batches_carry_the_extras_that_are_asked_for(attached, tiny_dataset):
    options = {"batch_size": 5, "multiple": 4, "host": 1, "hosts": 2}
    for batch in (found := batches(attached, **options)):
        assert np.array_equal(batch.extras["corner"], batch.boxes[..., :2])
        assert np.array_equal(batch.extras["animal"], batch.labels[:, 0])
    assert images_in(attached, found[0])
    assert_same(batches(attached, loader="tf.data", **options), found)
    assert_same(batches(attached, inputs=["features"]), batches(tiny_dataset, inputs=["features"]))
    assert attached.fingerprint == tiny_dataset.fingerprint


def test_an_extra_of_the_regions_is_thinned_with_them(attached):
    plan = BatchPlan(attached, "train", 26, "xe", 0, 1, 5, ("features", "boxes", "corner"), 1, 2)
    batch = plan.batch(0)
    assert batch.extras["corner"].shape == (26, 2, 2)
    assert np.array_equal(batch.extras["corner"], batch.boxes[..., :2])


def test_extras_are_uploaded_and_checked_for_damage(attached, tmp_path):
    upload(attached.path, tmp_path / "copy")
    assert_same(batches(Dataset(tmp_path / "copy")), batches(attached))
    (tmp_path / "copy" / "image_extra.animal.bin").write_bytes(bytes(4 * len(attached)))
    with pytest.raises(UserError, match=r"animal\.bin is damaged"):
        Dataset(tmp_path / "copy")


@pytest.mark.parametrize(
    ("name", "values", "problem"),
    [
        ("boxes", [0] * 40, "cannot be named"),
        ("../up", [0] * 40, "cannot be named"),
        ("mine", [0] * 39, "each of the 40 images"),
        ("mine", [[0]] * 39 + [[0, 1]], r"image 39 .* shape \(1,\)"),
        ("mine", ["spring"] * 40, "Give numbers"),
        ("mine", [0] * 39 + [np.nan], "image 39 has values that are not finite"),
        ("mine", [2**40] * 40, "int32"),
        ("animal", [0] * 40, "other values as animal"),
    ],
)
def test_bad_values_are_refused_and_change_nothing(attached, name, values, problem):
    with pytest.raises(UserError, match=problem):
        attached.attach(name, values)
    assert Dataset(attached.path).schema == attached.schema


def test_an_older_format_is_told_how_to_take_extras(tmp_path):
    manifest = next((ROOT / "tests/formats/v1").rglob("manifest.json"))
    old = Dataset(shutil.copytree(manifest.parent, tmp_path / "old"))
    with pytest.raises(UserError, match="upload"):
        old.attach("mine", range(len(old)))
    upload(old.path, tmp_path / "new")
    Dataset(tmp_path / "new").attach("mine", range(len(old)))
    assert Dataset(tmp_path / "new")[3].extras == {"mine": 3}
