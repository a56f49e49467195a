"""Tells a model what the user knows of each image, and what the user asks for."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from caption_core.runs.stored_model import StoredModel
from input_pipeline import Example, UserError
from input_pipeline.errors import log, some_of
from input_pipeline.text.facts import Facts, fact_text, named_in

GivenFacts: TypeAlias = Sequence[Mapping[str, Any] | None]


class Briefing:
    def __init__(self, model: StoredModel) -> None:
        self._model, self._learnt = model, model.schema.facts.names
        self._has_warned = False

    def columns(self, prompt: str | None) -> list[str]:
        """The facts that it has a use for: those that it learnt with, and those in the prompt."""
        return list(dict.fromkeys([*self._learnt, *named_in(prompt or "")]))

    @property
    def takes_prompts(self) -> bool:
        try:
            return not self.briefed([], None, "")
        except UserError:
            return False

    def briefed(
        self,
        examples: Sequence[Example],
        facts: GivenFacts | None = None,
        prompt: str | None = None,
    ) -> list[Example]:
        """With their facts and cues. Without `facts`, each has those of its dataset."""
        model, columns = self._model, self.columns(prompt)
        told: list[Facts]
        if facts is None:
            told = [{k: v for k, v in each.facts.items() if k in columns} for each in examples]
        else:
            told = self.checked(facts, len(examples), prompt)
        if prompt is not None and not examples:
            model.family.cues_for(model.config, model.local_schema, [{}], prompt)  # may refuse
        if examples and columns and not any(told):
            if facts is None and not self._learnt:
                raise UserError(
                    f"The prompt names {{{columns[0]}}}, and no facts are given. Give them with "
                    "--facts-file, or facts= in Python."
                )
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    f"warning: this model expects the facts {some_of(columns)}, and got none, so "
                    "its captions leave them out. Give them with --facts-file, or facts= in Python."
                )
        cues = model.family.cues_for(model.config, model.local_schema, told, prompt)
        parts = zip(examples, told, cues or [()] * len(told), strict=True)
        return [dataclasses.replace(each, facts=its, cues=ids) for each, its, ids in parts]

    def checked(self, facts: GivenFacts, count: int, prompt: str | None) -> list[Facts]:
        """As text, under the model's own spelling of each column."""
        if not isinstance(facts, Sequence) or isinstance(facts, str) or len(facts) != count:
            raise UserError(
                f"Give facts as a list with a dict, or None, for each of the {count:,} images."
            )
        columns = self.columns(prompt)
        spelt = {_plain(name): name for name in columns} | {name: name for name in columns}
        return [self._checked(each or {}, spelt, f"Image {n}") for n, each in enumerate(facts)]

    def _checked(self, facts: Mapping[str, Any], spelt: Mapping[str, str], where: str) -> Facts:
        if not isinstance(facts, Mapping):
            raise UserError(f"{where} has facts of type {type(facts).__name__}. Give a dict.")
        found = {}
        for key, value in facts.items():
            if not (name := spelt.get(key) or spelt.get(_plain(str(key)))) and self._learnt:
                raise UserError(
                    f"{where} has the fact {key!r}, and the model knows only "
                    f"{some_of(self._learnt)}. Leave it out, or check its spelling."
                )
            try:
                found[name or str(key)] = fact_text(value)
            except ValueError as error:
                raise UserError(f"{where}, the fact {key!r}: {error}.") from None
        return {name: value for name, value in found.items() if value}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
