"""Journals, and a store's parts. Threads stand in for hosts; test_hosts.py has real processes."""

import dataclasses
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from caption_core.commands.journals import all_rows
from input_pipeline import UserError, extract
from input_pipeline.encoders.pretrained import Pretrained
from input_pipeline.hosts import ALONE, Hosts
from input_pipeline.photos.batches import Annotated
from input_pipeline.photos.encoded import EncodedPhotos
from input_pipeline.photos.extractor import Extractor
from input_pipeline.photos.options import PhotoOptions
from input_pipeline.readers.feature_file import read_extractor
from tests.photos import studio


class KeyValues(dict):
    key_value_set = dict.__setitem__

    def key_value_dir_get(self, folder):
        return [pair for pair in self.copy().items() if pair[0].startswith(folder)]


def on_hosts(count, work):
    """Returns what the lead does."""
    store = KeyValues()

    def host(index):
        try:
            return work(Hosts(index, count, store))
        except BaseException as error:
            store["tcic/failure/first"] = json.dumps(repr(error))
            raise

    with ThreadPoolExecutor(count) as threads:
        of_lead, *_ = threads.map(host, range(count))
    return of_lead


@pytest.mark.parametrize(("photos", "hosts"), [(14, 3), (2, 4)])
def test_hosts_agree_on_clusters_and_on_white(tmp_path, monkeypatch, photos, hosts):
    studio.use_mean_colours(monkeypatch)
    folder = studio.write_photos(tmp_path / "photos", [f"{n}.png" for n in range(photos - 2)])
    folder.mkdir(exist_ok=True)
    for name, value in {"0 dark.png": 243, "z bright.png": 3900}.items():
        Image.fromarray(np.full((8, 8), value, np.uint16)).save(folder / name)
    one, many = tmp_path / "one.h5", tmp_path / "many.h5"
    extract.extract_features(folder, one, encoder=studio.NO_TEXT)
    options = PhotoOptions(studio.NO_TEXT)
    on_hosts(hosts, lambda own: extract._extract(str(folder), many, False, (1, 1), options, own))
    np.testing.assert_equal(studio.stored(one), studio.stored(many))
    assert read_extractor(one)[0] == read_extractor(many)[0]
    assert {"levels", "clusters"} <= read_extractor(many)[0].keys()


def test_a_share_that_never_reaches_the_lead_is_not_left_out(tmp_path, monkeypatch):
    studio.use_mean_colours(monkeypatch)
    folder, out = studio.write_photos(tmp_path / "photos", ["a.png", "b.png"]), tmp_path / "f.h5"
    monkeypatch.setattr(EncodedPhotos, "new_part", lambda _: EncodedPhotos(tmp_path / "elsewhere"))
    with pytest.raises(UserError, match=r"has not all reached .*b\.png"):
        on_hosts(
            2,
            lambda own: extract._extract(
                folder.as_posix(), out, False, (1, 1), PhotoOptions(), own
            ),
        )
    assert not out.exists()


def test_a_part_of_another_extractor_or_a_damaged_photo_is_not_absorbed(tmp_path):
    store, extractor = EncodedPhotos(tmp_path), Extractor(Pretrained("a", None, "a"), grid=2)
    store.describe(extractor)
    for name, grid in {"alike": 2, "unlike": 3, "damaged": 2}.items():
        part = store.new_part()
        part.describe(dataclasses.replace(extractor, grid=grid))
        part.add([Annotated(name, name, {"features": np.ones((1, 2), np.float16)})])
    part.features_file.write_bytes(bytes(4))
    store.absorb_parts()
    assert (len(store), store.holds("alike"), store.extractor) == (1, True, extractor)
    assert not list(tmp_path.glob("part-*"))


@pytest.fixture
def job(tmp_path):
    """Ten photos in groups of three, and a function that gives those which had to be captioned."""
    photos = [str(shutil.copy(__file__, tmp_path / f"{n}.png")) for n in range(10)]

    def run(count=1, name="job"):
        made = []

        def rows_of(span):
            made.extend(span)
            return ({"file": photos[n]} for n in span)

        def work(hosts):
            return list(all_rows(tmp_path, name, photos, rows_of, 3, hosts))

        rows = on_hosts(count, work) if count > 1 else work(ALONE)
        assert [row["file"] for row in rows] == photos
        return sorted(made)

    return photos, run


def test_only_groups_that_changed_or_were_torn_are_captioned_again(job, tmp_path):
    _, run = job
    assert run(2) == [*range(10)]
    (tmp_path / "1.png").write_text("changed")
    (journal,) = tmp_path.glob(".journal-6-*")
    journal.write_bytes(journal.read_bytes()[:-5])
    assert run() == [0, 1, 2, 9]
    assert run(3) == []
    assert run(5, "another job") == [*range(10)]
    assert run() == [*range(10)]  # whose sidecars the other has written over
