import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import sfa_jax
import tcic_jax
from caption_core import TrainState
from caption_core.runtime.devices import Devices
from caption_core.training.optimizer import make_optimizer, make_schedule, weights_to_validate
from caption_core.training.stage import Stage
from tests.support import tiny_config


def test_tcics_rate_warms_up_for_a_thousand_steps_and_falls_to_nothing():
    rate = make_schedule(tcic_jax.get_config("tcic_coco").xe, 10_000, 616)
    found = [rate(step) for step in (0, 499, 999, 1000, 5500, 10_000)]
    np.testing.assert_allclose(found, [1e-6, 5e-4, 1e-3, 1e-3, 5e-4, 0], rtol=1e-5)


def test_sfas_rate_falls_by_a_fifth_every_three_epochs():
    rate = make_schedule(sfa_jax.get_config("sfa_coco").xe, 3000, 100)
    found = [rate(step) for step in (0, 299, 300, 600)]
    np.testing.assert_allclose(found, [5e-4, 5e-4, 4e-4, 3.2e-4], rtol=1e-5)


@pytest.mark.parametrize("least", [0, 50])
def test_a_small_datasets_epochs_are_stretched_to_the_least_steps(least, tiny_dataset):
    changes = {"xe__steps": None, "xe__epochs": 3.0, "eval_every": 0, "min_epoch_steps": least}
    config = tiny_config("sfa", tiny_dataset, **changes)
    stage = Stage("xe", config, sfa_jax.FAMILY, tiny_dataset, Devices(count=1))
    epoch = least or stage.plan.steps_per_epoch
    assert (stage.steps, stage.eval_every) == (3 * epoch, epoch)


@pytest.mark.parametrize("steps", [1, 2, 7])
def test_every_step_of_a_short_stage_learns(steps):
    rate = make_schedule(tcic_jax.get_config().xe, steps, 100)
    assert all(0 < rate(step) <= 1.001e-3 for step in range(steps))


@pytest.mark.parametrize(("share", "steps"), [(0.1, 100), (0.25, 100), (1.0, 100), (0.5, 20)])
def test_the_average_is_over_the_stated_share_of_the_stage(share, steps):
    settings = sfa_jax.get_config().xe
    settings.average = share
    optimizer, weights = make_optimizer(settings, lambda _: 1.0, 100), {"w": jnp.zeros(())}
    state, update = optimizer.init(weights), jax.jit(optimizer.update)
    for _ in range(steps):  # under a constant gradient, Adam moves by its rate
        updates, state = update({"w": -jnp.ones(())}, state, weights)
        weights = optax.apply_updates(weights, updates)
    # A plain mean until the window is full, and then an exponential one.
    window = min(steps, round(100 * share))
    expected = np.arange(1, window + 1).mean()
    for value in range(window + 1, steps + 1):
        expected += (value - expected) / window
    average = weights_to_validate(TrainState(weights, state, steps, None))
    assert average["w"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("decayed", "left"), [("all", 0.9), ("kernels", 1.0)])
def test_weight_decay_can_spare_all_but_kernels(decayed, left):
    settings = sfa_jax.get_config().xe
    settings.update(weight_decay=0.1, weight_decay_on=decayed)
    weights = dict.fromkeys(["a.kernel", "a.bias", "norm.scale", "words.embedding"], jnp.ones(()))
    optimizer = make_optimizer(settings, lambda _: 1.0, 100)
    updates, _ = optimizer.update(dict.fromkeys(weights, 0.0), optimizer.init(weights), weights)
    expected = dict.fromkeys(weights, left) | {"a.kernel": 0.9}
    assert optax.apply_updates(weights, updates) == pytest.approx(expected)
