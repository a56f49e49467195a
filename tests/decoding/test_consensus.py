import collections
import functools
import math

import jax
import numpy as np
import pytest

from caption_core import NgramTable
from caption_core.decoding import beam
from caption_core.decoding.consensus import Consensus, rerank
from input_pipeline.text.vocabulary import END
from tests.decoding.test_search import all_captions, chain, random_table, unpadded

CORPUS = [[[4, 5]], [[4, 5, 6]], [[4, 4]], [[5, 6, 6]], [[4]]]


def ngrams(words, n):
    return [tuple(words[i : i + n]) for i in range(len(words) - n + 1)]


@functools.cache
def weights(caption, n):
    counts = collections.Counter(ngrams([word for word in caption if word != END], n))
    images = {gram: sum(gram in ngrams(words, n) for (words,) in CORPUS) for gram in counts}
    return {g: count * math.log(len(CORPUS) / max(1, images[g])) for g, count in counts.items()}


def cider_d(caption, reference):
    total = 0
    for n in range(1, 5):
        ours, theirs = weights(caption, n), weights(reference, n)
        overlap = sum(min(ours[g], theirs[g]) * theirs[g] for g in ours.keys() & theirs.keys())
        total += overlap / (math.hypot(*ours.values()) * math.hypot(*theirs.values()) or 1)
    difference = sum(word != END for word in caption) - sum(word != END for word in reference)
    return 2.5 * total * math.exp(-(difference**2) / 72)


@functools.partial(jax.jit, static_argnums=1)
def ranked(table, consensus):
    stepper = chain(table, images=2)
    found = beam.search(stepper, 125, 0.0, count=125)  # more places than there are captions
    return rerank(stepper, found, consensus, NgramTable.build(CORPUS, end_token=False))


@pytest.mark.parametrize("seed", range(3))
def test_the_ranking_is_by_the_expected_cider_over_all_captions(seed):
    table = random_table(seed)
    found = jax.device_get(ranked(table, Consensus(4001, 0.7)))
    np.testing.assert_array_equal(found.scores[0], found.scores[1])  # in any row of a batch

    tempered, plain = all_captions(table / 0.7), all_captions(table)
    captions = [unpadded(tokens) for tokens in found.tokens[0, : len(plain)]]
    assert set(captions) == set(plain)
    expected = [
        sum(p * cider_d(caption, other) for other, p in tempered.items())
        - 10 * (END not in caption)
        for caption in captions
    ]
    assert found.scores[0, : len(plain)] == pytest.approx(expected, abs=0.2)
    assert found.scores[0].tolist() == sorted(found.scores[0], reverse=True)
    assert (found.scores[0, len(plain) :] == -np.inf).all()
    logs = [math.log(plain[caption]) for caption in captions]
    assert found.log_probabilities[0, : len(plain)] == pytest.approx(logs, abs=1e-4)


def test_the_last_group_of_samples_counts_only_those_asked_for():
    table = random_table(0)
    first, more = (ranked(table, Consensus(count, 1.0)) for count in (32, 33))
    score_of = dict(zip(map(unpadded, first.tokens[0]), first.scores[0].tolist(), strict=True))
    added = {
        caption: 33 * score - 32 * score_of[caption]
        for caption, score in zip(
            map(unpadded, more.tokens[0]), more.scores[0].tolist(), strict=True
        )
        if END in caption
    }
    assert any(
        added == pytest.approx({c: cider_d(c, sample) for c in added}, abs=1e-3)
        for sample in all_captions(table)
    )
