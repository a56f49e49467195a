"""A trained run, ready to caption."""

import dataclasses
import functools
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from caption_core.briefing import Briefing, GivenFacts
from caption_core.config import settings
from caption_core.decoding.consensus import Consensus
from caption_core.decoding.constraints import Constraints
from caption_core.decoding.driver import DecodingDriver, Search
from caption_core.decoding.word_rules import refuse_for_subwords
from caption_core.describing import Describer, Row
from caption_core.family import Family
from caption_core.modeling.model import CaptionModel, with_weights
from caption_core.runs.habits import read_habits
from caption_core.runs.ngrams import ngram_table
from caption_core.runs.stored_captions import Decoding, constraints_of_run
from caption_core.runs.stored_model import StoredModel, inputs_of_ensemble, open_model
from caption_core.runtime.devices import Devices
from caption_core.writing.confidence import Calibration, Draft
from caption_core.writing.finishing import led_by, shortened
from input_pipeline import Example, UserError
from input_pipeline.data.order import STAGES
from input_pipeline.familiarity import Familiar
from input_pipeline.photos.examples import AnyImage, PhotoReader
from input_pipeline.process import open_devices, own_devices
from input_pipeline.readers.photo_files import AnyPhoto, list_photos
from input_pipeline.text.vocabulary import END

RunPath = str | os.PathLike[str]
_LONGEST_CAPTION = 256  # words, for `log_probability`
_MOST_TOKENS = 512
_TOP_P = settings.Rule(lambda value: 0 < value <= 1, "more than 0, and at most 1")


class _Job(NamedTuple):
    examples: list[Example]  # with their facts and cues
    driver: DecodingDriver
    text: Callable[[Example, list[int]], tuple[str, bool]]  # a finished caption, and if it is cut


def load(
    workdir: RunPath | Sequence[RunPath] | None = None,
    stage: str | None = None,
    *,
    family: Family,
    consensus: int | None = None,
    detector: str | None = None,
    encoder: str | None = None,
) -> "Captioner":
    """The best weights of a run or an export, of `stage` or of either. A list is an ensemble.

    `workdir` is a folder, or an export on the Hugging Face Hub: hf://OWNER/NAME[@REVISION].
    `consensus` stands in for the run's `decode.consensus`. `detector` and `encoder` are folders
    with copies of the pretrained models that read photos, for a machine that cannot download them.
    With no `workdir`, a pretrained family is loaded as it was published, and `encoder` may name
    another of its models.
    """
    settings.check_value("stage", stage, settings.optional(settings.one_of(*STAGES)))
    settings.check_value("The consensus", consensus, settings.optional(settings.CONSENSUS))
    open_devices()  # or its failure would come from the middle of reading a checkpoint
    paths = [workdir] if workdir is None or isinstance(workdir, str | os.PathLike) else workdir
    copies = {"detector": detector, "encoder": encoder}
    return Captioner([open_model(path, family, stage, copies) for path in paths], stage, consensus)


