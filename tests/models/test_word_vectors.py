"""Weights that start from the words' vectors, on synthetic photos that each show one word."""

import collections
import dataclasses
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest
from flax import nnx

import sfa_jax
import tcic_jax
from caption_core.modeling.model import shift_right
from caption_core.modeling.word_vectors import WordPrior, WordVectors
from caption_core.training import first_weights
from input_pipeline.data.batch import Shape, collate
from input_pipeline.encoders import loading
from input_pipeline.photos.extractor import NAME
from sfa_jax.extended import ExtendedSFA
from tests.support import FEATURES, tiny_config, write_dataset

SPECIAL = 4


def synthetic_words(size, width):
    """The photo in row n is the word SPECIAL + n, with an offset that all photos share."""
    vectors = np.random.default_rng(0).normal(size=(size, width)).astype(np.float32)
    vectors[:SPECIAL] = 0
    return WordVectors(vectors, np.ones(size), vectors[SPECIAL:] + 3), vectors[SPECIAL:]


def test_the_prior_adds_each_words_likeness_to_the_photo_times_the_gate():
    words, vectors = synthetic_words(20, 32)
    prior, output = WordPrior(32, 3, 24, nnx.Rngs(0)), nnx.Linear(27, 20, rngs=nnx.Rngs(0))
    prior.start_from(words, output)
    prior.gate.kernel[...] += 1
    states = np.random.default_rng(1).normal(size=(16, 2, 3)).astype(np.float32)
    added = output(prior(states, prior.gist(words.photos))) - output(prior(states, None))

    centred = vectors - vectors.mean(axis=0)
    likeness = centred @ centred.T / np.linalg.norm(centred, axis=1)
    likeness = np.pad(likeness / likeness.std(), [(0, 0), (SPECIAL, 0)])
    gate = 2 / (1 + np.exp(-states.sum(axis=-1, keepdims=True)))
    np.testing.assert_allclose(added, gate * 1.5 * likeness[:, None], atol=2e-3)


def test_only_the_commonest_words_are_embedded_and_each_keeps_its_row(tmp_path, monkeypatch):
    dataset = write_dataset(tmp_path / "data", train=5, recipe={"name": NAME})
    words, asked, found = dataset.schema.vocabulary.known_words, [], []

    def embed_words(some):
        asked.extend(some)
        return np.outer([words.index(word) for word in asked], np.ones(FEATURES))

    encoder = SimpleNamespace(text=SimpleNamespace(embed_words=embed_words))
    monkeypatch.setattr(first_weights, "Extractor", mock.Mock())
    monkeypatch.setattr(loading, "is_siglip", lambda folder: True)
    monkeypatch.setattr(loading, "load_encoder", lambda folder: encoder)
    monkeypatch.setattr(first_weights, "_WORDS_TO_EMBED", 3)  # so the five images set the number
    monkeypatch.setattr(first_weights, "WordVectors", lambda vectors, *_: found.append(vectors))
    monkeypatch.setattr(ExtendedSFA, "start_from_words", lambda *_: None)
    config = tiny_config("sfa", dataset, word_vectors=True)
    first_weights.first_weights(config, sfa_jax.FAMILY, dataset)

    texts = [text for index in dataset.indices("train") for text in dataset.captions(index)]
    counts = collections.Counter(" ".join(texts).lower().replace(".", "").split())
    assert len(words) - SPECIAL > 5
    assert [counts[word] for word in asked] == [count for _, count in counts.most_common(5)]
    assert found[0][:, 0].tolist() == [row * (word in asked) for row, word in enumerate(words)]


@pytest.mark.parametrize(("package", "prior"), [(tcic_jax, 0), (tcic_jax, 32), (sfa_jax, 32)])
def test_an_untrained_model_favours_the_word_that_its_photo_shows(tiny_dataset, package, prior):
    config = package.get_config(f"{package.FAMILY.name}_small")
    config.model.update({"width": 16} if package is tcic_jax else {"hidden_size": 16})
    config.model.word_prior = prior
    sources = {**tiny_dataset.schema.sources, "features": {"name": NAME}}
    schema = dataclasses.replace(tiny_dataset.schema, sources=sources, feature_size=64)
    words, vectors = synthetic_words(schema.vocabulary.size, 64)
    words.photos = vectors
    model = package.FAMILY.build_model(config, schema, nnx.Rngs(0))
    model.start_from_words(words)

    one = tiny_dataset[0]
    examples = [
        dataclasses.replace(one, features=np.tile(row, (len(one.features), 1))) for row in vectors
    ]
    shape, rows = Shape(len(one.features), len(one.relations), (1, 2)), range(len(examples))
    batch = collate(examples, rows, shape, schema, package.FAMILY.inputs(config, schema))
    batch.captions[:] = SPECIAL

    @nnx.jit
    def both_ways(model):
        memory = model.encode(batch)
        first = shift_right(batch.captions)[..., 0]
        return model(batch)[:, 0, 0], model.step(memory, model.start(memory, 1, 2), first, 0)[0][
            :, 0
        ]

    forced, stepped = jax.device_get(both_ways(model))
    np.testing.assert_allclose(stepped, forced, atol=1e-4)
    gains = (forced - forced.mean(axis=0))[:, SPECIAL:]
    # By chance this is 0, give or take 0.27.
    assert np.mean(gains.diagonal() / gains.std(axis=1)) > 1
