"""Knowing a model by its files, in a folder or in a cache laid out as the Hub's is."""

import dataclasses
import hashlib
import os
import shutil
import types

import huggingface_hub.constants
import pytest

from input_pipeline import UserError, hub
from input_pipeline.encoders.pretrained import Pretrained, bytes_to_download, digest
from input_pipeline.photos.extractor import Extractor
from input_pipeline.photos.options import PhotoOptions

COMMIT = "c" * 40


@pytest.fixture
def snapshot(tiny, tmp_path, monkeypatch):
    """Of "some/model". Each blob links on to a shared store, where its name is another hash."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    home = tmp_path / "models--some--model"
    for folder in (tmp_path / "blobs", home / "blobs", snapshot := home / "snapshots" / COMMIT):
        folder.mkdir(parents=True)
    for path in tiny.iterdir():
        name = hashlib.sha256(path.read_bytes()).hexdigest()
        (shared := tmp_path / "blobs" / name[::-1]).write_bytes(path.read_bytes())
        (home / "blobs" / name).symlink_to(shared)
        (snapshot / path.name).symlink_to(f"../../blobs/{name}")
    return snapshot


def test_a_cached_model_has_its_copys_digest_without_being_read(tiny, snapshot, monkeypatch):
    names = ("config.json", "preprocessor_config.json", "model.safetensors")
    parts = b"".join(hashlib.sha256((tiny / name).read_bytes()).digest() for name in names)
    assert digest(tiny).partition("+")[0] == hashlib.sha256(parts).hexdigest()
    monkeypatch.delattr(hashlib, "file_digest")
    assert digest(snapshot) == digest(tiny)


def test_a_cached_file_that_was_written_to_is_noticed(tiny, snapshot):
    (weights := snapshot / "model.safetensors").write_bytes(b"tuned in place")
    os.utime(weights, (later := weights.lstat().st_mtime + 1, later))
    with pytest.raises(UserError, match="its files differ"):
        Pretrained.find(str(tiny)).folder("encoder", str(snapshot))


@pytest.mark.parametrize(
    "name", ["processor_config.json", "tokenizer.json", "tokenizer.model", "spiece.model"]
)
def test_another_tokenizer_or_processor_is_noticed_and_older_digests_serve(tiny, tmp_path, name):
    (tiny / name).write_text("{}")
    copy = shutil.copytree(tiny, tmp_path / "copy")
    (copy / name).write_text('{"image_processor": {"image_mean": [0, 0, 0]}}')
    with pytest.raises(UserError, match="its files differ"):
        Pretrained.find(str(tiny)).folder("encoder", str(copy))

    older = Pretrained(str(tiny), None, digest(tiny)[:64])
    assert older.folder("encoder") == tiny
    assert not PhotoOptions(encoder=str(tiny / ".." / tiny.name)).disagreements(Extractor(older))
    with pytest.raises(UserError, match="its files differ"):
        dataclasses.replace(older, sha256="0" * 64).folder("encoder")


def test_a_model_known_only_by_its_folders_name_asks_for_a_copy(tiny):
    exported = dataclasses.replace(Pretrained.find(str(tiny)), model="tiny")
    with pytest.raises(UserError, match=r"folder tiny, which is not here.*--encoder"):
        exported.folder("encoder")
    assert exported.folder("encoder", str(tiny)) == tiny
    assert exported.bytes_on_disk() is None


def test_sizes_on_disk_and_still_to_download(tiny, snapshot, monkeypatch):
    size = sum(path.stat().st_size for path in tiny.iterdir())
    assert Pretrained.find(str(tiny)).bytes_on_disk() == size
    assert Pretrained("some/model", COMMIT, "").bytes_on_disk() == size
    assert Pretrained("other/model", COMMIT, "").bytes_on_disk() is None

    def answer(model, dry_run, **_):
        if model != "half/fetched" or not dry_run:
            raise ConnectionError
        return [types.SimpleNamespace(file_size=n, will_download=n > 5) for n in (5, 70, 900)]

    monkeypatch.setattr(huggingface_hub, "snapshot_download", answer)
    monkeypatch.setattr(hub, "cached", lambda model, *_: model == "some/model")
    models = (str(tiny), None), ("half/fetched", None), ("some/model", COMMIT), ("a/b", None)
    assert [bytes_to_download(*model) for model in models] == [0, 970, 0, None]