class Captioner:
    """What `train` and `load` return. Threads may share it. In an ensemble, the
    attributes are the first run's.

    Attributes:
      config: The run's config.
      schema: Its vocabulary, and the names of its labels, predicates, concepts and scenes.
      vocabulary: The model's tokens, which are the schema's unless it has sub-words of its own.
      stage, step: Where the weights come from.
      consensus: How many samples rank each beam; 0 leaves it ranked by probability.
      calibration: What turns the model's probabilities into `confidence`.
      stored: What it was made of. `members` has that for each of an ensemble.
      runs: The folders that those were read from; none, for a published model.
    """

    def __init__(
        self,
        members: Sequence[StoredModel],
        stage: str | None = None,
        consensus: int | None = None,
        all_hosts: bool = False,  # which must then make the same calls, and share each batch
    ) -> None:
        self.stored = first = members[0]
        self.members, self.requested_stage = members, stage
        self.runs = [member.folder for member in members if member.folder]
        self.config, self.schema = first.config, first.local_schema
        self.vocabulary, self.fingerprint = first.vocabulary, first.fingerprint
        self.stage, self.step = first.best.stage, first.best.step
        self.inputs = inputs_of_ensemble(members)

        self._devices = Devices(self.config.parallelism, devices=() if all_hosts else own_devices())
        self._outlines = [member.outline() for member in members]
        self._weights = [
            self._devices.replicate({**outline.read_frozen(), **member.best.weights})
            for outline, member in zip(self._outlines, members, strict=True)
        ]
        self.photo_reader = PhotoReader(self.schema, self.inputs, first.assets, first.copies)
        self.describer = Describer(members, self.inputs, self.photo_reader)
        decode = self.config.decode
        self.consensus: int = decode.consensus if consensus is None else consensus
        refuse_for_subwords(self.config, self.vocabulary, self.consensus)
        self._habits = read_habits(first.assets, self.config, self.vocabulary)
        self.briefing = Briefing(first)
        self.calibration = Calibration() if members[1:] else first.calibration
        ranking = Consensus(self.consensus, decode.consensus_temperature)
        self._driver = DecodingDriver(
            self._outlines,
            self.schema,
            self.inputs,
            self._devices,
            self.config,
            (ranking, ngram_table(first.assets)) if self.consensus else None,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle needs no run's folder. Its reader finds the pretrained models for itself."""
        members = [dataclasses.replace(member, folder=None) for member in self.members]
        return Captioner, (members, self.requested_stage, self.consensus)

    @property
    def model(self) -> CaptionModel:
        """A plain NNX module, with its own copy of the weights."""
        weights = jax.device_put(self._devices.fetch(self._weights[0]))
        return with_weights(self._outlines[0], weights)

    def decoding(
        self, beam_size: int | None = None, length_penalty: float | None = None, **given: Any
    ) -> Decoding:
        """The given settings, checked, and for None the run's own for its stage."""
        given |= {"beam_size": beam_size, "length_penalty": length_penalty}
        return Decoding.of_run(self.config, self.stage, consensus=self.consensus, **given)

    def constraints(self, **given: Any) -> Constraints:
        """`caption`'s constraints, checked against this model, and for None the run's own."""
        constraints = constraints_of_run(self.config, **given)
        constraints.as_callback(self.vocabulary, self.config.data.max_words, self._habits.repeats)
        return constraints

    def caption(self, images: Iterable[AnyImage], **options: Any) -> list[str]:
        """One caption for each image. An option left at None is the run's `decode` setting.

        Args:
          images: Each is a photo's path, bytes, open file or PIL image; a dataset's example; an
            `Example` of one's own arrays; or just its features [N, F]. What it lacks is computed
            as for training.

        Keyword Args:
          facts: For each image, what you know of it: a dict by column, or None.
          prompt: What to ask a pretrained model, in which {column} stands for a fact.
          max_words: A longer caption is cut back, to whole sentences where it can be.
          lead: Is put before each finished caption.
          beam_size: How many hypotheses the search keeps; 1 is greedy.
          length_penalty: A beam ranks by log-probability / length ** length_penalty.
          no_repeat_ngram_size: No run of this many words occurs twice in a caption; 0 allows any.
          prefix: The words that every caption starts with.
          banned_words: Words, or phrases of several, that no caption holds.
          min_words: The fewest words in a caption, counting the prefix.
          logit_callback: A constraint of your own: see `Constraints`.
        """
        search = self._search(options)
        if not (job := self._job(images, **options)).examples:
            return []
        tokens = job.driver.decode(self._weights, job.examples, search).tolist()
        return [caption for caption, _ in map(job.text, job.examples, tokens)]

    def drafts(self, images: Iterable[AnyImage], **options: Any) -> list[Draft]:
        """What `caption` gives, with the evidence for each word."""
        search = self._search(options)
        if not (job := self._job(images, **options)).examples:
            return []
        tokens, evidence = job.driver.weighed(self._weights, job.examples, search)
        return [
            Draft.of(*job.text(example, row), self.vocabulary.words_in(row), its)
            for example, row, its in zip(job.examples, tokens.tolist(), evidence, strict=True)
        ]

    def unfilled(self, examples: Sequence[Example], beam_size: int | None = None) -> list[str]:
        """What `caption` gives, but with a slot still in place of each fact."""
        job, search = self._job(examples), self.decoding(beam_size)[:2]
        tokens = job.driver.decode(self._weights, job.examples, search)
        return list(map(self._habits.write, tokens.tolist()))

    def caption_rows(self, images: Iterable[AnyImage], **options: Any) -> list[Row]:
        """Each image's `caption`, `cut`, `confidence` and `doubtful` words."""
        return list(map(self.calibration.row, self.drafts(images, **options)))

    def describe(
        self,
        photos: AnyPhoto | Iterable[AnyPhoto],
        *,
        match: bool = False,
        facts: GivenFacts | None = None,
        **options: Any,
    ) -> list[Row]:
        """A dict a photo: `file`, and `error` or else the other fields of the `caption` command.

        Args:
          photos: A folder, with its subfolders; a photo, as in `caption`; or a list of them.
          match: Whether to add `match`, the agreement between each photo and its caption.
          facts: For each photo, as in `caption`. A folder's photos are in the order of their paths.
          options: Those of `caption`.
        """
        photos, write = list_photos(photos), functools.partial(self.caption_rows, **options)
        if facts is not None:
            facts = self.briefing.checked(facts, len(photos), options.get("prompt"))
        return list(self.describer.rows(photos, write, match, facts=facts))

    def familiarity(self, images: Iterable[AnyImage]) -> list[Familiar | None]:
        """Whether each image is like the training images; None where the run cannot tell."""
        return list(map(self.describer.familiarity, self.examples(images)))

    def hypotheses(
        self,
        images: Iterable[AnyImage],
        *,
        count: int,
        beam_size: int | None = None,
        length_penalty: float | None = None,
        **options: Any,
    ) -> list[list[tuple[str, float]]]:
        """Each image's `count` best captions, best first, with their log-probabilities.

        The beam is the run's own, or `count` where that is wider. The length penalty or consensus
        counts in the order, but not in the log-probabilities. A search may find fewer than `count`.
        The other arguments are those of `caption`.
        """
        settings.check_value("The count", count, settings.BEAM_SIZE)
        beam_size = max(count, self.config.decode.beam_size) if beam_size is None else beam_size
        search = self.decoding(beam_size, length_penalty)[:2]
        if count > beam_size:
            raise UserError(f"A beam of {beam_size} cannot give {count} captions. Widen the beam.")
        if not (job := self._job(images, **options)).examples:
            return []
        found = job.driver.beams(self._weights, job.examples, search)
        tokens, log_probs = found.tokens[:, :count], found.log_probabilities[:, :count]
        return [
            [(job.text(example, row)[0], p) for row, p in zip(*beam, strict=True) if p > -np.inf]
            for example, *beam in zip(
                job.examples, tokens.tolist(), log_probs.tolist(), strict=True
            )
        ]

    def sample(
        self,
        images: Iterable[AnyImage],
        *,
        count: int = 5,
        temperature: float = 1.0,
        top_p: float = 1.0,
        seed: int = 0,
        **options: Any,
    ) -> list[list[str]]:
        """For each image, captions drawn word by word from softmax(logits / temperature).

        Args:
          images: As for `caption`.
          count: How many captions each image gets. They are independent, so some may be equal.
          temperature: Below 1, samples are closer to the greedy caption; above it, more varied.
          top_p: Each word is drawn among the fewest whose probabilities add up to this.
          seed: With an image's index in `images`, it fixes the image's samples.
          options: Those of `caption`.
        """
        rows = self.sample_rows(images, count, temperature, top_p, seed, **options)
        return [row["samples"] for row in rows]

    def sample_rows(
        self,
        images: Iterable[AnyImage],
        count: int,
        temperature: float = 1.0,
        top_p: float = 1.0,
        seed: int = 0,
        **options: Any,
    ) -> list[Row]:
        """Each image's `samples`, and as `cut` whether each of them reached the length limit."""
        settings.check_value("The number of samples", count, _whole_number(1, 10_000))
        settings.check_value("The temperature", temperature, settings.between(0.001, 1000))
        settings.check_value("top_p", top_p, _TOP_P)
        settings.check_value("The seed", seed, _whole_number(0, 2**32 - 1))
        if not (job := self._job(images, **options)).examples:
            return []
        sampling = count, temperature, top_p, seed
        drawn = job.driver.sample(self._weights, job.examples, *sampling).tolist()
        texts = (
            map(job.text, [e] * count, its) for e, its in zip(job.examples, drawn, strict=True)
        )
        columns = (zip(*each, strict=True) for each in texts)
        return [{"samples": list(samples), "cut": list(cut)} for samples, cut in columns]

    def log_probability(
        self,
        images: Iterable[AnyImage],
        captions: Iterable[str],
        *,
        facts: GivenFacts | None = None,
        prompt: str | None = None,
    ) -> list[float]:
        """log p(caption | image) for each pair: the natural log, summed over the caption's words.

        It is the figure that `hypotheses` gives. The end of the caption counts as a word, unless
        the caption reaches `data.max_words`. A word that the model does not know gets the
        probability of its unknown token.

        Args:
          images, facts, prompt: As for `caption`.
          captions: One for each image. To score several for one image, repeat the image.
        """
        if isinstance(captions, str):
            raise UserError("log_probability takes a list of captions. For one, pass [caption].")
        captions, examples = list(captions), self.examples(images)
        if len(examples) != len(captions):
            raise UserError(
                f"There are {len(examples):,} images and {len(captions):,} captions. Give one "
                "caption for each image, and repeat an image to score several."
            )
        if not examples:
            return []
        examples = self.briefing.briefed(examples, facts, prompt)
        targets = [self._target(c, examples[n], f"Caption {n}") for n, c in enumerate(captions)]
        return self._driver.log_probability(self._weights, examples, targets).tolist()

    def examples(self, images: Iterable[AnyImage]) -> list[Example]:
        """Each image as the model reads it."""
        return self.photo_reader.examples(images)

    def _search(self, options: dict[str, Any]) -> Search:
        """Takes the beam's size and the length penalty out of `options`."""
        given = options.pop("beam_size", None), options.pop("length_penalty", None)
        return self.decoding(*given)[:2]

    def _job(
        self,
        images: Iterable[AnyImage],
        *,
        facts: GivenFacts | None = None,
        prompt: str | None = None,
        max_words: int | None = None,
        lead: str = "",
        **constraints: Any,
    ) -> _Job:
        """Refuses bad options before it reads any photo."""
        settings.check_value("max_words", max_words, settings.optional(_whole_number(1, 256)))
        settings.check_value("The prompt", prompt, settings.optional(settings.TEXT))
        settings.check_value("The lead", lead, settings.TEXT)
        limit = self.config.data.max_words
        if max_words:
            tokens_a_word = 1 if self.vocabulary.whole_words else 3
            limit = min(tokens_a_word * max_words + 1, _MOST_TOKENS)  # with room for the end
        checked = constraints_of_run(self.config, **constraints)
        rules = checked.as_callback(self.vocabulary, limit, self._habits.repeats)
        if checked.min_words > (max_words or limit):
            raise UserError(f"min_words is {checked.min_words}, and max_words less. Change one.")
        self.briefing.briefed([], None, prompt)

        def text(example: Example, tokens: list[int]) -> tuple[str, bool]:
            whole = self.schema.facts.fill(self._habits.write(tokens), example.facts)
            caption = shortened(whole, max_words) if max_words else whole
            return led_by(lead, caption), END not in tokens or caption != whole

        examples = self.briefing.briefed(self.examples(images), facts, prompt)
        return _Job(examples, self._driver.under(limit, rules), text)

    def _target(self, caption: str, example: Example, where: str) -> list[int]:
        if not isinstance(caption, str):
            raise UserError(f"{where} is a {type(caption).__name__}. Give one string an image.")
        marked = self.schema.facts.mark(caption, example.facts)
        tokens = self.vocabulary.encode_known(self.vocabulary.tokenize(marked))
        if len(tokens) > _LONGEST_CAPTION:
            raise UserError(f"{where} has {len(tokens):,} words. The most is {_LONGEST_CAPTION}.")
        return [*tokens, END] if len(tokens) < self.config.data.max_words else tokens


def _whole_number(lowest: int, highest: int) -> settings.Rule:
    in_range = settings.between(lowest, highest)
    return settings.Rule(
        lambda value: in_range.holds(operator.index(value)), f"a whole number {in_range.wanted}"
    )
