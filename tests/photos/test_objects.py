"""Objects among a grid's cells, their names and relations, and scenes from the data."""

import json

import numpy as np
import pytest
from PIL import Image

from input_pipeline import prepare_dataset
from input_pipeline.building import scene_groups
from input_pipeline.building.build import build_dataset
from input_pipeline.building.regions import Regions
from input_pipeline.data.batch import Example
from input_pipeline.encoders.regions import grid_boxes
from input_pipeline.photos import objects
from input_pipeline.photos.extractor import NAME
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ImageFeatures
from input_pipeline.relations.classifier import RelationClassifier
from input_pipeline.text.nouns import nouns_among
from tests.photos.studio import COLOURS, run_extract, write_photos
from tests.photos.test_regions import assert_photos_are_read_as_stored

THINGS = ("dog", "cat", "ball", "tree")
LOOKS = dict(zip(("ground", "other", *THINGS), np.eye(16, dtype=np.float32), strict=False))
SOURCE = {"name": NAME, "version": 3, "grid": 2, "objects": 8}


def test_cells_that_look_alike_and_touch_are_one_object():
    picture = np.full((7, 7), "ground", object)
    picture[:2, :2] = picture[5:, 4:] = "dog"
    picture[3, 2:5], picture[0, 5:], picture[5:, 0] = "cat", "ball", "tree"
    cells = np.stack([LOOKS[name] for name in picture.ravel()])
    features, boxes = objects.find_objects(cells, 8)
    found = [
        (next(name for name in LOOKS if np.allclose(LOOKS[name], row)), *(7 * box).round().tolist())
        for row, box in zip(features, boxes, strict=True)
    ]
    assert [own for own in found if own[0] != "ground"] == [
        *[("dog", 4, 5, 7, 7), ("dog", 0, 0, 2, 2), ("cat", 2, 3, 5, 4)],
        *[("ball", 5, 0, 7, 1), ("tree", 0, 5, 1, 7)],
    ]
    assert len(objects.find_objects(cells, 2)[0]) == 2


@pytest.mark.parametrize("side", [2, 7])
def test_a_blank_photo_still_has_an_object(side):
    features, boxes = objects.find_objects(np.tile(LOOKS["ground"], (side**2, 1)), 8)
    assert len(features) == len(boxes) > 0 and np.isfinite(features).all()


def test_nouns_are_told_by_their_place_in_english_and_all_are_kept_otherwise():
    english = ["a brown dog runs on the grass", "two dogs playing with a black and white ball"]
    words = ["brown", "dog", "runs", "grass", "dogs", "playing", "black", "white"]
    assert nouns_among(words, map(str.split, english)) == ("dog", "grass", "dogs")
    assert nouns_among(["hund", "läuft"], [["ein", "hund", "läuft"]]) == ("hund", "läuft")


def synthetic(folder, caption_of):
    """Each image has two of `THINGS`, side by side, and a third object that no caption names."""
    random, entries = np.random.default_rng(0), []
    pairs = [random.permutation(THINGS)[:2].tolist() for _ in range(60)]
    boxes = np.concatenate([grid_boxes(1), grid_boxes(2), grid_boxes(2)[:3]])
    for n, pair in enumerate(pairs):
        looks = np.stack([LOOKS[name] for name in (*pair, "other", "ground")])
        features = np.concatenate([looks.mean(axis=0)[None], looks, looks[:3]])
        features += random.normal(0, 0.02, features.shape)
        split = "train" if n < 50 else "val"
        image = CaptionedImage(n, f"{100 + n}.jpg", split, (caption_of(n, pair),))
        entries.append(ImageFeatures(image, Example(features, boxes, objects.kinds(4, 3)), None))
    sources = dict.fromkeys(["features", "boxes", "labels"], SOURCE)
    stream = FeatureStream("synthetic", entries, sources, {"labels": objects.LABELS})
    dataset = build_dataset(folder, [entry.image for entry in entries], stream)
    labels = dataset.schema.names["labels"]
    return dataset, pairs, [[labels[n] for n in dataset[i].labels[5:]] for i in range(60)]


def truthful(_, pair):
    return "a {} beside a {}".format(*pair)


def test_objects_get_their_captions_words_and_only_they_are_related(tmp_path):
    dataset, pairs, names = synthetic(tmp_path / "data", truthful)
    assert names == [[*pair, "unnamed object"] for pair in pairs]
    predicates = dataset.schema.names["relations"]
    relations = [(a, predicates[p], b) for a, p, b in dataset[0].relations.tolist()]
    assert relations == [(5, "left of", 6), (6, "right of", 5), (7, "below", 5)]


