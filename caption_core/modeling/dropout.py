"""Dropout whose mask costs next to nothing."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32


class Dropout:
    """The dropout of one forward pass: each call draws a new mask. With no key, it does nothing.

    Masks come from a keyed hash of each element's index, which XLA fuses into the surrounding
    arithmetic; on a CPU, `jax.random.bernoulli` costs more than a small layer does. Calls are
    counted while tracing, so a call inside a scan would repeat its mask: see `for_turn`.

    Args:
      key: Fixes every mask of the pass.
    """

    def __init__(self, key: Array | None = None) -> None:
        self._key = None if key is None else jax.random.key_data(key)
        self._calls = 0

    def __call__(self, x: Array, rate: float) -> Array:
        """Zero each element with probability `rate`, and divide the others by 1 - rate."""
        if self._key is None or rate == 0:
            return x
        return _drop(x, self._next_salt(self._key), rate)

    def by_position(self, x: Float[Array, "*n T D"], rate: float) -> Float[Array, "*n T D"]:
        """The same, but a position's mask does not depend on how many positions follow it."""
        return jnp.moveaxis(self(jnp.moveaxis(x, -2, 0), rate), 0, -2)

    def for_turn(self, turn: Array) -> "Dropout":
        """A dropout for the inside of a loop, whose masks differ from one `turn` to the next."""
        inner = Dropout()
        if self._key is not None:
            inner._key = _mix(self._next_salt(self._key) ^ turn.astype(jnp.uint32))
        return inner

    def _next_salt(self, key: Array) -> Array:
        self._calls += 1
        return _mix(key + _mix(jnp.uint32(self._calls)))


NO_DROPOUT = Dropout()


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _drop(x: Array, salt: UInt32[Array, " 2"], rate: float) -> Array:
    index = jax.lax.iota(jnp.uint32, x.size).reshape(x.shape)
    keep = _mix(_mix(index + salt[0]) ^ salt[1]) >= jnp.uint32(int(rate * 2**32))
    return jnp.where(keep, x * (1 / (1 - rate)), 0)


@_drop.defjvp
def _drop_tangent(rate: float, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """The barrier hides from XLA that the masks are equal, so it hashes again and stores none."""
    x, salt = primals
    return _drop(x, salt, rate), _drop(tangents[0], jax.lax.optimization_barrier(salt), rate)


def _mix(x: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """MurmurHash3's finaliser: each input bit flips about half of the output bits."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
