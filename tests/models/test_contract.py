"""Both families keep the contract that `check_family` tests, and more."""

import jax
import numpy as np
import optax
import pytest

from caption_core import Dropout, TrainState, check_family, make_xe_step
from tests.support import OBJECTIVES, PACKAGES, random_batch, tiny_model

pytestmark = pytest.mark.parametrize("family", ["tcic", "sfa"])
MODELS = {
    "tcic": {"width": 8, "feed_forward": 8, "heads": 2, "encoder_layers": 1, "decoder_layers": 2},
    "sfa": {"hidden_size": 8, "embedding_size": 8, "attention_size": 8, "mean_feature": True},
}


def test_the_family_keeps_the_contract(family):
    config = PACKAGES[family].get_config()
    config.model.update(MODELS[family])
    check_family(PACKAGES[family].FAMILY, config)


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
