import collections

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline import UserError
from input_pipeline.data.buckets import make_buckets
from input_pipeline.text.tokenizer import tokenize
from input_pipeline.text.vocabulary import END, PAD, UNKNOWN


def batches(dataset, **options):
    return list(dataset.batches(**{"batch_size": 4, "stop_step": 14, "loader": "numpy", **options}))


def images_in(dataset, batch):
    """Found by their features, which are random and so unique."""
    index_of = {dataset[i].features[0].tobytes(): i for i in range(len(dataset))}
    return [index_of[features[0].tobytes()] for features in batch.features[batch.image_mask]]


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert jax.tree.structure(one) == jax.tree.structure(other)
        for (name, a), b in zip(
            jax.tree.leaves_with_path(one), jax.tree.leaves(other), strict=True
        ):
            assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes()), name


@given(batch_size=st.integers(1, 30), seed=st.integers(0, 99))
def test_each_epoch_holds_each_training_image_once(tiny_dataset, batch_size, seed):
    steps = -(-26 // batch_size)
    found = batches(tiny_dataset, batch_size=batch_size, seed=seed, stop_step=2 * steps)
    first, second = (
        [index for batch in epoch for index in images_in(tiny_dataset, batch)]
        for epoch in (found[:steps], found[steps:])
    )
    assert sorted(first) == sorted(second) == tiny_dataset.indices("train").tolist()
    assert first != second


@given(hosts=st.integers(1, 4), devices=st.integers(1, 3))
def test_the_hosts_slices_make_up_the_global_batch(tiny_dataset, hosts, devices):
    options = {"batch_size": 5, "captions_per_image": 2, "multiple": hosts * devices}
    slices = [batches(tiny_dataset, host=h, hosts=hosts, **options) for h in range(hosts)]
    joined = [
        jax.tree.map(lambda *parts: np.concatenate(parts), *step)
        for step in zip(*slices, strict=True)
    ]
    assert all(len(b.rows) % (hosts * devices) == 0 and not b.image_mask[5:].any() for b in joined)
    expected = batches(tiny_dataset, **{**options, "multiple": 1})
    assert_same(jax.tree.map(lambda array: array[:5], joined), expected)


def test_a_batch_holds_its_images_arrays(tiny_dataset):
    for batch in batches(tiny_dataset):
        for row, index in enumerate(images_in(tiny_dataset, batch)):
            example, regions = tiny_dataset[index], batch.region_mask[row]
            for name in ("features", "boxes", "labels"):
                assert np.array_equal(getattr(batch, name)[row, regions], getattr(example, name))
            assert np.array_equal(batch.relations[row, batch.relation_mask[row]], example.relations)
            for name in ("scenes", "concepts", "concept_scores"):
                assert np.array_equal(getattr(batch, name)[row], getattr(example, name))


def test_targets_fold_rare_words_and_end_unless_cut_and_are_drawn_afresh(tiny_dataset):
    words, seen = tiny_dataset.schema.vocabulary.words, collections.defaultdict(set)
    for batch in batches(tiny_dataset, max_words=4, captions_per_image=3, stop_step=70):
        for row, index in enumerate(images_in(tiny_dataset, batch)):
            found = {tuple(words[t] for t in c if t != PAD) for c in batch.captions[row] if c.any()}
            assert len(found) == min(3, len(tiny_dataset.captions(index)))
            seen[index] |= found
    for index, found in seen.items():
        expected = set()
        for tokens in map(tokenize, tiny_dataset.captions(index)):
            known = [words[UNKNOWN] if token.startswith("rare") else token for token in tokens]
            expected.add((*known, words[END]) if len(known) <= 4 else tuple(known[:4]))
        assert found == expected


def test_a_batch_of_no_images_is_refused(tiny_dataset):
    with pytest.raises(UserError, match="Sizes must be 1 or more"):
        tiny_dataset.batches(batch_size=0)


def test_references_are_whole_and_keep_their_rare_words(tiny_dataset):
    words = tiny_dataset.schema.vocabulary.words
    for batch in batches(tiny_dataset, stage="rl", max_words=2, captions_per_image=1):
        for row, index in enumerate(images_in(tiny_dataset, batch)):
            found = [[words[t] for t in r if t != PAD] for r in batch.references[row] if r.any()]
            assert found == [tokenize(caption) for caption in tiny_dataset.captions(index)]


@pytest.mark.parametrize(("images", "batch_size"), [(113_287, 544), (3000, 32)])
def test_eight_buckets_keep_padding_under_thirty_percent(images, batch_size):
    sizes = np.random.default_rng(0).integers([10, 0], 101, (images, 2))
    buckets = make_buckets(sizes, batch_size, limit=8)
    padded = sum(len(rows) * sizes[rows].max(axis=0).sum() for rows in buckets)
    assert len(buckets) <= 8
    assert sorted(np.concatenate(buckets)) == list(range(images))
    assert 1 - sizes.sum() / padded < 0.3
