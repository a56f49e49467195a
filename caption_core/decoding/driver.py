"""Decodes any number of examples, in batches of few shapes, across the devices."""

import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from caption_core.cider.ngram_table import NgramTable
from caption_core.decoding import captions
from caption_core.decoding.beam import Hypotheses
from caption_core.decoding.consensus import Consensus
from caption_core.decoding.token_rules import TokenRules
from caption_core.modeling.model import CaptionModel, Weights, with_weights
from caption_core.runtime.devices import AXIS, Devices
from input_pipeline import Batch, Example, Schema, UserError
from input_pipeline.data.batch import Shape, collate
from input_pipeline.data.buckets import power_of_two, size_classes
from input_pipeline.process import out_of_memory_hint
from input_pipeline.text.vocabulary import END, PAD

_SAMPLES_AT_FULL_BATCH = 16  # with more samples an image, a batch has fewer images
# Devices that began two threads' programs in different orders would wait for each other for ever.
_ONE_AT_A_TIME = threading.RLock()

Search = tuple[int, float]  # the beam's size, and the length penalty


class DecodingDriver:
    """Compiles each kind of search once, and runs it over lists of examples.

    Every method takes replicated `weights`, one set for each model, and returns NumPy arrays.

    Args:
      models: The members of the ensemble, or one model. They give only the structure.
      schema: The data's.
      inputs: The fields of an example that the models read.
      devices: Where the batches run.
      config: The run's, for its length limit, batch size and precision.
      consensus: With it, and its table of n-grams, every beam is ranked by consensus.
    """

    def __init__(
        self,
        models: Sequence[CaptionModel],
        schema: Schema,
        inputs: Collection[str],
        devices: Devices,
        config: ConfigDict,
        consensus: tuple[Consensus, NgramTable] | None = None,
    ) -> None:
        self._models, self._schema, self._inputs = models, schema, inputs
        self._devices, self._config = devices, config
        self._max_words, self._batch_size = config.data.max_words, config.decode.batch_size
        self._consensus = consensus[0] if consensus else None
        self._table = devices.replicate(consensus[1]) if consensus else None
        self._program = functools.cache(self._compile)
        self._rules: TokenRules | None = None

    def under(self, max_words: int, rules: TokenRules | None) -> "DecodingDriver":
        """With these constraints and this length limit. It shares what has been compiled."""
        driver = copy.copy(self)
        driver._max_words, driver._rules = max_words, rules
        return driver

    def decode(
        self, weights: Sequence[Weights], examples: Sequence[Example], search: Search = (1, 0.0)
    ) -> np.ndarray:
        """Each example's best caption, as tokens [examples, T]. A beam of 1 is greedy."""
        return self._best_of(self._search(weights, examples, search))

    def weighed(
        self, weights: Sequence[Weights], examples: Sequence[Example], search: Search
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `decode` gives, and `captions.evidence` for it."""
        found, evidence = self._search(weights, examples, search, weigh=True)
        return self._best_of(found), evidence

    def beams(
        self, weights: Sequence[Weights], examples: Sequence[Example], search: Search
    ) -> Hypotheses:
        """Each example's beam, best first, with every place settled."""
        self._best_of(found := self._search(weights, examples, search, whole=True))
        return found

    def sample(
        self,
        weights: Sequence[Weights],
        examples: Sequence[Example],
        count: int,
        temperature: float,
        top_p: float,
        seed: int,
    ) -> np.ndarray:
        """Tokens [examples, count, T], which the seed and each example's index fix."""
        program = self._program(captions.sample, max_words=self._max_words, samples=count)
        arguments = {
            "key": jax.random.PRNGKey(seed),
            "temperature": np.float32(temperature),
            "top_p": np.float32(top_p) if top_p < 1 else None,
            "logit_callback": self._rules,
        }
        tokens = self._run(program, weights, examples, arguments, count / _SAMPLES_AT_FULL_BATCH)
        return self._best_of(tokens)

    def log_probability(
        self,
        weights: Sequence[Weights],
        examples: Sequence[Example],
        targets: Sequence[Sequence[int]],
    ) -> np.ndarray:
        """The log-probability of each example's tokens in `targets`."""
        longest = max(map(len, targets))
        length = self._max_words if longest <= self._max_words else power_of_two(longest)
        padded = np.array([[[*t, *[PAD] * (length - len(t))]] for t in targets], np.int32)
        program = self._program(captions.log_probability)
        return self._run(program, weights, examples, {}, length / self._max_words, padded)[:, 0]

    def _search(
        self,
        weights: Sequence[Weights],
        examples: Sequence[Example],
        search: Search,
        weigh: bool = False,
        whole: bool = False,
    ) -> Any:
        function: Callable = captions.greedy
        static: dict[str, Any] = {"max_words": self._max_words}
        (beam_size, length_penalty), tables = search, {}
        if beam_size > 1 or whole:
            static |= {"beam_size": beam_size, "length_penalty": length_penalty}
            if self._consensus:
                function, tables = captions.consensus_search, {"table": self._table}
                static["consensus"] = self._consensus
            else:
                function, static["count"] = captions.beam_search, beam_size if whole else 1
        if weigh:
            function, static["search"] = captions.weighed, function
        program = functools.partial(self._program(function, **static), **tables)
        return self._run(program, weights, examples, {"logit_callback": self._rules})

    def _best_of(self, found: Hypotheses | np.ndarray) -> np.ndarray:
        """A beam's first tokens, or else `found`. Refuses a caption that the rules left unended."""
        if isinstance(found, Hypotheses):
            tokens, is_whole = np.asarray(found.tokens[:, 0]), np.isfinite(found.scores[:, 0])
        else:
            tokens, is_whole = found, (found == END).any(axis=-1) | (found[..., -1] != PAD)
        if self._rules is not None and not is_whole.all():
            raise UserError(
                f"The search found no caption that meets the constraints for image "
                f"{np.argwhere(~is_whole)[0, 0]}: it came to a point where they ruled out every "
                "token. Loosen them, or search with a wider beam."
            )
        return tokens

    def _run(
        self,
        program: Callable,
        weights: Sequence[Weights],
        examples: Sequence[Example],
        arguments: dict[str, Any],
        memory_factor: float = 1,
        targets: np.ndarray | None = None,
    ) -> Any:
        """`program`'s results for all the examples.

        `arguments` are traced. A `memory_factor` above 1 divides the batch size. `targets`
        [examples, C, T] become the batches' captions.
        """
        arguments, results, order = self._devices.replicate(arguments), [], []
        with _ONE_AT_A_TIME, out_of_memory_hint("Lower decode.batch_size."):
            room = self._batch_size / max(1, memory_factor)
            batches = [
                (places[start : start + size], size, shape)
                for places, size, shape in size_classes(examples, self._inputs, room)
                for start in range(0, len(places), size)
            ]
            pending: list[tuple[Any, int]] = []
            for places, size, shape in tqdm(
                batches, "decoding", leave=False, disable=None, delay=2
            ):
                batch = self._batch_of(examples, places, size, shape, targets)
                pending.append((program(weights, batch, **arguments), len(places)))
                order += places
                if len(pending) > 1:  # each batch is fetched while the next one runs
                    results.append(self._fetched(*pending.pop(0)))
            results.append(self._fetched(*pending.pop()))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[np.argsort(order)], *results)

    def _batch_of(
        self,
        examples: Sequence[Example],
        places: list[int],
        size: int,
        shape: Shape,
        targets: np.ndarray | None,
    ) -> Batch:
        rows = self._devices.rows_of(size)
        local = [examples[place] for place in places[rows.start : rows.stop]]
        indices = np.take(places, rows, mode="clip").astype(np.int32)
        batch = collate(local, rows, shape, self._schema, self._inputs)._replace(rows=indices)
        if targets is not None:
            batch = batch._replace(captions=targets[indices])
        return self._devices.shard(batch)

    def _fetched(self, results: Any, count: int) -> Any:
        return jax.tree.map(lambda rows: rows[:count], self._devices.fetch(results))

    def _compile(self, function: Callable, **static: Any) -> Callable:
        """From `function(models, batch, ...)` to `program(weights, batch, **traced)`."""

        def decode_batch(weights: Sequence[Weights], batch: Batch, traced: dict[str, Any]) -> Any:
            models = [with_weights(m, w) for m, w in zip(self._models, weights, strict=True)]
            with decoding_precision(self._config):
                results = function(models, batch, **static, **traced)
            return jax.lax.all_gather(results, AXIS, tiled=True)

        compiled = self._devices.compile(decode_batch)
        return lambda weights, batch, **traced: compiled(list(weights), batch, traced)


def decoding_precision(config: ConfigDict) -> contextlib.AbstractContextManager[Any]:
    """`matmul_precision` outside the training steps.

    An accelerator rounds unless it is told not to, so only float32 has to be asked for. Asked for
    bfloat16, a CPU would round only large batches, and a caption would depend on its batch.
    """
    is_exact = config.matmul_precision == "float32"
    return jax.default_matmul_precision("float32") if is_exact else contextlib.nullcontext()
