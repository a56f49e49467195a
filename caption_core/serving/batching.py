"""One thread runs the model, on all the requests that came while it was last at work."""

import asyncio
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from caption_core.captioner import Captioner
from caption_core.describing import Row
from input_pipeline.target import on_cpu

_MOST_AT_ONCE = 8  # each power of two up to this is compiled before the first request


class Question(NamedTuple):
    photo: bytes
    facts: Mapping[str, Any]
    prompt: str | None


class Batcher:
    """`options` are those of `Captioner.caption`, and a question's prompt replaces theirs."""

    def __init__(self, captioner: Captioner, options: Mapping[str, Any]) -> None:
        self.captioner, self._options = captioner, options
        self._waiting: list[tuple[Question, asyncio.Future[Row]]] = []
        self._model = asyncio.Lock()

    def warm_up(self) -> None:
        # A patchwork has as many objects as most photos, so it takes the programs that they will.
        patches = np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)
        photo = Image.fromarray(patches).resize((224, 224), Image.Resampling.NEAREST)
        images = self.captioner.examples([photo]) if on_cpu() else [photo]  # a CPU encodes singly
        facts = dict.fromkeys(self.captioner.briefing.columns(self._options.get("prompt")), "Some")
        for count in (2**n for n in range(_MOST_AT_ONCE.bit_length())):
            self.captioner.caption_rows(images * count, facts=[facts] * count, **self._options)

    async def row(self, question: Question) -> Row:
        """Raises UserError for bad facts or a bad prompt, before they can spoil a batch."""
        prompt = self._options.get("prompt") if question.prompt is None else question.prompt
        facts = self.captioner.briefing.checked([question.facts], 1, prompt)[0]
        answer: asyncio.Future[Row] = asyncio.get_running_loop().create_future()
        self._waiting.append((Question(question.photo, facts, prompt), answer))
        while not answer.done():
            async with self._model:
                if not answer.done():
                    await self._answer_some()
        return await answer

    async def _answer_some(self) -> None:
        """Those that have waited longest, and ask the same."""
        prompt = self._waiting[0][0].prompt
        alike = (each for each in self._waiting if each[0].prompt == prompt)
        questions, answers = zip(*itertools.islice(alike, _MOST_AT_ONCE), strict=True)
        self._waiting = [each for each in self._waiting if each[1] not in answers]
        results = await asyncio.to_thread(self._results, questions)
        for answer, result in zip(answers, results, strict=True):
            answer.set_result(result) if isinstance(result, dict) else answer.set_exception(result)

    def _results(self, questions: Sequence[Question]) -> Sequence[Row | Exception]:
        photos, facts, (prompt, *_) = zip(*questions, strict=True)
        write = functools.partial(
            self.captioner.caption_rows, **{**self._options, "prompt": prompt}
        )
        return rows_or_errors(self.captioner, photos, facts, write)


def rows_or_errors(
    captioner: Captioner, photos: Sequence[Any], facts: Sequence[Any], write: Callable[..., Any]
) -> list[Row | Exception]:
    """As `Describer.rows`, but an error costs only the photo that caused it."""
    try:
        return list(captioner.describer.rows(photos, write, facts=facts))
    except Exception as error:
        alone = (
            rows_or_errors(captioner, [p], [f], write) for p, f in zip(photos, facts, strict=True)
        )
        return [result for (result,) in alone] if photos[1:] else [error]
