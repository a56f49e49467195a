"""On synthetic features. A grid's cells are noisy copies of what the whole photo shows."""

import numpy as np
import pytest

from input_pipeline import Example
from input_pipeline.building.build import build_dataset
from input_pipeline.data.twins import SKETCH_SIZE, find_twins, sketch
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ImageFeatures

BOXES = np.array([[0, 0, 2, 2], [0, 0, 1, 1], [1, 0, 2, 1], [0, 1, 1, 2], [1, 1, 2, 2]], "f4") / 2


def photos(count, seed=0, width=96):
    random = np.random.default_rng(seed)
    return random.normal(size=(count, 1, width)) + random.normal(0, 0.5, (count, 5, width))


def resaved(features, noise=0.15):
    return features + np.random.default_rng(9).normal(0, noise, features.shape)


def twins_of(features, boxes=BOXES):
    return find_twins(np.stack([sketch(one, boxes) for one in features])).tolist()


def write(path, features, splits):
    captions = ("of the",)  # which make no concepts
    images = [CaptionedImage(n, f"{n}.jpg", split, captions) for n, split in enumerate(splits)]
    entries = [ImageFeatures(i, Example(features[i.id], BOXES), None) for i in images]
    stream = FeatureStream("synthetic", entries, {"features": None, "boxes": None}, {})
    return build_dataset(path, images, stream)


@pytest.mark.parametrize(("boxes", "width"), [(BOXES, 96), (None, 96), (BOXES, 12)])
def test_copies_are_twins_and_no_others_are(boxes, width):
    own = photos(300, width=width)
    features = [*own, *own[:5], *resaved(own[5:50]), *(own[50] + 1e-4 * own[:20])]
    assert twins_of(features, boxes) == [*range(300), *range(50), *[50] * 20]


def test_pictures_that_are_all_alike_are_not_twins():
    catalogue = photos(1) + 0.1 * photos(400, seed=1)
    assert twins_of([*catalogue, catalogue[7]]) == [*range(400), 7]


def test_twins_are_found_among_many_without_comparing_all():
    points = np.random.default_rng(0).normal(size=(10_000, SKETCH_SIZE))
    points[-500:] = resaved(points[:500], 0.2)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    assert find_twins(points.astype(np.float16)).tolist() == [*range(9500), *range(500)]


def test_twins_share_a_drawn_split(tmp_path):
    own = photos(100)
    splits = write(tmp_path / "data", [*own, *resaved(own)], [""] * 200).splits.tolist()
    assert splits[:100] == splits[100:] and set(splits) == {"train", "val", "test"}


def test_twins_follow_a_given_split_and_are_named_across_two(tmp_path):
    own, given = photos(30), ["train"] * 20 + ["val"] * 5 + ["test"] * 5
    features = [*own, *resaved(own[[0, 20, 25, 1]])]
    dataset = write(tmp_path / "data", features, [*given, "", "", "", "test"])
    assert dataset.splits[30:].tolist() == ["train", "val", "test", "test"]
    assert dataset.twins_across("test") == [(33, 1)] and dataset.twins_across("val") == []


def test_a_dataset_finds_anothers_images(tmp_path):
    own = photos(40)
    first = write(tmp_path / "first", own[:30], [""] * 30)
    second = write(tmp_path / "second", [*own[20:25], *resaved(own[25:])], [""] * 20)
    assert second.find(first.sketches).tolist() == [*range(20, 30), *[-1] * 10]
    assert np.isin(second.digests, first.digests).tolist() == [True] * 5 + [False] * 15