@pytest.mark.parametrize("liar", [0, 55])
def test_no_image_is_named_by_its_own_captions_nor_any_by_held_out_ones(tmp_path, liar):
    def lying(n, pair):
        return truthful(n, [t for t in THINGS if t not in pair] if n == liar else pair)

    honest, _, names = synthetic(tmp_path / "honest", truthful)
    misled, _, other_names = synthetic(tmp_path / "misled", lying)

    def scores(dataset, n):
        concepts = dataset.schema.names["concepts"]
        return sorted(
            zip([concepts[c] for c in dataset[n].concepts], dataset[n].concept_scores, strict=True)
        )

    assert other_names[liar] == names[liar]
    changed = [
        not np.allclose(
            [s for _, s in scores(honest, n)], [s for _, s in scores(misled, n)], atol=1e-5
        )
        for n in range(60)
    ]
    assert not changed[liar] and any(changed) == (liar < 50)


def test_places_suit_captions_that_mention_them_more_than_chance_would():
    scenes, places = np.eye(2)[[0, 1] * 20], ["ski_slope", "beach"]
    assert scene_groups.suit(scenes, places, [{"Slope"}, {"beach"}] * 20)
    assert not scene_groups.suit(scenes, places, [{"beach", "slope"}] * 40)
    assert not scene_groups.suit(scenes, places, [{"shirt"}] * 40)


@pytest.mark.parametrize("words", [tuple(COLOURS), ("rot", "grün", "blau")])
def test_scenes_and_names_follow_the_captions_and_reach_new_photos(tmp_path, annotator, words):
    names = [f"{number:02}.png" for number in range(36)]
    photos, features = write_photos(tmp_path / "photos", names), tmp_path / "f.h5"
    for number, name in enumerate(names):  # so that no two have the same features
        shifted = [min(255, value + number) for value in range(256)] * 3
        Image.open(photos / name).point(shifted).save(photos / name)
    run_extract(photos, features)
    rows = [{"image": name, "caption": f"a {words[n % 3]}"} for n, name in enumerate(names)]
    rows = [row | {"split": "train" if n < 30 else "val"} for n, row in enumerate(rows)]
    (captions := tmp_path / "captions.json").write_text(json.dumps(rows))
    dataset = prepare_dataset(captions, features, tmp_path / "data")

    scenes, labels = dataset.schema.names["scenes"], dataset.schema.names["labels"]
    assert ("clusters" in dataset.schema.sources["scenes"]) == (words[0] == "rot")
    for n, name in enumerate(dataset.file_names):
        word = words[names.index(name) % 3]
        assert scenes[dataset[n].scenes.argmax()].split()[0] == word
        assert word in [labels[label] for label in dataset[n].labels]
    like = prepare_dataset(captions, features, tmp_path / "like", like=dataset.path)
    assert (like.schema.names, like.schema.sources) == (
        dataset.schema.names,
        dataset.schema.sources,
    )
    np.testing.assert_allclose(like.arrays["scenes"], dataset.arrays["scenes"], atol=1e-6)
    assert_photos_are_read_as_stored(like, photos)


def test_features_are_read_back_once_to_name_the_objects(tmp_path, monkeypatch):
    rows, read = [], Regions.features
    monkeypatch.setattr(Regions, "features", lambda self, row: rows.append(row) or read(self, row))
    synthetic(tmp_path / "data", truthful)
    assert rows == list(range(60))


def test_a_new_photo_gets_the_learned_relations_that_it_has_in_a_dataset(
    tmp_path, annotator, relation_model, monkeypatch
):
    """The relation model knows these nouns, but met the training photos' objects unnamed."""

    def graph(model, boxes, labels):  # whose predicate says whether it knew a label
        return np.array([[0, (labels > 0).any(), 1]], np.int32)

    monkeypatch.setattr(RelationClassifier, "graph", graph)
    names = [f"{number:02}.png" for number in range(12)]
    photos, features = write_photos(tmp_path / "photos", names), tmp_path / "f.h5"
    run_extract(photos, features)
    rows = [{"image": name, "caption": "a person on a bike", "split": "train"} for name in names]
    (captions := tmp_path / "captions.json").write_text(json.dumps(rows))
    first = prepare_dataset(captions, features, tmp_path / "data", relation_model=relation_model)
    like = prepare_dataset(captions, features, tmp_path / "like", like=first.path)
    assert like[0].labels.max() >= len(objects.LABELS)
    assert_photos_are_read_as_stored(like, photos)
