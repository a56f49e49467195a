"""Datasets in a bucket, for which a file system in memory stands in."""

import errno
import shutil

import numpy as np
import pytest

from input_pipeline import Dataset, UserError, inspect, upload
from input_pipeline.data.remote import locate
from tests.data.test_batches import assert_same, batches, images_in
from tests.support import PACKAGES, ROOT, MockBucket, mock_bucket, read_log, tiny_config

FORMATS = ROOT / "tests/formats"


@pytest.fixture
def url():
    with mock_bucket() as bucket:
        yield f"{bucket}/data"


@pytest.fixture
def in_bucket(tiny_dataset, url):
    upload.main([str(tiny_dataset.path), url])
    return Dataset(url)


def test_an_upload_holds_the_same_images(tiny_dataset, in_bucket, capsys):
    assert in_bucket.fingerprint == tiny_dataset.fingerprint
    np.testing.assert_equal(vars(in_bucket[-1]), vars(tiny_dataset[-1]))
    assert_same(batches(in_bucket), batches(tiny_dataset))
    inspect.main([str(in_bucket.path), "--verify"])
    assert "Verified" in capsys.readouterr().out


def test_a_host_makes_one_request_for_each_of_its_images(tiny_dataset, in_bucket, monkeypatch):
    options = {"batch_size": 4, "stop_step": 3, "hosts": 2, "host": 1}
    mine = [n for batch in batches(tiny_dataset, **options) for n in images_in(tiny_dataset, batch)]
    sizes, cat_file = [], MockBucket.cat_file

    def counted(*arguments, **keywords):
        content = cat_file(*arguments, **keywords)
        sizes.append(len(content))
        return content

    monkeypatch.setattr(MockBucket, "cat_file", counted)
    batches(in_bucket, **options)
    assert sorted(sizes) == sorted(tiny_dataset[n].features.nbytes for n in mine)


@pytest.mark.parametrize("older", ["v1/dataset", "uploaded_v2"])
def test_an_older_dataset_streams(older, url):
    original = Dataset(FORMATS / "v1/dataset")
    upload.main([str(FORMATS / older), url])
    assert "Verified" in Dataset(url).verify()
    MockBucket().put(str(FORMATS / older), f"{url}-as-it-was", recursive=True)
    for copy in (Dataset(url), Dataset(f"{url}-as-it-was"), Dataset(FORMATS / older)):
        assert_same(batches(copy), batches(original))
        np.testing.assert_array_equal(copy.digests, original.digests)


@pytest.mark.parametrize("format_", [2, 3])
@pytest.mark.parametrize("harm", ["flipped", "cut", "missing"])
def test_damaged_features_are_named(tiny_dataset, url, format_, harm):
    MockBucket().put(str(FORMATS / "uploaded_v2" if format_ == 2 else tiny_dataset.path), url, True)
    file = locate(url) / ("features-00000.tfrecord" if format_ == 2 else "features.bin")
    whole = file.read_bytes()
    file.unlink()
    if harm != "missing":
        file.write_bytes(whole[:20] + bytes([whole[20] ^ 1]) + whole[21:] * (harm == "flipped"))
    with pytest.raises(UserError, match=f"{file} is damaged"):
        Dataset(url).examples("train")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError(errno.ENOSPC, "No space left")])
def test_an_upload_that_was_stopped_can_be_repeated(tiny_dataset, url, monkeypatch, failure):
    def stop_midway(examples, *_, **__):
        yield next(examples)
        raise failure

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(upload, "tqdm", stop_midway)
        upload.main([str(tiny_dataset.path), url])
    with pytest.raises(UserError, match="not a whole dataset"):
        Dataset(url)
    upload.main([str(tiny_dataset.path), url])
    assert "Verified" in Dataset(url).verify()
    with pytest.raises(UserError, match="nothing is overwritten"):
        upload.upload(tiny_dataset.path, locate(url))


def test_mistakes_with_buckets_are_explained(tiny_dataset, in_bucket, url, tmp_path, monkeypatch):
    with pytest.raises(UserError, match=f"{url}2 does not exist"):
        Dataset(f"{url}2")
    with pytest.raises(UserError, match="nowhere://data cannot be reached"):
        Dataset("nowhere://data")
    assert str(locate("gcs://bucket/data")) == "gs://bucket/data"  # which reaches for nothing
    assert locate(f"file://{tmp_path}") == tmp_path
    damaged = shutil.copytree(tiny_dataset.path, tmp_path / "damaged")
    (damaged / "features.bin").write_bytes(bytes((damaged / "features.bin").stat().st_size))
    with pytest.raises(UserError, match="is damaged"):
        upload.upload(damaged, locate(f"{url}3"))

    def refuse(*_, **__):
        raise RuntimeError("401 Anonymous caller")

    for method, action in (("cat_file", lambda: in_bucket[0]), ("exists", lambda: Dataset(url))):
        with (
            monkeypatch.context() as patch,
            pytest.raises(UserError, match=f"{url}.* cannot be.*401"),
        ):
            patch.setattr(MockBucket, method, refuse)
            action()


def test_a_run_from_a_bucket_is_the_run_from_disk(finished_run, tiny_dataset, in_bucket, tmp_path):
    captioner = PACKAGES["sfa"].train(tiny_config("sfa", in_bucket), tmp_path)
    assert read_log(tmp_path) == read_log(finished_run("sfa"))
    assert captioner.config.data.path == str(in_bucket.path)
    assert (tmp_path / "assets/concepts.npz").read_bytes() == (
        tiny_dataset.path / "assets/concepts.npz"
    ).read_bytes()
