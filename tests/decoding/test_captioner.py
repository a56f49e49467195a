"""Constraints, samples and log-probabilities, through a trained run."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sfa_jax
from caption_core import beam_search
from caption_core.decoding import driver
from caption_core.decoding.captions import log_probability
from caption_core.introspection.study import Study
from input_pipeline import UserError
from input_pipeline.data.batch import Shape, collate
from input_pipeline.text.vocabulary import END, PAD, START, UNKNOWN
from tests.support import MAX_WORDS, random_batch, tiny_model


@pytest.fixture(scope="module")
def captioner(finished_run):
    return sfa_jax.load(finished_run("sfa"))


@pytest.fixture(scope="module")
def images(tiny_dataset):
    return tiny_dataset.examples("val")  # 11 of them, in batches of 8


def test_a_large_image_pads_no_other_and_changes_no_result(captioner, images, monkeypatch):
    large = np.tile(images[0].features, (150, 1))
    mixed = [*images[:2], dataclasses.replace(images[0], features=large, boxes=None), *images[2:]]
    shapes = []

    def noted(examples, rows, shape, *others):
        shapes.append((len(examples), shape.regions))
        return collate(examples, rows, shape, *others)

    monkeypatch.setattr(driver, "collate", noted)
    samples = captioner.sample(mixed)
    assert shapes == [(8, 4), (3, 4), (1, -(-len(large) // 4) * 4)]
    # Attention and means over a region's copies are those over the region.
    assert samples == captioner.sample([*images[:2], images[0], *images[2:]])


def test_a_study_pads_no_image_to_a_large_one_and_keeps_their_order(captioner, images):
    features = np.tile(images[0].features, (150, 1))
    large = dataclasses.replace(images[0], features=features, boxes=None)
    mixed = [*images[:2], large, *images[2:]]
    captions = [[4 + place] for place in range(len(mixed))]
    seen = Study(captioner, None).run_model(lambda _, batch: batch, mixed, captions)
    for example, caption, row in zip(mixed, captions, seen, strict=True):
        regions = len(example.features)
        assert len(row.features) < regions + 4
        np.testing.assert_array_equal(row.features[:regions], example.features)
        assert row.captions[0, 0] == caption[0]


def test_other_words_are_obeyed_without_another_compilation(captioner, images, monkeypatch):
    for text in captioner.caption(images, prefix="Its old", banned_words=["dog"], min_words=4):
        assert text.startswith("its old ")
        assert len(text.split()) >= 4
        assert "dog" not in text
    captioner.sample(images, top_p=0.9, min_words=1)

    monkeypatch.setattr(sfa_jax.SFA, "step", lambda *_: pytest.fail("it was traced again"))
    for text in captioner.caption(images, banned_words=["a dog", "a cat", "cow", "fox"]):
        assert not any(banned in text for banned in ("a dog", "a cat", "cow", "fox"))
    for texts in captioner.sample(images, temperature=2, top_p=0.5, seed=7, prefix="far"):
        assert [text.split()[0] for text in texts] == ["far"] * 5


def test_the_runs_no_repeat_setting_is_the_default(captioner, images, monkeypatch):
    monkeypatch.setitem(captioner.config.decode, "no_repeat_ngram_size", 1)
    with pytest.raises(UserError, match="repeats 'a'"):
        captioner.caption(images, prefix="a a")
    assert captioner.caption(images, prefix="a a", no_repeat_ngram_size=0)[0].startswith("a a")


@pytest.mark.parametrize("search", ["greedy", "beam", "sample"])
def test_a_dead_end_is_an_error_and_not_a_short_caption(captioner, images, search):
    words = captioner.schema.vocabulary.known_words[UNKNOWN + 1 :]
    only_one_a = {"banned_words": [*(set(words) - {"a"}), "a a"], "min_words": 2}
    with pytest.raises(UserError, match="no caption that meets the constraints for image 0"):
        if search == "sample":
            captioner.sample(images, top_p=0.9, **only_one_a)
        else:
            captioner.caption(images, beam_size=1 if search == "greedy" else None, **only_one_a)


def test_a_callback_can_treat_each_image_on_its_own(captioner, images):
    def start_with(first_tokens, log_probs, state):
        wanted = jnp.arange(log_probs.shape[-1]) == first_tokens[state.batch.rows, None, None]
        return jnp.where(wanted | (state.position > 0), log_probs, -jnp.inf)

    words = (["dog", "far", "old"] * 4)[: len(images)]
    tokens = jnp.array(captioner.schema.vocabulary.encode(words))
    found = captioner.caption(images, logit_callback=jax.tree_util.Partial(start_with, tokens))
    assert [text.split()[0] for text in found] == words
    with pytest.raises(UserError, match="logit_callback returned the shape"):
        captioner.caption(images, logit_callback=lambda log_probs, state: log_probs[0, 0])


def test_samples_follow_the_seed_and_the_images_index(captioner, images):
    options = {"top_p": 0.99, "min_words": 1}
    drawn = captioner.sample([images[0]] * 11, **options)
    assert len(set(map(tuple, drawn))) == 11  # in the second batch too
    assert captioner.sample([images[0]] * 11, **options) == drawn
    assert captioner.sample([images[0]] * 11, seed=1, **options) != drawn
    # So many samples take smaller batches.
    assert [texts[:5] for texts in captioner.sample([images[0]] * 11, count=64, **options)] == drawn
    greedy = [[text] * 5 for text in captioner.caption(images, beam_size=1, min_words=1)]
    assert captioner.sample(images, top_p=1e-6, min_words=1) == greedy
    assert captioner.sample(images, temperature=0.001, **options) == greedy


def test_log_probability_is_that_of_the_hypotheses(captioner, images):
    for min_words in (1, MAX_WORDS):  # with an end token, and cut at the limit
        beams = captioner.hypotheses(images, count=2, min_words=min_words)
        texts, expected = zip(*(beam[1] for beam in beams), strict=True)
        assert captioner.log_probability(images, texts) == pytest.approx(expected, abs=1e-4)


def test_log_probability_takes_rare_words_and_long_captions(captioner, images):
    long = "a dog runs very far from its home"
    found = captioner.log_probability([images[0]] * 3, ["A okapi.", long, ""])

    vocabulary = captioner.schema.vocabulary
    rows = [[*vocabulary.encode(["a"]), UNKNOWN, END], vocabulary.encode(long.split())]
    batch = collate(images[:1], range(1), Shape(4), captioner.schema, captioner.inputs)
    batch = batch._replace(captions=np.array([[rows[0] + [PAD] * 5, rows[1]]]))
    masses = np.exp(np.asarray(jax.jit(captioner.model.__call__)(batch)[0], float))
    for row, by_position, value in zip(rows, masses, found, strict=False):
        expected = 0
        for position, (token, mass) in enumerate(zip(row, by_position, strict=False)):
            special = [] if token == UNKNOWN else [PAD, START, UNKNOWN, *[END] * (position == 0)]
            expected += np.log(mass[token] / np.delete(mass, special).sum())
        assert value == pytest.approx(expected, abs=1e-4)
    assert found[2] == -np.inf


def test_an_ensembles_log_probability_is_that_of_its_beam():
    models = [tiny_model("sfa", seed) for seed in range(2)]

    @jax.jit
    def both_ways(batch):
        found = beam_search(models, batch, max_words=MAX_WORDS, beam_size=2, count=2)
        return found.log_probabilities, log_probability(
            models, batch._replace(captions=found.tokens)
        )

    np.testing.assert_allclose(*both_ways(random_batch()), atol=1e-4)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("sample", {"count": 2.5}, "number of samples is 2.5"),
        ("sample", {"temperature": 0}, "temperature is 0"),
        ("sample", {"top_p": 90}, "top_p is 90"),
        ("sample", {"seed": -1}, "seed is -1"),
        ("log_probability", {"captions": "a dog"}, "list of captions"),
        ("log_probability", {"captions": ["a dog"]}, "11 images and 1 captions"),
        ("log_probability", {"captions": [["a dog"]] * 11}, "Caption 0 is a list"),
        ("log_probability", {"captions": ["a " * 257] * 11}, "257 words"),
    ],
)
def test_mistakes_are_named(captioner, images, method, options, message):
    with pytest.raises(UserError, match=message):
        getattr(captioner, method)(images, **options)
