import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline import concepts
from input_pipeline.relations import spatial
from tests.readers import files


@pytest.mark.parametrize(
    ("other", "forward", "backward"),
    [
        ([0.1, 0.1, 0.9, 0.9], "inside", "covers"),
        ([0.45, 0.4, 0.65, 0.6], "overlaps", "overlaps"),
        ([0.4, 0.4, 0.6, 0.6], "overlaps", "overlaps"),
        ([0.7, 0.5, 0.9, 0.7], "left of", "right of"),
        ([0.5, 0.7, 0.7, 0.9], "above", "below"),
    ],
)
def test_spatial_predicates(other, forward, backward):
    relations = spatial.spatial_relations(np.float32([[0.4, 0.4, 0.6, 0.6], other]))
    named = [(first, spatial.PREDICATES[name], last) for first, name, last in relations.tolist()]
    assert named == [(0, forward, 1), (1, backward, 0)]


def generalised_iou(a, b):
    def area(left, top, right, bottom):
        return max(right - left, 0) * max(bottom - top, 0)

    shared = area(*np.maximum(a, b)[:2], *np.minimum(a, b)[2:])
    hull = area(*np.minimum(a, b)[:2], *np.maximum(a, b)[2:])
    union = area(*a) + area(*b) - shared
    return shared / union - 1 + union / hull


@pytest.mark.parametrize("count", [1, 5, 50])
def test_the_closest_regions_are_related(count):
    boxes = np.sort(np.random.default_rng(count).random((count, 2, 2)), axis=1).reshape(-1, 4)
    closest = [
        max((generalised_iou(boxes[a], boxes[b]), a, b) for b in range(count) if b != a)
        for a in range(count if count > 1 else 0)
    ]
    kept = sorted(closest, key=lambda pair: (-pair[0], pair[1]))[: spatial.MAX_RELATIONS]
    assert spatial.spatial_relations(boxes)[:, ::2].tolist() == sorted([a, b] for _, a, b in kept)


@given(st.lists(st.lists(st.sampled_from([0, 0.5, 1]), min_size=4, max_size=4), min_size=2))
def test_flat_and_repeated_boxes_still_get_relations(corners):
    boxes = np.sort(np.float32(corners).reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    with np.errstate(all="raise"):
        relations = spatial.spatial_relations(boxes)
    assert len(relations) == min(len(boxes), spatial.MAX_RELATIONS)
    assert (relations[:, 0] != relations[:, 2]).all()


def test_concepts_are_the_words_of_most_images():
    words = [{"dog", "ball"}, {"dog", "cat"}]
    assert concepts.choose_concepts(words) == ("dog", "ball", "cat")


def test_concepts_are_learned_but_never_from_an_images_own_or_held_out_captions(shop):
    shop.photos = files.make_photos(splits=["train"] * 40 + ["val", "val", "test", "test"])
    for number, photo in enumerate(shop.photos):
        photo.features[:, 0] += 8 * (number % 2)
        photo.captions = [["A dog runs", "A cat runs"][number % 2]]
    nouns = files.write_lines(shop / "nouns.txt", ["Dog", "cat", "zebra"])
    honest = shop.prepare(concepts=nouns)
    assert honest.schema.names["concepts"] == ("cat", "dog")
    assert [honest[index].concepts[0] for index in range(44)] == [1, 0] * 22

    # Another caption for one training image, and for every held-out one.
    shop.photos[0].captions = ["A dog and a cat"]
    shop.photos[40:] = [dataclasses.replace(p, captions=["A zebra"] * 9) for p in shop.photos[40:]]
    changed = shop.prepare(concepts=nouns)
    assert changed.schema.names["concepts"] == ("cat", "dog")
    moved = [(changed[n].concept_scores != honest[n].concept_scores).any() for n in range(40)]
    assert not moved[0]
    assert sum(moved) == 32  # its own fold stays put, so no held-out caption was seen either


def test_a_concept_list_of_other_words_is_refused(shop):
    shop.refuses("--concepts", concepts=files.write_lines(shop / "nouns.txt", ["zebra"]))
