"""A `pmap` loop of one's own, with a reward written in Python.

python -m sfa_jax.main --config sfa_demo
python examples/own_pmap_loop.py runs/sfa_demo runs/sfa_demo/synthetic_data
"""

import sys

import jax
import numpy as np
import optax

import sfa_jax
from caption_core import TrainState, make_policy_gradient_step, sample, with_weights
from input_pipeline import Batch, Dataset


def reward(caption: str) -> float:
    """Anything that Python can compute. This one likes captions of three words."""
    return -abs(len(caption.split()) - 3)


def main(run: str, dataset: str) -> None:
    captioner, devices = sfa_jax.load(run), jax.local_device_count()
    model, vocabulary = captioner.model, captioner.schema.vocabulary
    optimizer = optax.adam(5e-3)

    @jax.pmap
    def draw(state: TrainState, batch: Batch) -> jax.Array:
        policy = with_weights(model, state.weights)
        return sample(policy, batch, state.step_key, max_words=captioner.config.data.max_words)

    step = make_policy_gradient_step(model, optimizer, axis_name="data")
    update = jax.pmap(step, axis_name="data", donate_argnums=0)
    state = TrainState.create(model, optimizer, jax.random.PRNGKey(0))
    state = jax.tree.map(lambda x: np.stack([x] * devices), state)

    batches = Dataset(dataset).batches(
        batch_size=16, stage="rl", stop_step=41, multiple=devices, loader="numpy"
    )
    for number, batch in enumerate(batches):
        batch = jax.tree.map(lambda x: np.stack(np.split(x, devices)), batch)
        samples = draw(state, batch)
        rewards = np.apply_along_axis(lambda ids: reward(vocabulary.decode(ids)), -1, samples)
        state, metrics = update(state, batch, samples, rewards.astype(np.float32))
        if number % 10 == 0:
            print(f"step {number}: reward {np.asarray(metrics['reward'])[0]:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
