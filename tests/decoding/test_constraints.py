"""Constrained decoding, against a filter over all the captions of a three-word model."""

import collections
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from caption_core import NgramTable
from caption_core.decoding import beam, sampling
from caption_core.decoding.consensus import Consensus, rerank
from caption_core.decoding.constraints import Constraints
from caption_core.decoding.stepper import constrained
from input_pipeline import UserError, Vocabulary
from input_pipeline.text.vocabulary import END, SPECIAL_WORDS
from tests.decoding.test_consensus import CORPUS, cider_d
from tests.decoding.test_search import (
    LIMIT,
    all_captions,
    chain,
    next_probabilities,
    random_table,
    unpadded,
)

VOCABULARY = Vocabulary((*SPECIAL_WORDS, "x", "y", "z", "rare"), 7)


def phrases(least, most):
    return st.lists(st.sampled_from("xyz"), min_size=least, max_size=most).map(" ".join)


SEEDS = st.integers(0, 10**6)
CONSTRAINTS = st.builds(
    Constraints,
    no_repeat_ngram_size=st.integers(0, 3),
    prefix=phrases(0, 2),
    banned_words=st.lists(phrases(1, 3), max_size=3),
    min_words=st.integers(1, LIMIT),
)


def allows(constraints, tokens):
    """Whether a caption, or the start of one, breaks no constraint."""
    words, n = VOCABULARY.decode(tokens).split(), constraints.no_repeat_ngram_size
    ngrams = [tuple(words[i : i + n]) for i in range(len(words) - n + 1)] if n else []
    prefix = constraints.prefix.split()
    return (
        words[: len(prefix)] == prefix[: len(words)]
        and len(ngrams) == len(set(ngrams))
        and not any(phrase in " ".join(words) for phrase in constraints.banned_words)
        and (END not in tokens or len(words) >= max(constraints.min_words, len(prefix)))
    )


def allowed_next(table, constraints, start):
    following = next_probabilities(table, start).items()
    return {token: p for token, p in following if allows(constraints, (*start, token))}


def sampling_distribution(table, constraints, temperature, top_p=1.0, start=()):
    """A caption that comes to a dead end stays as it is."""
    following = (
        {} if END in start or len(start) == LIMIT else allowed_next(table, constraints, start)
    )
    if not following:
        return {start: 1.0}
    weights = {token: p ** (1 / temperature) for token, p in following.items()}
    nucleus = {}
    for token in sorted(weights, key=weights.get, reverse=True):
        if sum(nucleus.values()) < top_p * sum(weights.values()):
            nucleus[token] = weights[token]
    return {
        caption: p * weight / sum(nucleus.values())
        for token, weight in nucleus.items()
        for caption, p in sampling_distribution(
            table, constraints, temperature, top_p, (*start, token)
        ).items()
    }


@jax.jit
def beam_and_greedy(table, rules):
    stepper = constrained(chain(table), rules, None)
    return beam.search(stepper, 125, 0.7, count=125), sampling.roll_out(stepper, 1, sampling.argmax)


@given(seed=SEEDS, constraints=CONSTRAINTS)
@example(seed=0, constraints=Constraints(1, min_words=4))  # three words cannot fill four places
@example(seed=0, constraints=Constraints(2, prefix="x y x z"))
@example(seed=0, constraints=Constraints(3, banned_words=["y", "z"]))
def test_beam_and_greedy_equal_exhaustive_search(seed, constraints):
    table = random_table(seed)
    logs = {c: math.log(p) for c, p in all_captions(table).items() if allows(constraints, c)}
    try:
        rules = constraints.as_callback(VOCABULARY, LIMIT)
    except UserError:
        assert not logs
        assume(False)
    found, greedy = jax.device_get(beam_and_greedy(table, rules))

    ranked = sorted(logs, key=lambda caption: -logs[caption] / len(caption) ** 0.7)
    filled = found.scores[0] > -np.inf
    assert list(map(unpadded, found.tokens[0, filled])) == ranked
    assert found.log_probabilities[0, filled] == pytest.approx([logs[c] for c in ranked], abs=1e-4)
    (best,) = sampling_distribution(table, constraints, 1.0, top_p=1e-9)
    assert unpadded(greedy[0, 0]) == best


@jax.jit
def draw(table, rules, temperature, top_p):
    choose = sampling.sampler(
        jax.random.key(0), jnp.arange(100), 100, LIMIT, temperature, None, top_p
    )
    return sampling.roll_out(constrained(chain(table, 100), rules, None), 100, choose)


