"""Sub-words, and the rewards and constraints that count in words all the same."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

import vlm_jax
from benchmarks.synthetic import fill_references
from caption_core import Constraints, NgramTable
from caption_core.decoding import beam, sampling
from caption_core.decoding.stepper import Stepper, constrained
from caption_core.modeling.model import ban_tokens
from caption_core.training.rewards import make_reward
from input_pipeline import Schema, UserError, Vocabulary
from input_pipeline.text.tokenizer import tokenize
from input_pipeline.text.vocabulary import END, UNKNOWN
from tests.support import random_batch

LIMIT = 12


def ids_of(subwords, text):
    return subwords.encode(subwords.tokenize(text))


@given(
    st.lists(st.sampled_from(["A", "dog", "café", "狗", "<image>", "<unk>", "(red)"]), max_size=6)
)
def test_a_caption_comes_back_as_it_was_written(subwords, words):
    caption = " ".join(words)
    ids = ids_of(subwords, caption)
    assert all(token > UNKNOWN for token in ids)
    assert subwords.decode([*ids, END, *ids]) == caption
    assert "".join(subwords.spellings(caption)) == "".join(words)


def test_stray_spaces_are_not_learnt_and_half_a_letter_is_not_written(subwords):
    assert subwords.decode(ids_of(subwords, "A dog 's\ntoy .")) == "A dog's toy."
    assert subwords.decode(ids_of(subwords, "a 狗")[:-1]) == "a"


def test_the_reward_is_the_scorers_cider_of_the_words(family, subwords):
    references = [["A dog runs.", "The dog cannot sit"], ["a red wall", "A wall."], ["Two cats."]]
    captions = [
        ["A DOG, runs!", "the dog cannot fly or fly"],
        ["A red wall.", "a red zebra okapi"],
        ["two cats and two cats", "."],
    ]
    split = [[tokenize(text) for text in texts] for texts in references]
    words = Vocabulary.build((word for texts in split for text in texts for word in text), [], 2)
    ids = [[words.encode(text) for text in texts] for texts in split]
    batch = random_batch()._replace(references=np.zeros((3, 2, 6), np.int32))
    fill_references(batch.references, ids)
    written = np.zeros((3, 2, 30), np.int32)
    fill_references(written, [[[*ids_of(subwords, c), END] for c in own] for own in captions])

    asked = []

    def own(captions):
        asked.extend(captions)
        return [0] * len(captions)

    config, schema = vlm_jax.get_config(), Schema(words, 1, {}, {})
    config.rl.reward.cider = 1.0
    family = dataclasses.replace(family, vocabulary=lambda _: subwords, reward=own)
    found = jax.jit(make_reward(config, family, schema))(
        written, batch, NgramTable.build(ids, False)
    )
    truths = {n: [" ".join(text) for text in texts] for n, texts in enumerate(split)}
    for column, texts in enumerate(zip(*captions, strict=True)):
        results = {n: [" ".join(tokenize(text))] for n, text in enumerate(texts)}
        assert found[:, column] == pytest.approx(
            Cider().compute_score(truths, results)[1], abs=1e-4
        )
    assert asked[:3] == ["a dog runs", "the dog cannot fly or fly", "a red wall"]


def search(subwords, constraints, sampled):
    """The words of a model that likes to spell "dog" in many ways, and to stop early."""
    liked = [t for text in ("A dog", "Dog DOG do g", "a red wall.") for t in ids_of(subwords, text)]
    liking = jnp.zeros(subwords.size).at[jnp.array([*liked, END])].set(9)

    def step(carry, previous, position):
        noise = jax.random.normal(jax.random.key(position), (*previous.shape, subwords.size))
        return ban_tokens(liking + noise, position), carry

    stepper = Stepper(lambda count: (), step, jnp.ones(20, bool), LIMIT)
    stepper = constrained(stepper, constraints.as_callback(subwords, LIMIT), None)
    choose = sampling.sampler(jax.random.key(0), jnp.arange(20), 4, LIMIT)
    tokens = sampling.roll_out(stepper, 4, choose) if sampled else beam.search(stepper, 3, 1).tokens
    rows = np.reshape(tokens, (-1, LIMIT)).tolist()
    return [tokenize(subwords.decode(row)) for row in rows if END in row or row[-1]]


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(
    ("constraints", "holds"),
    [
        (Constraints(banned_words=["Dog"]), lambda words: "dog" not in words),
        (
            Constraints(banned_words=["a dog"]),
            lambda words: " a dog " not in f" {' '.join(words)} ",
        ),
        (Constraints(min_words=4), lambda words: len(words) >= 4),
        (Constraints(no_repeat_ngram_size=1), lambda words: len(set(words)) == len(words)),
        (Constraints(prefix="Two do"), lambda words: words[:2] == ["two", "do"]),
    ],
)
def test_constraints_count_in_words(subwords, constraints, holds, sampled):
    assert not all(map(holds, search(subwords, Constraints(), sampled=True)))
    captions = search(subwords, constraints, sampled)
    assert len(captions) > 40
    assert all(map(holds, captions))


def test_constraints_that_contradict_are_refused(subwords):
    with pytest.raises(UserError, match="'dog', which is banned"):
        Constraints(prefix="A Dog", banned_words=["dog"]).as_callback(subwords, LIMIT)
    with pytest.raises(UserError, match="sub-words, and captions are cut at 12"):
        Constraints(prefix="Xylophonically speaking").as_callback(subwords, LIMIT)
