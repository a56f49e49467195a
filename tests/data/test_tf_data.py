import shutil
import sys

import jax
import pytest

from input_pipeline import Dataset, UserError
from input_pipeline.imports import import_tensorflow
from tests.data.test_batches import assert_same, batches


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 2, "max_words": 4, "captions_per_image": 3, "seed": 3},  # several shapes
        {"batch_size": 5, "stage": "rl", "multiple": 4, "host": 1, "hosts": 2},  # filler rows
        {"batch_size": 1, "buckets": 1, "inputs": ["features"], "split": "val"},
    ],
)
def test_batches_are_the_numpy_loaders_bit_for_bit(tiny_dataset, options):
    found = batches(tiny_dataset, start_step=5, stop_step=30, loader="tf.data", **options)
    assert_same(found, batches(tiny_dataset, stop_step=30, **options)[5:])
    assert all(array.flags.writeable for array in jax.tree.leaves(found[0]))


def test_a_tf_dataset_knows_its_length_and_shapes(tiny_dataset):
    found = tiny_dataset.as_tf_dataset("train", batch_size=4, epochs=2, buckets=1)
    assert len(found) == len(list(found)) == len(list(found)) == 14
    assert found.element_spec.features.shape == (4, 4, 6)


def test_a_missing_tensorflow_is_named(tiny_dataset, monkeypatch):
    import_tensorflow.cache_clear()
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(UserError, match="pip install tensorflow"):
        tiny_dataset.as_tf_dataset(batch_size=4)


def test_damage_is_named_through_tensorflow_too(tiny_dataset, tmp_path):
    features = shutil.copytree(tiny_dataset.path, tmp_path / "copy") / "features.bin"
    features.write_bytes(b"\1\1" + features.read_bytes()[2:])
    with pytest.raises(UserError, match=r"features\.bin is damaged: the features of 00000\.jpg"):
        batches(Dataset(features.parent), loader="tf.data")
