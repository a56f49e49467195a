"""What every model must do."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from caption_core import Dropout, TrainState, make_xe_step
from caption_core.modeling.model import shift_right
from input_pipeline.text.vocabulary import PAD
from tests.support import OBJECTIVES, random_batch, rows_of, tiny_model

pytestmark = pytest.mark.parametrize("family", ["tcic", "sfa"])


def test_padding_and_other_images_change_nothing(family):
    model = tiny_model(family, **({"mean_feature": True} if family == "sfa" else {}))
    run = jax.jit(lambda batch: (model(batch), OBJECTIVES[family](model, batch, None).loss))
    alone = rows_of(random_batch(), [2])
    logits, loss = run(alone)

    def widened(array, junk, axis=1):
        return np.concatenate([array, np.full_like(array, junk)], axis=axis)

    crowd = rows_of(random_batch(), [0, 2, 1])
    crowd.captions[[0, 2]] = PAD
    crowd = crowd._replace(
        features=widened(crowd.features, 99),
        boxes=widened(crowd.boxes, 0.7),
        labels=widened(crowd.labels, 1),
        region_mask=widened(crowd.region_mask, False),
        relations=widened(crowd.relations, 1),
        relation_mask=widened(crowd.relation_mask, False),
        captions=widened(widened(crowd.captions, PAD), PAD, axis=2),
    )
    crowd_logits, crowd_loss = run(crowd)
    np.testing.assert_allclose(crowd_logits[1, :2, : logits.shape[2]], logits[0], atol=2e-5)
    assert crowd_loss == pytest.approx(float(loss), rel=1e-5)


def test_cached_steps_equal_teacher_forcing(family):
    model = tiny_model(family, **({"decoder_layers": 2} if family == "tcic" else {}))

    @jax.jit
    def both_ways(batch):
        memory = model.encode(batch)

        def step(carry, inputs):
            return model.step(memory, carry, *inputs)[::-1]

        previous = jnp.moveaxis(shift_right(batch.captions), 2, 0)
        carry = model.start(memory, *batch.captions.shape[1:])
        _, stepped = jax.lax.scan(step, carry, (previous, jnp.arange(len(previous))))
        return jnp.moveaxis(stepped, 0, 2), model.logits(memory, batch.captions)

    np.testing.assert_allclose(*both_ways(random_batch()), atol=2e-5)


def test_dropout_follows_its_key_and_zero_turns_all_of_it_off(family):
    def logits_by_key(rate):
        run = jax.jit(lambda key: tiny_model(family, dropout=rate)(random_batch(), Dropout(key)))
        return [run(jax.random.key(seed)) for seed in (0, 0, 1)]

    first, again, other = logits_by_key(0.3)
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    first, _, other = logits_by_key(0.0)
    assert np.array_equal(first, other)


def test_bfloat16_computes_in_bfloat16_and_keeps_weights_and_loss_in_float32(family):
    model, batch, optimizer = tiny_model(family, dtype="bfloat16"), random_batch(), optax.adam(0.01)
    assert (
        jax.eval_shape(lambda: model.states(model.encode(batch), batch.captions)).dtype
        == "bfloat16"
    )
    assert jax.eval_shape(lambda: model(batch)).dtype == "float32"

    step = jax.jit(make_xe_step(model, OBJECTIVES[family], optimizer), donate_argnums=0)
    state, first = step(TrainState.create(model, optimizer, jax.random.key(0)), batch)
    for _ in range(10):
        state, last = step(state, batch)
    exact = jax.jit(lambda: OBJECTIVES[family](tiny_model(family), batch, None))()
    assert first["loss"] == pytest.approx(float(exact.loss / exact.divisor), rel=0.02)
    assert last["loss"] < 0.95 * first["loss"]
    assert {str(x.dtype) for x in [last["loss"], *state.weights.values()]} == {"float32"}
