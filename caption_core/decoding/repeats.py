"""How the training captions repeat themselves, so that a model may do as much and no more."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, UInt32

_SIZES = range(2, 17)
_HABIT_SHARE = 0.02  # of the captions that hold a run of words, those that must repeat it
_MOST_REFUSED = 0.1  # of the training captions
_HASH_BASE = 2_654_435_761


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Repeats:
    """A run of `size` tokens may occur once in a caption, unless it is listed here.

    A run may follow itself at once, as in "and white and white", only if that is listed too.
    So it is with a single token, as in "white white".

    Attributes:
      size: 2, or more for captions that repeat many pairs, as paragraphs and characters do.
      keys: The listed runs' hashes, in order.
      limits: How often each may occur.
    """

    size: int = dataclasses.field(metadata={"static": True})
    keys: UInt32[Array | np.ndarray, " listed"]
    limits: Int[Array | np.ndarray, " listed"]

    @classmethod
    def learn(cls, captions: Sequence[Sequence[int]]) -> "Repeats":
        """Takes the least size at which nearly all of the captions keep the rule."""
        for size in _SIZES:
            counts = [_count_runs(caption, size) for caption in captions]
            limits = _habits(counts)
            refused = sum(any(n > limits.get(run, 1) for run, n in c.items()) for c in counts)
            if refused <= _MOST_REFUSED * len(captions):
                break
        # A pair's hash is taken, so a token that may follow itself is listed alone.
        limits |= {run[:1]: 2 for run in _echoes(captions, 1)} | _echoes(captions, size)
        keys = np.array([hash_of(np.array(run, np.uint32)) for run in limits], np.uint32)
        order = np.argsort(keys)
        return cls(size, keys[order], np.array(list(limits.values()), np.int32)[order])

    def document(self) -> dict[str, Any]:
        return vars(self) | {"keys": self.keys.tolist(), "limits": self.limits.tolist()}

    @classmethod
    def of_document(cls, document: dict[str, Any]) -> "Repeats":
        keys, limits = np.array(document["keys"], np.uint32), np.array(document["limits"], np.int32)
        return cls(document["size"], keys, limits)

    def limit_of(self, runs: Int[Array, "*n size"]) -> Int[Array, "*n"]:
        if not len(self.keys):
            return jnp.ones(runs.shape[:-1], jnp.int32)
        keys, wanted = jnp.asarray(self.keys), hash_of(runs.astype(jnp.uint32))
        places = jnp.minimum(jnp.searchsorted(keys, wanted), len(keys) - 1)
        return jnp.where(keys[places] == wanted, jnp.asarray(self.limits)[places], 1)


def _count_runs(caption: Sequence[int], size: int) -> collections.Counter[tuple[int, ...]]:
    return collections.Counter(zip(*(caption[n:] for n in range(size)), strict=False))


def _habits(counts: Sequence[collections.Counter[tuple[int, ...]]]) -> dict[tuple[int, ...], int]:
    """For each run that people repeat, the most times that a fair share of its captions reach."""
    holders = collections.Counter(run for caption in counts for run in caption)
    reached = collections.Counter(
        (run, times)
        for caption in counts
        for run, n in caption.items()
        for times in range(2, n + 1)
    )
    return {
        run: times
        for (run, times), captions in sorted(reached.items())
        if captions >= max(2, _HABIT_SHARE * holders[run])
    }


def _echoes(captions: Sequence[Sequence[int]], size: int) -> dict[tuple[int, ...], int]:
    """Each run, twice over, that a fair share of its captions say twice over."""
    holders = collections.Counter(run for caption in captions for run in _count_runs(caption, size))
    doubles = (run for caption in captions for run in _count_runs(caption, 2 * size))
    echoes = collections.Counter(run for run in doubles if run[:size] == run[size:])
    return {run: 2 for run, n in echoes.items() if n >= max(2, _HABIT_SHARE * holders[run[:size]])}


def hash_of(runs: Any) -> Any:
    """In NumPy or JAX. A rare collision lets one more run be repeated."""
    powers = np.cumprod(np.full(runs.shape[-1], _HASH_BASE, np.uint32), dtype=np.uint32)
    return (runs * powers).sum(axis=-1, dtype=np.uint32)
