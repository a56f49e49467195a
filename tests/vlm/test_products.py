"""The CPU's ways of doing less: 16-bit tiles, no padding, and like tokens once."""

from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import caption_core
from caption_core.modeling.model import weights_of
from caption_core.testing.synthetic import schema_for, synthetic_batch
from input_pipeline.text.vocabulary import END, UNKNOWN
from tests.support import relative_error
from tests.vlm.test_model import config_of
from vlm_jax.frozen_matrix import FrozenMatrix, Types
from vlm_jax.packing import Packing, first_alike


def traced_for(kind):
    return mock.patch("input_pipeline.target._device_kind", lambda: kind)


@pytest.mark.parametrize(
    ("kind", "published", "multiplied", "bytes_each", "error"),
    [
        ("cpu", "bfloat16", "float32", 2, 1e-5),
        ("cpu", "float32", "float32", 4, 1e-5),
        ("cpu", "float32", "bfloat16", 2, 1e-2),
        ("GPU", "bfloat16", "float16", 2, 1e-3),
    ],
)
def test_a_frozen_matrix_multiplies_as_numpy_does(kind, published, multiplied, bytes_each, error):
    random, outputs = np.random.default_rng(0), 3 * 192 - 5
    weights = random.normal(size=(2, outputs, 10)).astype(jnp.dtype(published))
    x, d = (random.normal(size=(11, size)).astype(np.float32) for size in (10, outputs))
    with traced_for(kind):
        matrix = FrozenMatrix(*weights.shape, Types(jnp.dtype(published), jnp.dtype(multiplied)))
    matrix.tiles.set_value(jnp.asarray(matrix.tiled(weights)))
    assert matrix.tiles.dtype.itemsize == bytes_each
    weights = weights.astype(float)

    y, pull_back = jax.vjp(jax.jit(lambda x: matrix(x, jnp.int32(1), jnp.int32(4))), x)
    assert relative_error(y[:4], x[:4] @ weights[1].T) < error
    assert relative_error(pull_back(d)[0][:4], d[:4] @ weights[1]) < error
    assert not y[5:].any()
    assert relative_error(matrix(x, 1), x @ weights[1].T) < error  # enough rows for whole tiles
    for size in (1e-9, 1e9):  # past float16's range
        assert relative_error(pull_back(size * d)[0][:4], size * d[:4] @ weights[1]) < error
    rows = np.array([0, 70, outputs - 1])
    assert relative_error(matrix.rows(rows), weights[0, rows]) < error


def test_captions_that_begin_alike_share_their_rows():
    tokens = np.array([[[5, 6, 7, 0], [5, 6, 8, 9], [4, 6, 7, 0]], [[5, 6, 0, 0]] * 3])
    packing = Packing.of(tokens > 0, first_alike(tokens))
    assert packing.needed == len({(b, *tokens[b, c, : t + 1]) for b, c, t in np.argwhere(tokens)})
    assert (packing.rows < packing.needed)[tokens > 0].all()
    again = packing.unpack(packing.pack(jnp.array(tokens[..., None])))[..., 0]
    np.testing.assert_array_equal(again, tokens)


@pytest.mark.parametrize("adapt_prompt", [False, True])
def test_a_cpu_and_an_accelerator_learn_and_write_the_same(family, adapt_prompt):
    schema, config = schema_for(family), config_of(adapt_prompt=adapt_prompt)
    batch = synthetic_batch(["features"], schema=schema)
    batch.captions[0, 1] = batch.captions[0, 0]
    batch.captions[2, 1, :2] = batch.captions[2, 0, :2]

    def run(weights, model):
        def loss(weights):
            tuned = caption_core.with_weights(model, weights)
            return family.objective(config)(tuned, batch, None).loss

        def among_three(log_probs, _):  # so that samples often begin alike, and end soon
            tokens = jnp.array([END, UNKNOWN + 1, UNKNOWN + 2])
            return (log_probs - jnp.inf).at[..., tokens].set(log_probs[..., tokens] / 9)

        tuned = caption_core.with_weights(model, weights)
        rules = {"max_words": 6, "logit_callback": among_three}
        samples = caption_core.sample(tuned, batch, jax.random.key(0), **rules)
        beams = caption_core.beam_search(tuned, batch, beam_size=3, count=2, **rules)
        return jax.grad(loss)(weights), beams.scores[:, :2], samples

    found = []
    for kind in ("cpu", "GPU"):
        with traced_for(kind):
            model = family.new_model(config, schema)
            weights = {name: weight + 0.05 for name, weight in weights_of(model).items()}
            found.append(jax.jit(lambda *arguments: run(*arguments))(weights, model))
    (*ours, samples), (*plain, plain_samples) = found
    assert max(map(relative_error, ours, plain)) < 1e-3
    np.testing.assert_array_equal(samples, plain_samples)
