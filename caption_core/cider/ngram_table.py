"""How many images' references hold each n-gram, as a hash table that a compiled step can read."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from input_pipeline import Dataset
from input_pipeline.data.order import captioned_images
from input_pipeline.target import on_cpu
from input_pipeline.text.vocabulary import END, PAD

ORDERS = 4
_MULTIPLIERS = (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class NgramTable:
    """A pytree: pass it to a step as an argument, so that it is not baked into the program.

    An n-gram's key is its four word ids, padded. Whole keys are compared, so look-ups are exact.
    N-grams of a single image are left out, since they weigh the same as unseen ones.
    """

    entries: Int[Array, "entries 5"]  # key and frequency, sorted by slot
    starts: Int[Array, " slots"]  # each slot's first entry
    images: Int[Array, ""]
    probes: int = dataclasses.field(metadata={"static": True})  # the fullest slot's entries
    end_token: bool = dataclasses.field(metadata={"static": True})  # whether it counts as a word

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, split: str = "train", end_token: bool = True
    ) -> "NgramTable":
        return cls.build((dataset.tokens(i) for i in captioned_images(dataset, split)), end_token)

    @classmethod
    def build(cls, references: Iterable[Sequence[Any]], end_token: bool = True) -> "NgramTable":
        """`references` gives each image's captions, as word ids with no end token."""
        # Padding after each caption keeps windows from spanning two.
        gap = np.array([END] * end_token + [PAD] * (ORDERS - 1), np.int32)
        of_images = [
            np.concatenate([part for words in captions for part in (words, gap)]).astype(np.int32)
            for captions in references
        ]
        images = np.repeat(np.arange(len(of_images)), [len(text) for text in of_images])
        entries = _shared_ngrams(np.concatenate(of_images), images)
        return cls.of_ngrams(entries, len(of_images), end_token)

    @classmethod
    def of_ngrams(cls, entries: np.ndarray, images: int, end_token: bool) -> "NgramTable":
        """From rows of key and frequency, in any order."""
        slots = 1 << (2 * len(entries)).bit_length()
        slot_of = _hash(entries[:, :ORDERS]) % np.uint32(slots)
        filled = np.bincount(slot_of, minlength=slots)
        probes = max(1, int(filled.max()))
        arrays: tuple[Any, Any, Any] = (
            np.pad(entries[np.argsort(slot_of, kind="stable")], ((0, probes), (0, 0))),
            (np.cumsum(filled) - filled).astype(np.int32),
            np.int32(images),
        )
        return cls(*arrays, probes, end_token)

    def idf(self, keys: Int[Array, "*n 4"]) -> Float[Array, "*n"]:
        """ln N - ln max(1, df)."""
        first = jnp.asarray(self.starts)[_hash(keys) % np.uint32(len(self.starts))]
        nearby = _runs_of_rows(jnp.asarray(self.entries), first.ravel(), self.probes)
        found = (nearby[..., :ORDERS] == keys.reshape(-1, 1, ORDERS)).all(axis=-1)
        frequency = jnp.where(found, nearby[..., ORDERS], 0).max(axis=-1).reshape(first.shape)
        idf = jnp.log(self.images / jnp.maximum(frequency, 1))
        # An n-gram of every image weighs exactly nothing, however the division rounds.
        return jnp.where(frequency >= self.images, 0, idf)


def _runs_of_rows(table: Array, firsts: Int[Array, " n"], count: int) -> Int[Array, "n count 5"]:
    """A CPU is quicker at gathering whole runs, which a TPU may do in a loop, one at a time."""
    if on_cpu():
        return jax.vmap(lambda first: jax.lax.dynamic_slice_in_dim(table, first, count))(firsts)
    return table[firsts[:, None] + jnp.arange(count)]


def _hash(keys: Any) -> Any:
    """The same in NumPy and in JAX."""
    mixed = np.uint32(0)
    for column, multiplier in enumerate(_MULTIPLIERS):
        mixed = (mixed ^ keys[..., column].astype(np.uint32)) * np.uint32(multiplier)
        mixed ^= mixed >> 15
    return mixed


def _shared_ngrams(text: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Rows of key and frequency, for the n-grams that two or more images share."""
    found, text = [], text.astype(np.min_scalar_type(text.max()))
    places = np.arange(len(text))
    prefixes = np.zeros(len(text), np.int64)
    for order in range(1, ORDERS + 1):
        real = text[places + order - 1] != PAD
        places, prefixes = places[real], prefixes[real]
        words = text[places + order - 1]
        # Places are in the order of their prefixes, and then of their images. A stable sort keeps
        # that among those of each word, and takes linear time on integers of 16 bits.
        ranking = np.argsort(words, kind="stable")
        places, prefixes, words = places[ranking], prefixes[ranking], words[ranking]
        new_ngram = (np.diff(prefixes, prepend=-1) != 0) | (np.diff(words, prepend=-1) != 0)
        new_image = new_ngram | (np.diff(images[places], prepend=-1) != 0)
        ngram_of = np.cumsum(new_ngram) - 1
        frequency = np.bincount(ngram_of[new_image])
        shared = frequency >= 2

        rows = np.zeros((shared.sum(), ORDERS + 1), np.int32)
        rows[:, :order] = text[places[new_ngram][shared, None] + np.arange(order)]
        rows[:, ORDERS] = frequency[shared]
        found.append(rows)
        # Only a shared n-gram can grow into a shared one.
        places, prefixes = places[shared[ngram_of]], ngram_of[shared[ngram_of]]
    return np.concatenate(found)
