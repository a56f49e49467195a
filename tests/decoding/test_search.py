import collections
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caption_core import beam_search, greedy, sample
from caption_core.decoding import beam, sampling
from caption_core.decoding.stepper import Stepper, ban_tokens, ensemble
from input_pipeline.text.vocabulary import END, PAD, START, UNKNOWN
from tests.support import MAX_WORDS, random_batch, rows_of, tiny_model

WORDS, LIMIT = (4, 5, 6), 4


def chain(table, images=1):
    """A model whose logits are table[position, second-last token, last token].

    The second-last token is its carry, so a search that reorders carries wrongly is found out.
    """

    def step(before, previous, position):
        return ban_tokens(jnp.asarray(table)[position, before, previous], position), previous

    return Stepper(lambda n: jnp.zeros((images, n), int), step, jnp.ones(images, bool), LIMIT)


def random_table(seed):
    return np.random.default_rng(seed).normal(0, 1.5, (LIMIT, 7, 7, 7)).astype(np.float32)


def next_probabilities(table, prefix):
    history = (PAD, START, *prefix)
    allowed = (*WORDS, END) if prefix else WORDS
    mass = {t: np.exp(float(table[len(prefix), history[-2], history[-1], t])) for t in allowed}
    return {token: value / sum(mass.values()) for token, value in mass.items()}


def all_captions(*tables):
    """Every caption's probability, averaging the tables' at each step."""
    found = {}
    for length in range(1, LIMIT + 1):
        for words in itertools.product(WORDS, repeat=length):
            caption = (*words, END)[:LIMIT]
            found[caption] = np.prod(
                [
                    np.mean([next_probabilities(table, caption[:i])[token] for table in tables])
                    for i, token in enumerate(caption)
                ]
            )
    return found


def unpadded(tokens):
    return tuple(int(token) for token in np.asarray(tokens) if token != PAD)


@functools.partial(jax.jit, static_argnums=(1, 2))
def search(tables, size, penalty):
    return beam.search(ensemble([chain(table) for table in tables]), size, penalty)


@pytest.mark.parametrize(("penalty", "models"), [(0.0, 1), (0.7, 1), (2.0, 1), (0.7, 2)])
@given(seed=st.integers(0, 10**6))
def test_a_wide_beam_equals_exhaustive_search(penalty, models, seed):
    tables = [random_table(seed + member) for member in range(models)]
    scores = {c: np.log(p) / len(c) ** penalty for c, p in all_captions(*tables).items()}
    found = jax.device_get(search(tables, 110, penalty))
    assert unpadded(found.tokens[0, 0]) == max(scores, key=scores.get)
    assert found.scores[0, 0] == pytest.approx(max(scores.values()), abs=1e-5)


@pytest.mark.parametrize(("size", "penalty"), [(1, 0.0), (2, 1.0), (3, 0.0)])
@given(seed=st.integers(0, 10**6))
def test_a_narrow_beam_equals_a_plain_one_that_never_stops_early(size, penalty, seed):
    table, live, finished = random_table(seed), [(0.0, ())], []
    for length in range(1, LIMIT + 1):
        ranked = sorted(
            (
                (score + np.log(p), (*prefix, token))
                for score, prefix in live
                for token, p in next_probabilities(table, prefix).items()
            ),
            reverse=True,
        )
        ending = [(s, c) for s, c in ranked[:size] if c[-1] == END or length == LIMIT]
        finished += [(score / length**penalty, caption) for score, caption in ending]
        live = [(s, c) for s, c in ranked if c[-1] != END][:size]
    assert unpadded(search([table], size, penalty).tokens[0, 0]) == max(finished)[1]


@pytest.mark.parametrize("seed", range(3))
def test_ranking_by_blocks_equals_a_stable_sort(seed):
    random = np.random.default_rng(seed)
    logits = random.integers(400, size=(20, 700)).astype(np.float32)  # with ties
    logits[0, 2:] = -np.inf
    logits[1, -3:] = 500  # in the block that is not whole
    best, tokens = jax.jit(lambda: beam._top_k(logits, 4))()
    expected = np.argsort(-logits, kind="stable")[:, :4]
    assert np.array_equal(tokens, expected)
    assert np.array_equal(best, np.take_along_axis(logits, expected, 1))


def test_samples_follow_the_models_distribution():
    table, count = random_table(0), 40_000
    choose = sampling.sampler(jax.random.key(0), jnp.arange(200), 200, LIMIT)
    drawn = jax.jit(lambda: sampling.roll_out(chain(table, 200), 200, choose))()
    seen = collections.Counter(map(unpadded, np.asarray(drawn).reshape(count, LIMIT)))
    expected = all_captions(table)
    assert seen.keys() <= expected.keys()
    for caption, p in expected.items():
        assert abs(seen[caption] - count * p) < 4.5 * np.sqrt(count * p) + 2


