"""Grids, clusters and the extractors of earlier releases, with the stand-in for the models."""

import json
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

from input_pipeline import UserError
from input_pipeline.data.assets import Assets
from input_pipeline.encoders.regions import patch_shares
from input_pipeline.photos.clusters import Clusters
from input_pipeline.photos.examples import PhotoReader
from tests.photos.studio import NO_TEXT, draw, run_extract, stored, write_photos
from tests.photos.test_extract import NAMES, prepared
from tests.photos.test_pixels import ADOBE, BLACK, FLAT, WHITE, logo

INPUTS = ["features", "boxes", "labels", "relations", "scenes"]
# As the first release wrote it.
VERSION_1 = {
    "name": "tcic-jax extract",
    "version": 1,
    **{
        role: {"model": name, "revision": "0", "sha256": name}
        for role, name in [
            ("encoder", "google/siglip-base-patch16-224"),
            ("detector", "facebook/detr-resnet-50"),
        ]
    },
    "detector_size": 224,
    "min_score": 0.3,
    "max_overlap": 0.7,
    "max_detections": 15,
}


def extractor_of(path):
    with h5py.File(path) as file:
        return json.loads(file.attrs["recipe"])


def assert_photos_are_read_as_stored(dataset, photos):
    reader = PhotoReader(dataset.schema, INPUTS, Assets.of(dataset.path), {})
    for n, seen in enumerate(reader.read(Image.open(photos / f) for f in dataset.file_names)):
        for field in INPUTS:
            np.testing.assert_allclose(
                getattr(seen.example, field), getattr(dataset[n], field), 1e-6
            )


def test_a_patchs_share_is_the_part_of_its_pixels_in_the_box():
    pixels = np.zeros((70, 70))
    pixels[7:42, 21:63] = 1
    expected = pixels.reshape(7, 10, 7, 10).mean(axis=(1, 3)).ravel()
    found = patch_shares(np.array([[0.3, 0.1, 0.9, 0.6]]), 7)[0]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_cells_are_related_to_their_neighbours_at_any_size(tmp_path, annotator):
    photos = write_photos(tmp_path / "photos", NAMES)
    run_extract(photos, tmp_path / "f.h5", "--regions", "grid", "--grid", 3)
    assert "detector" not in extractor_of(tmp_path / "f.h5")
    dataset = prepared(tmp_path, NAMES, tmp_path / "f.h5")
    predicates = dataset.schema.names["relations"]
    for example in dataset.examples("test"):
        assert [(a, predicates[p], b) for a, p, b in example.relations.tolist()] == [
            *[(0, "covers", 1), (1, "left of", 2), (2, "right of", 1), (3, "right of", 2)],
            *[(cell, "below", cell - 3) for cell in range(4, 10)],
        ]
    assert_photos_are_read_as_stored(dataset, photos)


@pytest.mark.parametrize("regions", ["grid", "detector"])
def test_clusters_stand_in_for_names_and_travel_with_the_data(tmp_path, annotator, regions):
    names = [f"{number:02}.png" for number in range(24)]
    photos, out = write_photos(tmp_path / "photos", names), tmp_path / "f.h5"
    for number, name in enumerate(names):  # so that no two have the same features
        Image.open(photos / name).point([min(255, v + number) for v in range(256)] * 3).save(
            photos / name
        )
    _, messages = run_extract(photos, out, "--encoder", NO_TEXT, "--regions", regions)
    assert "numbered clusters" in messages
    dataset = prepared(tmp_path, names, out)
    out.unlink()
    assert dataset.schema.names["scenes"][0] == "scene cluster 1"
    assert ("region cluster 1" in dataset.schema.names["labels"]) == (regions == "grid")
    scenes = np.array([example.scenes.argmax() for example in dataset.examples("test")])
    of_colours = [set(scenes[colour::3]) for colour in range(3)]
    assert sum(map(len, of_colours)) == len(set(scenes))  # no scene mixes two colours
    assert_photos_are_read_as_stored(dataset, photos)

    few = shutil.copytree(photos, tmp_path / "few", ignore=lambda *_: names[2:])
    new = tmp_path / "new"
    run_extract(few, new / "f.h5", "--like", dataset.path)
    more = prepared(new, names[:2], new / "f.h5", options=["--like", dataset.path])
    np.testing.assert_array_equal(more[1].scenes, dataset[1].scenes)
    next(dataset.path.glob("assets/clusters-*")).write_bytes(b"damaged")
    with pytest.raises(UserError, match="has lost clusters-"):
        assert_photos_are_read_as_stored(dataset, photos)


def test_shards_share_the_first_ones_clusters(tmp_path, annotator):
    photos, shards = write_photos(tmp_path / "photos", NAMES), [tmp_path / "1", tmp_path / "2"]
    second = [photos, shards[1], "--shard", "2/2"]
    assert "--like" in run_extract(*second, "--encoder", NO_TEXT, status=2)[1]
    run_extract(photos, shards[0], "--shard", "1/2", "--encoder", NO_TEXT)
    run_extract(*second, "--like", shards[0])
    assert extractor_of(shards[0]) == extractor_of(shards[1])