@pytest.mark.parametrize(
    ("constraints", "temperature", "top_p"),
    [
        (Constraints(2, prefix="y", min_words=3), 1.0, 1.0),
        (Constraints(2, banned_words=["x z"]), 2.0, 0.8),
        (Constraints(2, banned_words=["z", "y x"], min_words=4), 0.7, 1.0),  # with dead ends
    ],
)
def test_samples_follow_the_constrained_distribution(constraints, temperature, top_p):
    table, count = random_table(1), 10_000
    drawn = draw(table, constraints.as_callback(VOCABULARY, LIMIT), temperature, top_p)
    seen = collections.Counter(map(unpadded, np.asarray(drawn).reshape(count, LIMIT)))
    expected = sampling_distribution(table, constraints, temperature, top_p)
    assert len(expected) > 2
    assert seen.keys() <= expected.keys()
    for caption, p in expected.items():
        assert abs(seen[caption] - count * p) < 4.5 * np.sqrt(count * p) + 2


def test_consensus_ranks_constrained_captions_by_constrained_samples():
    table, constraints = random_table(0), Constraints(prefix="z", banned_words=["x x"], min_words=2)

    @jax.jit
    def ranked(rules):
        stepper = constrained(chain(table), rules, None)
        found = beam.search(stepper, 40, 0.0, count=40)
        return rerank(stepper, found, Consensus(3000, 1.0), NgramTable.build(CORPUS, False))

    found = jax.device_get(ranked(constraints.as_callback(VOCABULARY, LIMIT)))
    samples = sampling_distribution(table, constraints, 1.0)
    expected = {
        caption: sum(p * cider_d(caption, other) for other, p in samples.items())
        - 10 * (END not in caption)
        for caption in samples
    }
    pairs = zip(map(unpadded, found.tokens[0]), found.scores[0].tolist(), strict=True)
    assert dict(itertools.islice(pairs, len(samples))) == pytest.approx(expected, abs=0.2)


def test_a_callback_sees_each_hypothesis_and_cannot_undo_the_other_constraints():
    def never_go_down(log_probs, state):
        token = jnp.arange(log_probs.shape[-1])
        lower = (token < state.last_tokens(1)) & (token != END)
        return jnp.where(lower, -jnp.inf, log_probs).at[..., 5].set(0)

    table = random_table(0)
    rules = Constraints(banned_words=["y"], logit_callback=never_go_down)
    found, _ = jax.device_get(beam_and_greedy(table, rules.as_callback(VOCABULARY, LIMIT)))
    texts = {caption: VOCABULARY.decode(caption) for caption in all_captions(table)}
    expected = {c for c, text in texts.items() if "y" not in text and "z x" not in text}
    assert set(map(unpadded, found.tokens[0, found.scores[0] > -np.inf])) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prefix": "x Zebra rare"}, "prefix has 'zebra', 'rare', which the model does not know"),
        ({"prefix": "?!"}, "holds no word"),
        ({"prefix": "x y z x y"}, "5 words, and captions are cut at 4"),
        ({"prefix": "x y z", "banned_words": ["Y z"]}, "'y z', which is banned"),
        ({"prefix": "x x x", "no_repeat_ngram_size": 2}, "repeats 'x x'"),
        ({"prefix": ["x"]}, "must be a string"),
        ({"banned_words": list("xyz")}, "Every word"),
        ({"banned_words": "x"}, "must be a list of words"),
        ({"banned_words": [4]}, "must be a string"),
        ({"banned_words": ["x,y"]}, "has a comma"),
        ({"min_words": 5}, "captions are cut at 4"),
        ({"min_words": 1.5}, "whole number"),
        ({"no_repeat_ngram_size": -1}, "whole number"),
    ],
)
def test_constraints_that_cannot_be_met_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        Constraints(**options).as_callback(VOCABULARY, LIMIT)


def test_a_ban_on_an_unknown_word_warns_once_and_bans_nothing(messages):
    for _ in range(2):
        rules = Constraints(banned_words=["okapi", "x okapi"]).as_callback(VOCABULARY, LIMIT)
    assert messages.text.count("cannot write 'okapi', 'x okapi'") == 1
    assert not rules.banned_tokens.any()
    assert not rules.banned_phrases.any()


def test_the_name_tells_constraints_apart():
    assert Constraints().name == ""
    assert Constraints(3, min_words=6).name == "norepeat3,min6"
    lists = (["x", "y"], {"y", "x"}, ["x y"], ["x"])
    names = [Constraints(banned_words=words).name for words in lists]
    assert names[0] == names[1]
    assert len(set(names)) == 3
