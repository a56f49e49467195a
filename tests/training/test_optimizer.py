import jax.numpy as jnp
import numpy as np
import optax
import pytest

import sfa_jax
import tcic_jax
from caption_core import TrainState
from caption_core.training.optimizer import make_optimizer, make_schedule, weights_to_validate


def test_tcics_rate_warms_up_for_a_thousand_steps_and_falls_to_nothing():
    rate = make_schedule(tcic_jax.get_config("tcic_coco").xe, 10_000, 616)
    found = [rate(step) for step in (0, 499, 999, 1000, 5500, 10_000)]
    np.testing.assert_allclose(found, [1e-6, 5e-4, 1e-3, 1e-3, 5e-4, 0], rtol=1e-5)


def test_sfas_rate_falls_by_a_fifth_every_three_epochs():
    rate = make_schedule(sfa_jax.get_config("sfa_coco").xe, 3000, 100)
    found = [rate(step) for step in (0, 299, 300, 600)]
    np.testing.assert_allclose(found, [5e-4, 5e-4, 4e-4, 3.2e-4], rtol=1e-5)


@pytest.mark.parametrize("steps", [1, 2, 7])
def test_every_step_of_a_short_stage_learns(steps):
    rate = make_schedule(tcic_jax.get_config().xe, steps, 100)
    assert all(0 < rate(step) <= 1.001e-3 for step in range(steps))


def test_averaged_weights_trail_by_the_stated_share_of_the_stage():
    settings = sfa_jax.get_config().xe
    settings.average = 0.1
    optimizer, weights = make_optimizer(settings, lambda _: 1.0, 100), {"w": jnp.zeros(())}
    state = optimizer.init(weights)
    for _ in range(150):  # under a constant gradient, Adam moves by its rate
        updates, state = optimizer.update({"w": -jnp.ones(())}, state, weights)
        weights = optax.apply_updates(weights, updates)
    average = weights_to_validate(TrainState(weights, state, 150, None))
    assert weights["w"] - average["w"] == pytest.approx(9, abs=0.1)