def test_scenes_alone_have_clusters_of_their_own(tmp_path, annotator):
    photos = write_photos(tmp_path / "photos", NAMES)
    run_extract(photos, tmp_path / "f.h5", "--encoder", NO_TEXT)
    run_extract(photos, tmp_path / "s.h5", "--encoder", NO_TEXT, "--scenes-only")
    assert set(stored(tmp_path / "s.h5")) == {f"{name[0]}_scenes" for name in NAMES}
    dataset = prepared(tmp_path, NAMES, tmp_path / "f.h5", options=["--scenes", tmp_path / "s.h5"])
    assert_photos_are_read_as_stored(dataset, photos)
    refusal = run_extract(photos, tmp_path / "g.h5", "--like", tmp_path / "s.h5", status=2)[1]
    assert "only scenes" in refusal


@pytest.mark.parametrize(("colour", "notices"), [("blue", 1), ("red", 0)])
def test_an_unsure_detector_is_reported_early(tmp_path, annotator, colour, notices):
    (photos := tmp_path / "photos").mkdir()
    for number in range(40):
        draw(colour if number % 4 else "blue", seed=number).save(photos / f"{number:02}.png")
    _, messages = run_extract(photos, tmp_path / "f.h5", "--regions", "detector")
    assert messages.count("--regions objects") == messages.count("of 24 photos") == notices


def test_features_of_the_first_release_keep_their_white(tmp_path, annotator):
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(np.full((8, 8), 4095, np.uint16)).save(photos / "deep.png")
    with h5py.File(tmp_path / "old.h5", "w") as file:
        file.attrs["recipe"] = json.dumps(VERSION_1)
    run_extract(photos, tmp_path / "like.h5", "--like", tmp_path / "old.h5")
    run_extract(photos, tmp_path / "new.h5")
    assert extractor_of(tmp_path / "like.h5") == VERSION_1
    for name, shade in {"like.h5": 16, "new.h5": 255}.items():
        assert (64 * stored(tmp_path / name)["deep_features"] == shade).all()


def test_older_extractors_keep_their_colours_but_for_a_photo_that_was_blank(tmp_path, annotator):
    (photos := tmp_path / "photos").mkdir()
    FLAT.save(photos / "adobe.png", icc_profile=ADOBE)
    logo(WHITE).save(photos / "blank.png")
    logo(WHITE, BLACK).save(photos / "half.png")
    with h5py.File(tmp_path / "old.h5", "w") as file:
        file.attrs["recipe"] = json.dumps(VERSION_1 | {"version": 3})
    run_extract(photos, tmp_path / "like.h5", "--like", tmp_path / "old.h5")
    run_extract(photos, tmp_path / "new.h5")
    assert [extractor_of(tmp_path / name)["version"] for name in ("like.h5", "new.h5")] == [3, 5]
    old, new = (
        {name: 64 * rows[0] for name, rows in stored(tmp_path / file).items()}
        for file in ("like.h5", "new.h5")
    )
    assert old["adobe_features"][0] == 180 < new["adobe_features"][0] - 15
    # Each bar is a sixth of the canvas.
    assert old["blank_features"][0] == new["blank_features"][0] == pytest.approx(255 / 6, abs=1)
    assert old["half_features"][0] == pytest.approx(255 * 5 / 6, abs=1)
    assert new["half_features"][0] == pytest.approx(128, abs=1)


def test_a_lack_of_memory_stops_the_work_and_skips_no_photo(tmp_path, annotator, monkeypatch):
    photos = write_photos(tmp_path / "photos", ["a.png", "b.png"])
    with monkeypatch.context() as patch:
        patch.setattr(Image.Image, "convert", lambda *_: bytearray(2**60))
        _, message = run_extract(photos, tmp_path / "f.h5", status=2)
    assert "out of memory in reading a.png" in message
    assert "skipped" not in message
    assert "2 photos" in "".join(run_extract(photos, tmp_path / "f.h5"))


def test_deep_photos_share_one_scale_which_new_photos_get_too(tmp_path, annotator):
    (photos := tmp_path / "photos").mkdir()
    values = {"bright": 3900, "dim": 975, "dark": 243}  # each nearly white on a scale of its own
    for name, value in values.items():
        Image.fromarray(np.full((8, 8), value, np.uint16)).save(photos / f"{name}.png")
    shards = [tmp_path / f"{k}.h5" for k in (1, 2)]
    for shard in shards:
        assert "4,095 white" in run_extract(photos, shard, "--shard", f"{shard.stem}/2")[1]
    dataset = prepared(tmp_path, [f"{name}.png" for name in values], *shards)
    for index, name in enumerate(dataset.file_names):
        assert (64 * dataset[index].features == round(values[name[:-4]] * 255 / 4095)).all()
    reader = PhotoReader(dataset.schema, INPUTS, Assets.of(dataset.path), {})
    assert (64 * next(reader.read([Image.open(photos / "dark.png")])).example.features == 15).all()


def test_no_cluster_gives_one_photos_features_away():
    photos = np.random.default_rng(0).normal(size=(60, 1, 64)).astype(np.float32)
    mean, *centres = Clusters.fit(photos, ["scenes"]).tables["scenes"]
    directions = photos[:, 0] - mean
    cosines = directions @ np.transpose(centres) / np.linalg.norm(directions, axis=1)[:, None]
    assert len(centres) > 1 and cosines.max() < 0.9
