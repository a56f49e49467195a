"""The CSV of a review, which is all that is stored of its decisions."""

import contextlib
import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline import UserError
from input_pipeline.json_files import check_writable, hidden_beside, replace_durably, writing
from input_pipeline.outputs import locked
from input_pipeline.readers.photo_files import stamp_of
from input_pipeline.readers.plain_text import read_text
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.reviewed import whole_path
from input_pipeline.readers.tables.columns import Wanted
from input_pipeline.readers.tables.delimited import as_cell, heads_beside, read_lines
from input_pipeline.readers.tables.reviews import STATUSES, own_head

_OURS = ("file", "caption", "status", "draft")


class Decision(NamedTuple):
    caption: str = ""
    status: str = ""  # none, until it is made
    draft: str = ""  # what the model wrote
    others: Mapping[str, str] = {}  # the photo's facts, and any column that a user has added


@contextlib.contextmanager
def open_decisions(path: Path, encoding: str) -> Iterator["Decisions"]:
    scratch = hidden_beside(path.resolve(), ".review")
    check_writable(scratch)
    with locked(scratch, f"Another review is writing {path}. Use its page, or another --out."):
        yield Decisions(path, encoding, scratch)


class Decisions:
    """By each photo's path from the table's folder, so that the two can be moved together.

    Attributes:
      scratch: A folder for what can be made again.
    """

    def __init__(self, path: Path, encoding: str, scratch: Path) -> None:
        self.path, self.scratch, self._encoding = path, scratch, encoding
        self._folder = path.absolute().parent.resolve()
        self.rows: dict[str, Decision] = {}
        self._replaced: set[tuple[str, ...]] = set()  # names, with captions and statuses they had
        self._stamp: object = None
        self._heads: list[str] | None = None  # the further ones, once we have written the file
        self.refresh()

    def name_of(self, photo: str) -> str:
        whole = whole_path(Path(photo))
        with contextlib.suppress(ValueError):  # it is on another of Windows's drives
            whole = Path(os.path.relpath(whole, self._folder))
        return whole.as_posix()

    def refresh(self) -> bool:
        """Takes up what another program has saved there, and puts back what that has undone.

        A spreadsheet saves the table as it was when opened, without the decisions made since.
        """
        if (stamp := stamp_of(str(self.path))) == self._stamp:
            return False
        found = self._read() if self.path.exists() else {}
        news = {name: row for name, row in found.items() if (name, *row[:2]) not in self._replaced}
        self.rows, self._heads = self.rows | news, None
        if found != self.rows:
            self.save({})
        else:
            self._stamp = stamp
        return True

    def save(self, changes: Mapping[str, Decision]) -> None:
        """They are on the disk when this returns. One with no status is taken back."""
        new_heads = {head for row in changes.values() for head in row.others}
        is_added = all(row.status and name not in self.rows for name, row in changes.items())
        if is_added and self._heads is not None and new_heads.issubset(self._heads):
            self._append(_text(_lines(changes, self._heads)).encode())
            self.rows |= changes
        else:
            every = {**self.rows, **changes}.items()
            rows = {name: row for name, row in every if row.status or name not in changes}
            heads = list(dict.fromkeys(head for row in rows.values() for head in row.others))
            lines = [[*heads_beside(_OURS, heads), *heads], *_lines(rows, heads)]
            replace_durably(self.path, _text(lines).encode("utf-8-sig"))
            self._replaced |= {(n, *self.rows[n][:2]) for n in changes if n in self.rows}
            self.rows, self._heads = rows, heads
        self._stamp = stamp_of(str(self.path))

    def _append(self, content: bytes) -> None:
        size = self.path.stat().st_size
        with writing(self.path):
            try:
                with self.path.open("ab") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            except OSError:
                os.truncate(self.path, size)  # a full disk may have taken half a row
                raise

    def _read(self) -> dict[str, Decision]:
        if not (text := read_text(self.path, self._encoding)).strip():
            return {}
        try:
            table = read_lines(self.path, text, Wanted(), ReadingReport())
        except UserError as error:
            raise UserError(str(error).partition("\nOr pass --skip-bad-rows")[0]) from None
        if None in (ours := [own_head(head, table.positions) for head in _OURS]):
            raise UserError(
                f"{self.path} is no review: it lacks one of the columns {', '.join(_OURS)}. "
                "Choose another --out."
            )
        rows: dict[str, Decision] = {}
        for record in table.records:
            file, caption, status, draft = (record.cells.get(head or "", "") for head in ours)
            others = {head: cell for head, cell in record.cells.items() if head not in ours}
            status = status.lower().replace("pending", "")
            if status not in (*STATUSES, ""):
                raise UserError(f"{record.where}: make its status one of {', '.join(STATUSES)}.")
            row = Decision(caption, status, draft, others)
            if rows.setdefault(file, row) != row:
                raise UserError(f"{record.where}: {file} has a row above already. Keep one.")
        return rows


def _lines(rows: Mapping[str, Decision], heads: Sequence[str]) -> list[list[str]]:
    return [[name, *row[:3], *(row.others.get(h, "") for h in heads)] for name, row in rows.items()]


def _text(lines: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(as_cell, line) for line in lines)
    return text.getvalue()
