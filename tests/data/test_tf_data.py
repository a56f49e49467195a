"""TensorFlow's operations against NumPy's. Its in-memory file system stands in for a bucket."""

import itertools
import shutil

import numpy as np
import pytest

from input_pipeline import Dataset, UserError, inspect, upload
from input_pipeline.data import loaders
from input_pipeline.data.remote import locate
from input_pipeline.imports import import_tensorflow
from tests.data.test_batches import assert_same, batches, images_in
from tests.support import PACKAGES, ROOT, read_log, tiny_config, write_dataset

_NUMBERS = itertools.count()


def uploaded(dataset, to=None):
    """In several files, of about ten images."""
    to = to or f"ram://bucket/copy-{next(_NUMBERS):03}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(upload, "_FILE_BYTES", 400)
        upload.main([str(dataset.path), str(to)])
    return Dataset(to)


@pytest.fixture(scope="module")
def in_bucket(tiny_dataset):
    return uploaded(tiny_dataset)


@pytest.fixture(params=["local", "in a bucket"])
def dataset(request, tiny_dataset, in_bucket):
    return tiny_dataset if request.param == "local" else in_bucket


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 2, "max_words": 4, "captions_per_image": 3, "seed": 3},  # several shapes
        {"batch_size": 5, "stage": "rl", "multiple": 4, "host": 1, "hosts": 2},  # filler rows
        {"batch_size": 1, "buckets": 1, "inputs": ["features"], "split": "val"},
    ],
)
def test_batches_are_the_numpy_loaders_bit_for_bit(tiny_dataset, dataset, options):
    found = dataset.as_tf_dataset(start_step=5, stop_step=30, **options).as_numpy_iterator()
    assert_same(found, batches(tiny_dataset, stop_step=30, **options)[5:])


def test_a_dataset_without_a_single_relation_loads(tmp_path):
    bare = write_dataset(tmp_path / "[é] data", relations=(0, 1), without=("scenes",))
    assert_same(batches(bare, loader="tf.data"), batches(bare))


def test_the_loader_goes_from_one_table_of_steps_to_the_next(tiny_dataset, monkeypatch):
    monkeypatch.setattr(loaders, "_STEPS_A_TABLE", 6)
    found = batches(tiny_dataset, start_step=3, loader="tf.data")
    assert_same(found, batches(tiny_dataset)[3:])
    assert all(array.flags.writeable for array in found[0])


def test_the_graph_holds_no_python_and_whole_epochs(dataset):
    found = dataset.as_tf_dataset("train", batch_size=4, epochs=2, buckets=1)
    assert len(found) == 14
    assert found.element_spec.features.shape == (4, 4, 6)
    graph = import_tensorflow().compat.v1.GraphDef.FromString(found._as_serialized_graph().numpy())
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    operations = {node.op for node in nodes}
    assert {"GatherV2", "ParallelMapDatasetV2"} <= operations
    assert not [name for name in operations if "PyFunc" in name or "Generator" in name]


def test_a_host_reads_no_other_hosts_features(tiny_dataset, tmp_path):
    options = {"batch_size": 4, "stop_step": 3, "hosts": 2}
    expected = batches(tiny_dataset, host=0, **options)
    mine = {index for batch in expected for index in images_in(tiny_dataset, batch)}
    copy = uploaded(tiny_dataset, tmp_path / "copy")
    for file in copy.path.glob("*.tfrecord"):
        content = file.read_bytes()
        for index in set(range(len(copy))) - mine:
            features = tiny_dataset[index].features.tobytes()
            content = content.replace(features, bytes(len(features)))
        file.write_bytes(content)
    assert_same(batches(copy, host=0, loader="tf.data", **options), expected)
    with pytest.raises(UserError, match="is damaged"):
        batches(copy, host=1, loader="tf.data", **options)


def test_an_upload_holds_the_same_images_once(tiny_dataset, in_bucket, capsys):
    names = [path.name for path in in_bucket.path.iterdir()]
    assert "features.bin" not in names
    assert sum(name.endswith(".tfrecord") for name in names) > 2
    assert in_bucket.fingerprint == tiny_dataset.fingerprint
    np.testing.assert_equal(vars(in_bucket[-1]), vars(tiny_dataset[-1]))
    assert_same(batches(in_bucket), batches(tiny_dataset))
    inspect.main([str(in_bucket.path), "--verify"])
    assert "Verified: all" in capsys.readouterr().out


def test_an_earlier_releases_upload_still_opens():
    formats = ROOT / "tests/formats"
    original, copy = Dataset(formats / "v1/dataset"), Dataset(formats / "uploaded_v2")
    assert_same(batches(copy), batches(original))


@pytest.mark.parametrize("keep", [0, 0.5, None])
def test_features_that_are_cut_short_or_missing_are_not_read_as_zeros(tiny_dataset, tmp_path, keep):
    copy = uploaded(tiny_dataset, tmp_path / "copy")
    file = copy.path / "features-00001.tfrecord"
    if keep is None:
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[: int(keep * file.stat().st_size)])
    with pytest.raises(UserError, match="cannot reach" if keep is None else "is damaged"):
        batches(copy, loader="tf.data")


def test_mistakes_with_buckets_are_explained(tiny_dataset, in_bucket, tmp_path):
    with pytest.raises(UserError, match="nothing is overwritten"):
        upload.upload(tiny_dataset.path, in_bucket.path)
    with pytest.raises(UserError, match="ram://bucket/absent does not exist"):
        Dataset("ram://bucket/absent")
    with pytest.raises(UserError, match="cannot reach nowhere://data"):
        Dataset("nowhere://data")
    with pytest.raises(UserError, match=r"plain copy.*input_pipeline\.upload"):
        Dataset(f"file://{tiny_dataset.path}")
    damaged = shutil.copytree(tiny_dataset.path, tmp_path / "damaged")
    (damaged / "features.bin").write_bytes(bytes((damaged / "features.bin").stat().st_size))
    with pytest.raises(UserError, match="Damaged"):
        upload.upload(damaged, locate("ram://bucket/damaged"))


def test_a_run_from_a_bucket_is_the_run_from_disk(finished_run, tiny_dataset, in_bucket, tmp_path):
    config = tiny_config("sfa", in_bucket, data__loader="tf.data")
    captioner = PACKAGES["sfa"].train(config, tmp_path)
    assert read_log(tmp_path) == read_log(finished_run("sfa"))
    assert captioner.config.data.path == str(in_bucket.path)
    assert (tmp_path / "assets/concepts.npz").read_bytes() == (
        tiny_dataset.path / "assets/concepts.npz"
    ).read_bytes()
