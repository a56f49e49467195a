"""On synthetic features. A grid's cells are noisy copies of what the whole photo shows."""

import numpy as np
import pytest
from PIL import Image

from input_pipeline import Example, extract_features, prepare_dataset
from input_pipeline.building.build import build_dataset
from input_pipeline.building.near_copies import Looks
from input_pipeline.data.twins import SKETCH_SIZE, find_twins, sketch
from input_pipeline.photos.extractor import NAME
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ImageFeatures

BOXES = np.array([[0, 0, 2, 2], [0, 0, 1, 1], [1, 0, 2, 1], [0, 1, 1, 2], [1, 1, 2, 2]], "f4") / 2


def photos(count, seed=0, width=96):
    random = np.random.default_rng(seed)
    return random.normal(size=(count, 1, width)) + random.normal(0, 0.5, (count, 5, width))


def resaved(features, noise=0.15):
    return features + np.random.default_rng(9).normal(0, noise, features.shape)


def twins_of(features, boxes=BOXES):
    return find_twins(np.stack([sketch(one, boxes) for one in features])).tolist()


def write(path, features, splits, captions=None):
    captions = captions or [("of the",)] * len(splits)  # which make no concepts
    images = [CaptionedImage(n, f"{n}.jpg", split, captions[n]) for n, split in enumerate(splits)]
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


def test_shots_with_the_same_distinctive_captions_are_twins_and_a_class_is_not(tmp_path):
    shots = [
        (f"Item {n // 4} from the side", f"This is item {n // 4}", f"Shot {n}") for n in range(120)
    ]
    shots[1] = tuple(text.upper() for text in shots[1][::-1])
    classes = [("A banded pattern",)] * 10 + [("A photo of some woven cloth",)] * 40
    one_in_common = [("A dog runs on the grass", f"Its name is Rex {n} and more") for n in range(5)]
    captions = [*shots, *classes, *one_in_common]
    dataset = write(tmp_path / "data", photos(175), [""] * 175, captions)
    assert dataset.twins.tolist() == [n // 4 * 4 for n in range(120)] + [*range(120, 175)]
    splits = dataset.splits[:120].reshape(30, 4)
    assert (splits == splits[:, :1]).all() and len(set(splits[:, 0])) == 3


def test_captions_that_would_swamp_a_split_do_not_keep_it_together_and_copies_do(tmp_path):
    own, captions = photos(30), [("A cat on a mat",), ("A dog on a log",)] * 30
    splits = write(tmp_path / "data", [*own, *own], [""] * 60, captions).splits.tolist()
    assert splits[:30] == splits[30:]
    assert set(splits[::2]) & set(splits[1::2]) >= {"train", "val"}


def test_half_of_a_tiny_collection_is_not_held_out_for_sharing_a_caption(tmp_path):
    captions = [("A cat on a mat",), ("A dog on a log",)] * 7
    splits = write(tmp_path / "data", photos(14), [""] * 14, captions).splits.tolist()
    assert "train" in splits[::2] and "train" in splits[1::2]


def test_a_copy_that_looks_softer_all_over_is_known_by_its_layout():
    random = np.random.default_rng(0)
    own = random.normal(size=(100, 1, 96)) + random.normal(size=(100, 17, 96))
    copies = own[:20] + random.normal(size=96) + random.normal(0, 0.8, (20, 17, 96))
    looks = Looks({"name": NAME, "grid": 4}, 120)
    for row, features in enumerate([*own, *copies]):
        looks.add(row, features, None)
    assert find_twins(looks.sketches).tolist() == [*range(120)]
    assert looks.twins(range(120)).tolist() == [*range(100), *range(20)]


@pytest.mark.extras
def test_real_photos_and_their_half_size_copies_are_twins(real_data, tmp_path):
    (tmp_path / "photos").mkdir()
    for n, path in enumerate(sorted((real_data / "flickr8k/photos").iterdir())[:40]):
        Image.open(path).save(tmp_path / f"photos/a{n:02}.png")
        if n < 10:
            Image.open(path).reduce(2).save(tmp_path / f"photos/b{n:02}.jpg")
    for path in list((tmp_path / "photos").iterdir()):
        path.with_suffix(".txt").write_text("A photo.")
    extract_features(tmp_path / "photos", tmp_path / "features.h5")
    dataset = prepare_dataset(tmp_path / "photos", tmp_path / "features.h5", tmp_path / "data")
    assert dataset.twins.tolist() == [*range(40), *range(10)]
