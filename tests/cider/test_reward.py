"""The reward on the device, against pycocoevalcap's CIDEr."""

import collections
import json

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider_scorer import CiderScorer

from caption_core import NgramTable
from caption_core.cider.cider_d import cider_d
from input_pipeline.text.tokenizer import tokenize
from input_pipeline.text.vocabulary import END, UNKNOWN
from tests.scoring.corpus import coco_scores

score = jax.jit(cider_d)


def official(candidates, references):
    scorer = CiderScorer()
    for candidate, of_image in zip(candidates, references, strict=True):
        scorer += " ".join(map(str, candidate)), [" ".join(map(str, r)) for r in of_image]
    return scorer.compute_score()[1]


def padded(captions, *shape):
    array = np.zeros((len(captions), *shape), np.int32)
    for row, of_image in enumerate(captions):
        for slot, words in enumerate(of_image):
            array[row, slot, : len(words)] = words
    return array


def check(candidates, references, end_token, limit, shape, entries=None):
    """As a decoder writes them, candidates end on the end token unless they reach the limit."""
    written = [[*words, END][:limit] for words in candidates]
    table = NgramTable.build(references, end_token)
    if entries:  # one shape, and so one compilation, for all generated cases
        table = NgramTable(
            np.resize(table.entries, (entries, 5)),
            np.resize(table.starts, entries),
            table.images,
            16,
            end_token,
        )
    found = score(padded([[w] for w in written], 1, limit), padded(references, *shape), table)
    if end_token:
        expected = official(written, [[[*r, END] for r in of_image] for of_image in references])
    else:
        expected = official([words[:limit] for words in candidates], references)
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-4)
    return expected


# Ids that agree in their low 16 bits must still be told apart.
word = st.sampled_from([4, 5, 6, 4 + 2**16, 5 + 2**16, 2**20])
references_of_image = st.lists(st.lists(word, min_size=1, max_size=9), min_size=1, max_size=3)


@pytest.mark.parametrize("end_token", [False, True])
@given(
    candidates=st.lists(st.lists(word | st.just(UNKNOWN), max_size=8), min_size=4, max_size=4),
    references=st.lists(references_of_image, min_size=4, max_size=4),
)
def test_generated_captions_with_repeats_gaps_and_rare_words(end_token, candidates, references):
    check(candidates, references, end_token, limit=7, shape=(3, 9), entries=1024)


def test_ngrams_are_counted_across_the_spans_of_long_captions():
    random = np.random.default_rng(0)
    candidates = random.integers(4, 9, (6, 65)).tolist()
    references = [[random.integers(4, 9, n).tolist() for n in (58, 64, 70)] for _ in candidates]
    assert check(candidates, references, True, limit=66, shape=(3, 70)).min() > 0.1


@pytest.fixture(scope="module")
def coco(real_data):
    references = collections.defaultdict(list)
    annotations = json.loads((real_data / "coco/captions_karpathy_test.json").read_text())
    for annotation in annotations["annotations"]:
        references[annotation["image_id"]].append(annotation["caption"])
    results = json.loads((real_data / "coco/systems/puret.json").read_text())
    return [r["caption"] for r in results], [references[r["image_id"]] for r in results]


@pytest.mark.parametrize("end_token", [False, True])
def test_real_coco_captions(coco, end_token):
    ids = collections.defaultdict(lambda: len(ids) + 4)
    candidates = [[ids[w] for w in tokenize(caption)] for caption in coco[0][:1000]]
    references = [[[ids[w] for w in tokenize(r)] for r in refs] for refs in coco[1][:1000]]
    assert check(candidates, references, end_token, limit=12, shape=(7, 60)).mean() > 1


def test_scores_agree_with_the_official_ones(coco, real_data):
    expected = json.loads((real_data / "coco/official_scores.json").read_text())["puret"]
    assert coco_scores(*coco) == pytest.approx(expected, abs=5e-4)
