import shutil
import sys
import uuid

import pytest

from input_pipeline import Dataset, UserError
from input_pipeline.data.features import Features
from input_pipeline.data.remote import locate
from input_pipeline.imports import import_tensorflow
from input_pipeline.upload import upload
from tests.data.test_batches import assert_same, batches
from tests.support import PACKAGES, ROOT, mock_bucket


@pytest.fixture
def url():
    with mock_bucket() as bucket:
        yield locate(f"{bucket}/data")


@pytest.fixture(params=["disk", "bucket"])
def stored(request, tiny_dataset, url):
    """TensorFlow cannot see the mock bucket, so its own file system in memory gets a copy."""
    if request.param == "disk":
        return Dataset(tiny_dataset.path)
    upload(tiny_dataset.path, url)
    dataset, copy = Dataset(url), f"ram://{uuid.uuid4().hex}/features.bin"
    import_tensorflow().io.write_file(copy, (url / "features.bin").read_bytes())
    dataset.features.records.files[:] = [copy] * len(dataset)
    return dataset


def forbid_reading_in_python(dataset, monkeypatch):
    """Once the images are known to be sound, which on a disk takes one reading."""
    dataset.verify()
    monkeypatch.setattr(Features, "_decoded", lambda *_: pytest.fail("NumPy read features"))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 2, "max_words": 4, "captions_per_image": 3, "seed": 3},  # several shapes
        {"batch_size": 5, "stage": "rl", "multiple": 4, "host": 1, "hosts": 2},  # filler rows
        {"batch_size": 1, "buckets": 1, "inputs": ["features"], "split": "val"},
        {"batch_size": 3, "regions_per_image": 3, "multiple": 2},
    ],
)
def test_batches_are_the_numpy_loaders_bit_for_bit(stored, tiny_dataset, options, monkeypatch):
    expected = batches(tiny_dataset, stop_step=30, **options)[5:]
    forbid_reading_in_python(stored, monkeypatch)
    found = batches(stored, start_step=5, stop_step=30, loader="tf.data", **options)
    assert_same(found, expected)


def test_a_tf_dataset_knows_its_length_and_shapes(stored):
    found = stored.as_tf_dataset("train", batch_size=4, epochs=2, buckets=1)
    assert len(found) == len(list(found)) == len(list(found)) == 14
    assert found.element_spec.features.shape == (4, 4, 6)


def test_a_missing_tensorflow_is_named(tiny_dataset, monkeypatch):
    import_tensorflow.cache_clear()
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(UserError, match="pip install tensorflow"):
        tiny_dataset.as_tf_dataset(batch_size=4)
    assert_same(batches(tiny_dataset, loader="auto"), batches(tiny_dataset))


def test_damage_is_named_through_tensorflow_too(tiny_dataset, tmp_path):
    features = shutil.copytree(tiny_dataset.path, tmp_path / "copy") / "features.bin"
    features.write_bytes(b"\1\1" + features.read_bytes()[2:])
    with pytest.raises(UserError, match=r"features\.bin is damaged: the features of 00000\.jpg"):
        batches(Dataset(features.parent), loader="tf.data")


@pytest.mark.parametrize("harm", ["flipped", "cut"])
def test_damage_to_a_record_is_found_by_tensorflow(tiny_dataset, tmp_path, harm):
    upload(tiny_dataset.path, tmp_path / "copy")
    dataset, file = Dataset(tmp_path / "copy"), tmp_path / "copy/features.bin"
    whole, start = file.read_bytes(), dataset.features.records.offsets[3]
    flipped = whole[: start + 20] + bytes([whole[start + 20] ^ 1]) + whole[start + 21 :]
    file.unlink()  # and not cut in place, as it is mapped
    file.write_bytes(flipped if harm == "flipped" else whole[:start])
    with pytest.raises(import_tensorflow().errors.OpError, match=r"corrupted|cut short"):
        list(dataset.as_tf_dataset(batch_size=4))
    with pytest.raises(UserError, match=r"features\.bin is damaged"):
        batches(Dataset(tmp_path / "copy"), loader="tf.data")


@pytest.mark.parametrize("older", ["v1/dataset", "uploaded_v2", "v3/vlm/data"])
def test_tensorflow_reads_older_datasets(older, monkeypatch):
    dataset = Dataset(ROOT / "tests/formats" / older)
    expected = batches(dataset)
    forbid_reading_in_python(dataset, monkeypatch)
    assert_same(batches(dataset, loader="tf.data"), expected)


def test_a_bucket_that_tensorflow_lacks_is_read_by_numpy(tiny_dataset, url, messages):
    upload(tiny_dataset.path, url)
    assert_same(batches(Dataset(url), loader="auto"), batches(tiny_dataset))
    assert not messages.messages
    assert_same(batches(Dataset(url), loader="tf.data"), batches(tiny_dataset))
    assert "so NumPy reads them" in messages.text


@pytest.mark.parametrize("recipe", ["tcic_coco", "tcic_flickr8k", "sfa_coco", "sfa_flickr8k"])
def test_the_papers_recipes_use_it(recipe, tiny_dataset, monkeypatch):
    loader = PACKAGES[recipe.split("_")[0]].get_config(recipe).data.loader
    expected = batches(tiny_dataset)
    forbid_reading_in_python(tiny_dataset, monkeypatch)
    assert_same(batches(tiny_dataset, loader=loader), expected)
