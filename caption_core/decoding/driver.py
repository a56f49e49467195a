"""Decodes any number of examples, in batches of one shape, across the devices."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from caption_core.cider.ngram_table import NgramTable
from caption_core.decoding.captions import beam_search, consensus_search, greedy
from caption_core.decoding.consensus import Consensus
from caption_core.modeling.model import CaptionModel, Weights, with_weights
from caption_core.runtime.devices import AXIS, Devices, out_of_memory_hint
from input_pipeline import Batch, Example, Schema
from input_pipeline.data.batch import Shape, collate, local_rows


class DecodingDriver:
    """With a `consensus` and its table, every beam is ranked by that."""

    def __init__(
        self,
        models: Sequence[CaptionModel],
        schema: Schema,
        inputs: Collection[str],
        devices: Devices,
        max_words: int,
        batch_size: int,
        consensus: tuple[Consensus, NgramTable] | None = None,
    ) -> None:
        self._models, self._schema, self._inputs = models, schema, inputs
        self._devices, self._max_words, self._batch_size = devices, max_words, batch_size
        self._consensus = consensus[0] if consensus else None
        self._table = devices.replicate(consensus[1]) if consensus else None
        self._program = functools.cache(self._compile)

    def decode(
        self,
        weights: Sequence[Weights],
        examples: Sequence[Example],
        beam_size: int = 1,
        length_penalty: float = 0.0,
    ) -> np.ndarray:
        """Tokens [examples, T], from replicated `weights`, one for each model. Beam 1 is greedy."""
        if beam_size > 1:
            found = self._run(self._program(beam_size, length_penalty), weights, examples)
            return found.tokens[:, 0]
        return self._run(self._program(None, 0.0), weights, examples)

    def n_best(
        self,
        weights: Sequence[Weights],
        examples: Sequence[Example],
        beam_size: int,
        length_penalty: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Tokens [examples, beams, T] and log-probabilities, best first; -inf fills the rest."""
        found = self._run(self._program(beam_size, length_penalty, beam_size), weights, examples)
        return found.tokens, found.log_probabilities

    def _run(
        self, program: Callable, weights: Sequence[Weights], examples: Sequence[Example]
    ) -> Any:
        devices = self._devices
        size = min(self._batch_size, _round_up(len(examples)))
        rows = local_rows(size, devices.count, devices.host, devices.hosts)
        regions = max(len(example.features) for example in examples)
        relations = max(len(e.relations) for e in examples) if "relations" in self._inputs else 0
        shape = Shape(-(-regions // 4) * 4, -(-relations // 4) * 4)

        starts = range(0, len(examples), size)
        results, pending = [], None
        with out_of_memory_hint("Lower decode.batch_size."):
            for start in tqdm(starts, "decoding", leave=False, disable=None, delay=2):
                mine = examples[start : start + size][rows.start : rows.stop]
                batch = collate(mine, rows, shape, self._schema, self._inputs)
                # Each batch is fetched while the next one runs.
                previous = pending
                pending = program(list(weights), devices.shard(batch), self._table)
                if previous is not None:
                    results.append(devices.fetch(previous))
            results.append(devices.fetch(pending))
        return jax.tree.map(
            lambda *parts: np.concatenate([part[:size] for part in parts])[: len(examples)],
            *results,
        )

    def _compile(self, beam_size: int | None, length_penalty: float, count: int = 1) -> Callable:
        def decode_batch(weights: Sequence[Weights], batch: Batch, table: Any) -> Any:
            models = [with_weights(m, w) for m, w in zip(self._models, weights, strict=True)]
            return jax.lax.all_gather(search(models, batch, table), AXIS, tiled=True)

        def search(models: Sequence[CaptionModel], batch: Batch, table: Any) -> Any:
            options: dict[str, Any] = {"max_words": self._max_words}
            if beam_size is None:
                return greedy(models, batch, **options)
            options |= {"beam_size": beam_size, "length_penalty": length_penalty}
            if self._consensus:
                return consensus_search(models, batch, table, self._consensus, **options)
            return beam_search(models, batch, count=count, **options)

        return self._devices.compile(decode_batch)


def _round_up(count: int) -> int:
    """To a power of two, so that calls of many sizes share a few compilations."""
    return 1 << (count - 1).bit_length()