def test_draws_span_blocks_and_never_land_on_a_banned_token():
    probabilities = {5: 0.1, 127: 0.2, 128: 0.3, 299: 0.4}
    logits = np.full(300, -np.inf, np.float32)
    logits[list(probabilities)] = np.log(list(probabilities.values()))
    uniform = np.random.default_rng(0).random((20_000, 2), np.float32)
    uniform[:2] = [[0, 0], [1, 1]]
    drawn = np.asarray(jax.jit(sampling.draw)(np.broadcast_to(logits, (20_000, 300)), uniform))
    assert set(drawn) == probabilities.keys()
    for token, p in probabilities.items():
        assert (drawn == token).mean() == pytest.approx(p, abs=0.015)


@pytest.mark.parametrize(
    ("top_k", "top_p", "kept"),
    [(2, None, [1, 3]), (9, None, [0, 1, 2, 3]), (None, 0.75, [0, 1, 3]), (3, 0.75, [1, 3])],
)
def test_top_k_and_top_p_keep_the_most_probable(top_k, top_p, kept):
    logits = sampling.truncate(jnp.log(jnp.array([0.2, 0.4, 0.1, 0.3])), top_k, top_p)
    assert np.flatnonzero(np.isfinite(logits)).tolist() == kept


@given(seed=st.integers(0, 10**6), top_p=st.floats(0.01, 0.99), spread=st.floats(0.5, 20))
def test_the_nucleus_is_the_one_that_sorting_gives(seed, top_p, spread):
    logits = np.random.default_rng(seed).normal(0, spread, 300).astype(np.float32)
    kept = np.isfinite(jax.jit(sampling.truncate)(logits, None, top_p))
    order = np.argsort(-logits)
    mass = np.exp(logits[order].astype(float))
    mass_before = (mass.cumsum() - mass) / mass.sum()
    clear = abs(mass_before - top_p) > 1e-5
    assert np.array_equal(kept[order][clear], (mass_before < top_p)[clear])


@pytest.mark.parametrize("family", ["tcic", "sfa"])
def test_the_decoders_agree_and_ignore_the_rest_of_the_batch(family):
    model, batch, key = tiny_model(family, seed=3), random_batch(8), jax.random.key(0)
    model.output.bias[...] = model.output.bias[...].at[jnp.array([PAD, START, UNKNOWN])].set(9)
    limit = {"max_words": MAX_WORDS}

    def batch_free(batch):
        return {
            "beam": beam_search(model, batch, beam_size=3, length_penalty=1, **limit).tokens[:, 0],
            "samples": sample(model, batch, key, samples=4, **limit),
        }

    @jax.jit
    def all_ways(batch):
        return batch_free(batch) | {
            "greedy": greedy(model, batch, **limit),
            "beam 1": beam_search(model, batch, beam_size=1, **limit).tokens[:, 0],
            "cold": sample(model, batch, key, samples=1, temperature=1e-5, **limit)[:, 0],
            "with itself": greedy([model, model], batch, **limit),
        }

    found = jax.device_get(all_ways(batch))
    for name in ("beam 1", "cold", "with itself"):
        assert np.array_equal(found[name], found["greedy"]), name
    for name, tokens in jax.jit(batch_free)(rows_of(batch, [6, 3])).items():
        assert np.array_equal(tokens, found[name][[6, 3]]), name
    for tokens in found.values():
        for caption in tokens.reshape(-1, MAX_WORDS).tolist():
            words = list(itertools.takewhile(lambda token: token > UNKNOWN, caption))
            assert words
            assert caption == [*words, END, *[PAD] * MAX_WORDS][:MAX_WORDS]


def test_a_beams_log_probabilities_are_those_of_teacher_forcing():
    model = tiny_model("tcic")  # test_captioner.py does this for SFA

    @jax.jit
    def both_ways(batch):
        found = beam_search(model, batch, max_words=MAX_WORDS, beam_size=4, length_penalty=3)
        logits = ban_tokens(model(batch._replace(captions=found.tokens)), jnp.arange(MAX_WORDS))
        each = jnp.take_along_axis(jax.nn.log_softmax(logits), found.tokens[..., None], -1)[..., 0]
        return found.log_probabilities, jnp.where(found.tokens != PAD, each, 0).sum(-1)

    np.testing.assert_allclose(*both_ways(random_batch()), atol=1e-4)


def test_a_callbacks_bonus_does_not_reopen_an_image_while_another_goes_on():
    def scores(logits, position, tokens):
        is_first = jnp.arange(len(logits))[:, None] == 0
        ending = jnp.where(is_first & (position > 0), 0.0, -50.0)
        return (jax.nn.log_softmax(logits) - 5 + 99 * (position == 2)).at[..., END].set(ending)

    alone, together = (
        beam.search(chain(random_table(0), images)._replace(constrain=scores), 2, 0.0).tokens[0, 0]
        for images in (1, 2)
    )
    assert unpadded(together) == unpadded(alone)
