"""A trained run, ready to caption."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from caption_core import settings
from caption_core.compiled_programs import keep_compiled_programs
from caption_core.decoding.driver import DecodingDriver
from caption_core.family import Family
from caption_core.model import CaptionModel, with_weights
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.training.devices import Devices
from input_pipeline import Example, UserError
from input_pipeline.annotators.complete import Completer
from input_pipeline.order import STAGES

RunPath = str | os.PathLike[str]


def load(
    workdir: RunPath | Sequence[RunPath], stage: str | None = None, *, family: Family
) -> "Captioner":
    """A run's best weights, of `stage` or of either. A list of runs is an ensemble."""
    settings.check_value("stage", stage, settings.optional(settings.one_of(*STAGES)))
    keep_compiled_programs()
    paths = [workdir] if isinstance(workdir, str | os.PathLike) else workdir
    return Captioner([RunFolder(path) for path in paths], stage, family)


class Captioner:
    """What `train` and `load` return. In an ensemble, the attributes are the first run's.

    Attributes:
      config: The run's config.
      schema: Its vocabulary, and the names of its labels, predicates, concepts and scenes.
      stage, step: Where the weights come from.
    """

    def __init__(self, runs: Sequence[RunFolder], stage: str | None, family: Family) -> None:
        stored = [run.read(family) for run in runs]
        self.runs, self.requested_stage = runs, stage
        self.config, self.schema, self.fingerprint = stored[0]
        self.inputs: dict[str, str] = {}
        for run, (config, schema, _) in zip(runs, stored, strict=True):
            inputs = family.inputs(config, schema)
            schema.check_same_source(self.schema, inputs, runs[0])
            if schema.vocabulary.known_words != self.schema.vocabulary.known_words:
                raise UserError(
                    f"{run} and {runs[0]} have different vocabularies. An ensemble needs runs "
                    "trained on one dataset."
                )
            self.inputs |= inputs

        best = [Checkpoints(run).best(stage) for run in runs]
        self.stage, self.step = best[0].stage, best[0].step
        self._devices = Devices(self.config.parallelism)
        self._weights = [self._devices.replicate(member.weights) for member in best]
        self._outlines = [family.outline(config, schema) for config, schema, _ in stored]
        self._complete = Completer(runs[0].path, self.schema, self.inputs)
        self._driver = DecodingDriver(
            self._outlines,
            self.schema,
            self.inputs,
            self._devices,
            self.config.data.max_words,
            self.config.decode.batch_size,
        )

    @property
    def model(self) -> CaptionModel:
        """A plain NNX module, with its own copy of the weights."""
        weights = jax.device_put(self._devices.fetch(self._weights[0]))
        return with_weights(self._outlines[0], weights)

    def search_settings(
        self, beam_size: int | None = None, length_penalty: float | None = None
    ) -> tuple[int, float]:
        """The given values, or the run's own for its stage. Greedy decoding has no penalty."""
        decode = self.config.decode
        beam_size = decode.beam_size if beam_size is None else beam_size
        if length_penalty is None and self.stage == "rl":
            length_penalty = decode.rl_length_penalty
        length_penalty = decode.length_penalty if length_penalty is None else length_penalty
        settings.check_value("The beam size", beam_size, settings.BEAM_SIZE)
        settings.check_value("The length penalty", length_penalty, settings.NOT_NEGATIVE)
        return beam_size, length_penalty if beam_size > 1 else 0.0

    def caption(
        self,
        images: Iterable[Example | np.ndarray],
        *,
        beam_size: int | None = None,
        length_penalty: float | None = None,
    ) -> list[str]:
        """One caption for each image. `beam_size=1` is greedy.

        An image is a dataset's example, an `Example` of one's own arrays, or just its features
        [N, F]. Concepts and spatial relations are computed as they were for training.
        """
        search = self.search_settings(beam_size, length_penalty)
        if isinstance(images, Example | str):
            raise UserError("caption takes a list of images. For one, pass [image].")
        examples = [self._example(image, f"Image {n}") for n, image in enumerate(images)]
        if not examples:
            return []
        tokens = self._driver.decode(self._weights, examples, *search)
        return [self.schema.vocabulary.decode(row) for row in tokens.tolist()]

    def _example(self, image: Any, where: str) -> Example:
        if isinstance(image, np.ndarray | jax.Array):
            image = Example(image)
        if not isinstance(image, Example):
            raise UserError(
                f"{where} is a {type(image).__name__}. Pass region features: a dataset's "
                "example, an input_pipeline.Example, or an array of (regions, width)."
            )
        return self._complete(image, where)
