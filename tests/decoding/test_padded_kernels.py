import jax.numpy as jnp
import numpy as np
from flax import nnx

from caption_core.decoding.stepper import _ready_to_repeat


def test_a_gpus_padded_kernel_gives_the_same_outputs(monkeypatch):
    layer, x = nnx.Linear(3, 5, dtype=jnp.float32, rngs=nnx.Rngs(0)), np.eye(3, dtype=np.float32)
    monkeypatch.setattr("input_pipeline.target._device_kind", lambda: "GPU")
    padded = _ready_to_repeat(layer)
    assert padded.dot_general is not layer.dot_general
    np.testing.assert_allclose(padded(x), layer.kernel[...], rtol=1e-6)
