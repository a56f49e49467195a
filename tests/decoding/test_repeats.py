"""No loops, but the repeats that the training captions make."""

import collections
import itertools
import json
import re

import jax
import numpy as np
import pytest

from caption_core.decoding.constraints import Constraints
from caption_core.decoding.repeats import Repeats
from caption_core.scoring.style import style_of
from input_pipeline import UserError
from tests.decoding.test_constraints import VOCABULARY, beam_and_greedy
from tests.decoding.test_search import LIMIT, all_captions, random_table, unpadded


def learnt(*captions):
    """Through the stored form."""
    repeats = Repeats.learn([VOCABULARY.encode(caption.split()) for caption in captions])
    return Repeats.of_document(json.loads(json.dumps(repeats.document())))


def every_caption(repeats, **constraints):
    rules = Constraints(None, **constraints).as_callback(VOCABULARY, LIMIT, repeats)
    found, _ = jax.device_get(beam_and_greedy(random_table(0), rules))
    return {VOCABULARY.decode(unpadded(row)) for row in found.tokens[0, found.scores[0] > -np.inf]}


@pytest.mark.parametrize(
    ("training", "limits"),
    [
        ([], {}),
        (["x y x y"], {}),  # one caption is no habit
        (["x y z x y", "x y x y x y", "z z z", "z z z z"], {"xy": 2, "zz": 2, "z": 2}),
        (["x y z x y", "x y x y x y", "z x y x y"], {"xy": 2, "xyxy": 1}),  # twice in a row
        (["x y x y"] * 2 + ["x y"] * 200, {}),  # nor is one in a hundred
    ],
)
def test_a_pair_is_repeated_no_more_than_the_training_captions_repeat_it(training, limits):
    def is_allowed(caption):
        pairs = collections.Counter(map("".join, itertools.pairwise(caption.split())))
        echoes = re.findall(r"(?=((..)\2))", caption.replace(" ", ""))
        doubled = [pair[0] for pair in pairs if pair[0] == pair[1]]
        is_within = all(times <= limits.get(pair, 1) for pair, times in pairs.items())
        return is_within and all(run in limits for run in [*doubled, *dict(echoes)])

    possible = map(VOCABULARY.decode, all_captions(random_table(0)))
    assert every_caption(learnt(*training, *["z x"] * 20)) == set(filter(is_allowed, possible))


def test_the_rule_gives_way_to_a_prefix_and_to_a_least_length():
    never = learnt("x y")
    assert every_caption(never, prefix="x x x") == {"x x x", "x x x y", "x x x z"}
    assert every_caption(never, banned_words=["y", "z"], min_words=4) == {"x x x x"}


def test_a_number_overrides_the_rule_and_none_needs_it():
    assert Constraints(0).as_callback(VOCABULARY, LIMIT, learnt("x y")) is None
    assert Constraints(2).as_callback(VOCABULARY, LIMIT, learnt("x y")).repeats is None
    assert Constraints(None).name == "noloops"
    with pytest.raises(UserError, match="repeats"):
        Constraints(None).as_callback(VOCABULARY, LIMIT)


def test_paragraphs_that_repeat_pairs_by_chance_are_held_to_longer_runs():
    training, unseen = np.random.default_rng(0).integers(4, 104, (2, 100, 100)).tolist()
    assert Repeats.learn(training).size == 3
    shares = [
        np.mean([len({tuple(c[i : i + n]) for i in range(101 - n)}) < 101 - n for c in unseen])
        for n in (2, 3)
    ]
    assert shares[0] > 0.2 > 0.05 > shares[1]


def test_the_style_line_counts_repeats_beside_the_references():
    captions = ["Equal size, equal size.", "a dog and a cat", "a a", ""]
    style = style_of(captions, references=[["A dog and a dog."], ["A cat."]])
    assert "25.0% repeat a pair of words (references: 50.0%)" in str(style)
    assert "references" not in str(style_of(captions))
