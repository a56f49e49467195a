"""float16 and its loss scale."""

import jax
import numpy as np
import optax
import pytest

from caption_core import TrainState, loss_scaling, make_xe_step
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.training.loss_scale import adjust_loss_scale
from tests.support import OBJECTIVES, PACKAGES, random_batch, read_log, tiny_config, tiny_model


def test_the_scale_leaves_the_update_alone_and_an_overflow_halves_it():
    def stepper(dtype, optimizer):
        model = tiny_model("tcic", dtype=dtype)
        step = jax.jit(make_xe_step(model, OBJECTIVES["tcic"], optimizer))
        state = TrainState.create(model, optimizer, jax.random.key(0))
        return state, lambda state: step(state, random_batch())

    def change(after):
        return np.concatenate([(after.weights[k] - w).ravel() for k, w in start.weights.items()])

    start, exact_step = stepper("float32", optax.sgd(1.0))
    exact = change(exact_step(start)[0])
    state, step = stepper("float16", optax.chain(loss_scaling(), optax.sgd(1.0)))
    assert np.linalg.norm(change(step(state)[0]) - exact) < 0.02 * np.linalg.norm(exact)

    too_high = optax.tree.set(state.optimizer_state, loss_scale=np.float32(2**15))
    after, metrics = step(state._replace(optimizer_state=too_high))
    assert metrics["skipped"] and metrics["overflowed"]
    assert not change(after).any()
    assert optax.tree.get(after.optimizer_state, "loss_scale") == 2**14


def test_the_scale_doubles_when_steady_and_is_not_blamed_for_ever():
    adjust, state = jax.jit(adjust_loss_scale), (loss_scaling().init({}),)
    scales = []
    for _ in range(400):
        state, _ = adjust(state, 1.0, 1.0)
        scales.append(float(state[0].loss_scale))
    assert scales == [16] * 199 + [32] * 200 + [64]
    assert not adjust(state, np.nan, np.nan)[1]

    blamed = []
    for _ in range(20):
        state, overflowed = adjust(state, 1.0, np.inf)
        blamed.append(bool(overflowed))
    assert blamed == [True] * 18 + [False] * 2


def test_a_float16_run_resumes_exactly(tiny_dataset, tmp_path):
    class Stop(Exception):
        pass

    def stop_midway(record):
        if record["step"] > 10:
            raise Stop

    def train(name, **options):
        config = tiny_config("sfa", tiny_dataset, dtype="float16")
        PACKAGES["sfa"].train(config, tmp_path / name, **options)
        scales = [r["loss_scale"] for r in read_log(tmp_path / name) if "loss" in r]
        return scales, Checkpoints(RunFolder(tmp_path / name)).best("rl").weights

    with pytest.raises(Stop):
        train("stopped", callbacks=[stop_midway])
    np.testing.assert_equal(train("stopped"), train("whole"))
