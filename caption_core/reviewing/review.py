"""A review under way: its photos, their drafts and decisions, and what each tab has yet to hear."""

import threading
import uuid
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import regex
from pydantic import BaseModel, Field

from caption_core.reviewing.decisions import Decision, Decisions
from input_pipeline import UserError
from input_pipeline.readers.tables.reviews import APPROVED, CORRECTED, REJECTED
from input_pipeline.readers.validation import MAX_CAPTION_CHARACTERS
from input_pipeline.text.facts import Facts


class Verdict(BaseModel):
    """`was` is the status and caption that the tab knew, so that it overwrites no other tab's."""

    file: str
    action: Literal["accept", "reject", "reopen"]
    caption: str = Field(max_length=MAX_CAPTION_CHARACTERS)
    draft: str = Field(max_length=MAX_CAPTION_CHARACTERS)
    was: tuple[str, str]


class Review:
    """Threads may share it.

    Attributes:
      photos, facts: Each photo's path and facts, by its name in the table.
      id: Tells it from another table's review, which may have had the same address.
    """

    def __init__(
        self, photos: Sequence[str], facts: Sequence[Facts] | None, decisions: Decisions
    ) -> None:
        names = list(map(decisions.name_of, photos))
        self.photos, self.decisions = dict(zip(names, photos, strict=True)), decisions
        self.facts = dict(zip(names, facts, strict=True)) if facts else {}
        self._drafts: dict[str, dict[str, Any]] = {}
        self.id = uuid.uuid5(uuid.NAMESPACE_URL, decisions.path.resolve().as_uri()).hex
        self._lock = threading.Lock()
        self._begin_again()

    def decision(self, name: str) -> Decision:
        return self.decisions.rows.get(name, Decision())

    def add_draft(self, name: str, draft: dict[str, Any]) -> None:
        with self._lock:
            self._drafts[name] = draft
            self._changed.append(name)

    def news(self, era: str, since: int) -> dict[str, Any]:
        """The photos that have changed since a tab last asked, or for a new tab all of them."""
        with self._lock:
            self._refresh()
            names = dict.fromkeys(self._changed[since:]) if era == self._era else self.photos
            place = {"era": self._era, "since": len(self._changed), "id": self.id}
            return place | {"table": self.decisions.path.name, "photos": self._shown(names)}

    def decide(self, verdicts: Sequence[Verdict]) -> list[str]:
        """Saves all, unless another tab has been there first. Then it returns those photos."""
        with self._lock:
            self._refresh()
            changes = {verdict.file: self._decision_of(verdict) for verdict in verdicts}
            # A tab may ask again for what was saved, if the answer never reached it.
            allowed = {each.file: (each.was, _state(changes[each.file])) for each in verdicts}
            taken = [name for name in changes if _state(self.decision(name)) not in allowed[name]]
            if not taken:
                self.decisions.save(changes)
                self._changed += changes
            return taken

    def _decision_of(self, verdict: Verdict) -> Decision:
        if verdict.file not in self.photos:
            raise UserError(f"{verdict.file} is not in this review. Reload the page.")
        if verdict.action == "reopen":
            return Decision()
        caption, draft = _one_line(verdict.caption), _one_line(verdict.draft)
        if verdict.action == "accept" and not caption:
            raise UserError("The caption is empty. Write one, or reject this photo.")
        status = APPROVED if caption == draft else CORRECTED
        others = {**self.decision(verdict.file).others, **self.facts.get(verdict.file, {})}
        return Decision(caption, REJECTED if verdict.action == "reject" else status, draft, others)

    def _shown(self, names: Iterable[str]) -> list[dict[str, Any]]:
        shown = []
        for name in names:
            made, draft = self.decision(name), self._drafts.get(name, {})
            if made.status and made.draft != draft.get("draft"):  # an earlier model wrote it
                draft = {"draft": made.draft}
            facts = {**made.others, **self.facts.get(name, {})}
            status, caption = _state(made)
            shown.append(draft | {"file": name, "facts": facts, "status": status, "saved": caption})
        return shown

    def _refresh(self) -> None:
        if self.decisions.refresh():
            self._begin_again()

    def _begin_again(self) -> None:
        self._era, self._changed = uuid.uuid4().hex, list[str]()


def _state(decision: Decision) -> tuple[str, str]:
    return decision.status, decision.caption if decision.status else ""


def _one_line(text: str) -> str:
    return regex.sub(r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\ufeff]+", " ", text).strip()
