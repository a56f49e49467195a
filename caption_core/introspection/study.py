"""One run and the images to explain: what a family's `explain` is given."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from ml_collections import ConfigDict
from tqdm import tqdm

from caption_core.decoding.driver import decoding_precision
from caption_core.introspection.findings import Attention, Findings, ImageFindings, Reading
from caption_core.modeling.model import CaptionModel, Memory, ban_tokens
from input_pipeline import Batch, Example, Schema, Vocabulary
from input_pipeline.data.batch import Shape, collate
from input_pipeline.data.buckets import size_classes

_CANDIDATES = 5
_ROWS_AT_ONCE = 64


class TrainedModel(Protocol):
    """What a study needs of a `Captioner`."""

    config: ConfigDict
    schema: Schema
    vocabulary: Vocabulary
    inputs: dict[str, str]

    @property
    def model(self) -> CaptionModel: ...

    @property
    def briefing(self) -> Any: ...

    def unfilled(self, examples: Sequence[Example], beam_size: int | None) -> list[str]: ...


class Probe(NamedTuple):
    """How to see a model's attention.

    Attributes:
      weights: Compiled, from (model, memory, batch) to a pytree of [B, T, ...]. `batch.captions`
        holds one caption an image.
      describe: From the study, an example and its [words, ...] part of that pytree, to groups.
    """

    weights: Callable[[Any, Memory, Batch], Any]
    describe: Callable[["Study", Example, Any], Sequence[Attention]]


_NO_PROBE = Probe(lambda model, memory, batch: (), lambda study, example, weights: ())


class Population(NamedTuple):
    """A split, or some new photos. A few may be shown, and what is typical is taken over all."""

    name: str  # such as "val images"
    schema: Schema
    read: Callable[[Sequence[int]], Iterable[Example]]  # the examples with these indices
    indices: Sequence[int]
    shown: Sequence[int]  # the indices of those to show, in order
    references: Sequence[str]  # of all of them

    def examples(self) -> list[Example]:
        return list(self.read(self.indices))


@dataclasses.dataclass(frozen=True)
class Study:
    """`scenes` are those that the user wants tried in place of each image's own, by index."""

    captioner: TrainedModel
    population: Population
    scenes: Sequence[int] = ()
    beam_size: int | None = None

    @functools.cached_property
    def model(self) -> CaptionModel:
        return self.captioner.model

    @functools.cached_property
    def examples(self) -> list[Example]:
        """Those to show."""
        return list(self.population.read(self.population.shown))

    def findings(self, probe: Probe = _NO_PROBE) -> Findings:
        """With no probe, what any model can show: its captions, and the words that it weighed."""
        return Findings([ImageFindings(reading) for reading in self.read(self.examples, probe)])

    def read(self, examples: Sequence[Example], probe: Probe = _NO_PROBE) -> list[Reading]:
        """Caption each example, and then follow the model through that caption."""
        vocabulary, columns = self.captioner.vocabulary, self.captioner.schema.facts
        captions = self.captioner.unfilled(examples, self.beam_size)
        limit = self.captioner.config.data.max_words
        tokens = [vocabulary.encode(vocabulary.tokenize(caption))[:limit] for caption in captions]
        found = self.run_model(_follow(probe.weights), examples, tokens)
        written = functools.cache(lambda token: columns.named(vocabulary.spell(token)))
        readings = []
        for example, caption, row, arrays in zip(examples, captions, tokens, found, strict=True):
            chosen, (top_probabilities, top_tokens), weights = _first(len(row), arrays)
            words = [written(token) for token in row]
            candidates = [[written(token) for token in place] for place in top_tokens.tolist()]
            attention = probe.describe(self, example, weights)
            spellings = vocabulary.spellings(caption)[:limit]
            if columns:
                spellings = list(columns.fill_parts(spellings, caption, example.facts))
                caption = columns.fill(caption, example.facts)
            readings.append(
                Reading(caption, words, spellings, chosen, candidates, top_probabilities, attention)
            )
        return readings

    def run_model(
        self,
        function: Callable[[Any, Batch], Any],
        examples: Sequence[Example],
        captions: Sequence[Sequence[int]] = (),
    ) -> Iterator[Any]:
        """Each example's part of `function(model, batch)`, which is compiled for few shapes.

        `captions` puts one caption for each example in the batch, as word ids.
        """
        schema, inputs = self.captioner.schema, self.captioner.inputs
        examples = self.captioner.briefing.briefed(examples)

        def run_on(places: list[int], rows: int, shape: Shape) -> Iterator[Any]:
            def batch_of(start: int) -> Batch:
                chunk = places[start : start + rows]
                batch = collate([examples[n] for n in chunk], range(rows), shape, schema, inputs)
                tokens = self._padded([captions[n] for n in chunk if captions], rows)
                return batch._replace(captions=tokens[:, None])

            return self._in_batches(function, batch_of, len(places), rows)

        results_for: dict[int, Iterator[Any]] = {}
        for alike in size_classes(examples, inputs, self._most_rows):
            results_for |= dict.fromkeys(alike.places, run_on(*alike))
        return (next(results_for[place]) for place in range(len(examples)))

    def run_on_captions(
        self, function: Callable[[Any, jax.Array], Any], captions: Sequence[Sequence[int]]
    ) -> Iterator[Any]:
        """Each caption's part of `function(model, tokens [n, T])`."""
        rows = min(self._most_rows, len(captions))

        def batch_of(start: int) -> np.ndarray:
            return self._padded(captions[start : start + rows], rows)

        return self._in_batches(function, batch_of, len(captions), rows)

    @property
    def _most_rows(self) -> int:
        return min(_ROWS_AT_ONCE, self.captioner.config.decode.batch_size)

    def _padded(self, captions: Sequence[Sequence[int]], rows: int) -> np.ndarray:
        tokens = np.zeros((rows, self.captioner.config.data.max_words), np.int32)
        for row, words in enumerate(captions):
            tokens[row, : len(words)] = words
        return tokens

    def _in_batches(
        self, function: Callable, batch_of: Callable[[int], Any], count: int, size: int
    ) -> Iterator[Any]:
        for start in tqdm(range(0, count, size), "attention", leave=False, disable=None, delay=2):
            with decoding_precision(self.captioner.config):
                found = _call(function, self.model, batch_of(start))
            arrays, structure = jax.tree.flatten(jax.device_get(found))
            for row in range(min(size, count - start)):
                yield jax.tree.unflatten(structure, [array[row] for array in arrays])


@nnx.jit(static_argnums=0)
def _call(function: Callable, model: CaptionModel, batch: Any) -> Any:
    return function(model, batch)


@functools.cache  # the same function each time, so that it is compiled once
def _follow(attention: Callable[[Any, Memory, Batch], Any]) -> Callable[[Any, Batch], Any]:
    def follow(model: CaptionModel, batch: Batch) -> Any:
        memory, tokens = model.encode(batch), batch.captions[:, 0]
        logits = ban_tokens(model.logits(memory, batch.captions)[:, 0], jnp.arange(tokens.shape[1]))
        probabilities = jax.nn.softmax(logits)
        chosen = jnp.take_along_axis(probabilities, tokens[..., None], axis=-1)[..., 0]
        return chosen, jax.lax.top_k(probabilities, _CANDIDATES), attention(model, memory, batch)

    return follow


def _first(count: int, arrays: Any) -> Any:
    """Copies, which let go of the padded batch."""
    return jax.tree.map(lambda array: array[:count].copy(), arrays)
