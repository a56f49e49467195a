"""Dynamic loss scaling, which keeps float16's gradients inside its narrow range."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

# The loss that is scaled is a sum over tokens, so a large batch may need a scale below 1.
_LOWEST, _HIGHEST = 2.0**-12, 2.0**15
_STEPS_TO_DOUBLE = 200


class LossScale(NamedTuple):
    loss_scale: Any = np.float32(16)
    steady_steps: Any = np.int32(0)  # since it last changed


def loss_scaling() -> optax.GradientTransformation:
    """Chain this into the optimiser of a float16 model. It changes no update.

    The steps then multiply the loss by a scale that they keep in the optimiser's state, and divide
    the gradient by it. An overflow skips the update and halves the scale; 200 steps with none
    double it.
    """
    return optax.GradientTransformation(
        lambda weights: LossScale(*map(jnp.asarray, LossScale())),
        lambda updates, state, weights=None: (updates, state),
    )


def loss_scale_of(optimizer_state: Any) -> Float[Array, ""] | None:
    return optax.tree.get(optimizer_state, "loss_scale")


def adjust_loss_scale(
    optimizer_state: Any, loss: Float[Array, ""], gradient_norm: Float[Array, ""]
) -> tuple[Any, Bool[Array, ""]]:
    """The state for the next step, and whether the scale is to blame for this one's gradient."""
    scale, steady_steps = optax.tree.get(optimizer_state, "LossScale")
    overflowed = jnp.isfinite(loss) & ~jnp.isfinite(gradient_norm) & (scale > _LOWEST)
    steady_steps = jnp.where(overflowed, 0, steady_steps + 1)
    factor = jnp.where(overflowed, 0.5, jnp.where(steady_steps == _STEPS_TO_DOUBLE, 2, 1))
    adjusted = LossScale(jnp.minimum(scale * factor, _HIGHEST), steady_steps % _STEPS_TO_DOUBLE)
    return optax.tree.set(optimizer_state, **adjusted._asdict()), overflowed
