"""Keeps `caption`'s rows as they come, so that hosts can share a job and a killed one carries on.

A journal holds the job, and then a line for each of a span of photos. Work is shared and resumed
in whole groups, so that each photo is decoded among the same others, whoever does it.
"""

import contextlib
import itertools
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from caption_core.commands.row_files import Row
from input_pipeline.errors import log
from input_pipeline.hosts import Hosts
from input_pipeline.readers.photo_files import stamp_of


class _Group(NamedTuple):
    first: int  # photo
    size: int
    journal: str
    offset: int


def all_rows(
    scratch: Path,
    job: Any,
    photos: Sequence[str],
    rows_of: Callable[[range], Iterable[Row]],
    size: int,
    hosts: Hosts,
) -> Iterator[Row]:
    """Has the hosts make the rows that the same `job` has not left in `scratch`. Gives them all."""
    heading = json.dumps(job, sort_keys=True, default=str) + "\n"
    hosts.check_same("photos, model and options", [photos, heading])
    groups = hosts.from_lead(lambda: list(_finished(scratch, heading, photos, size)))
    done = {group[0]: group[1] for group in groups}
    if done:
        log.info(f"Carrying on after the {sum(done.values()):,} photos that were captioned before.")
    due = hosts.share([first for first in range(0, len(photos), size) if first not in done])
    new, others = [], hosts.from_lead(lambda: list(_of_other_jobs(scratch, heading)))
    for span in _spans(due, size, len(photos)):
        # Its name is new, as a host of a killed command may still be writing to its own.
        path = scratch / f".journal-{span.start}-{uuid.uuid4().hex}"
        with path.open("wb") as journal:
            for number, row in zip(span, hosts.watching(rows_of(span)), strict=True):
                if number == span.start:
                    journal.write(heading.encode())
                    while others:  # whose sidecars this job is now writing over
                        (scratch / others.pop()).unlink(missing_ok=True)
                if number % size == 0:
                    count = min(size, span.stop - number)
                    new.append(_Group(number, count, path.name, journal.tell()))
                journal.write(json.dumps([stamp_of(photos[number]), row]).encode() + b"\n")
                journal.flush()
    found = {group[0]: _Group(*group) for group in itertools.chain(groups, *hosts.gather(new))}
    return (row for first in range(0, len(photos), size) for row in _rows(scratch, found[first]))


def _spans(firsts: Sequence[int], size: int, end: int) -> Iterator[range]:
    """The photos of these groups, with neighbours joined."""
    for _, pairs in itertools.groupby(enumerate(firsts), lambda pair: pair[1] - pair[0] * size):
        joined = [first for _, first in pairs]
        yield range(joined[0], min(joined[-1] + size, end))


def _of_other_jobs(scratch: Path, heading: str) -> Iterator[str]:
    for path in scratch.glob(".journal-*"):
        with path.open("rb") as journal:
            if journal.readline() != heading.encode():
                yield path.name


def _finished(scratch: Path, heading: str, photos: Sequence[str], size: int) -> Iterator[_Group]:
    """The groups whose rows are whole, and of these photos as they are now."""
    for path in scratch.glob(".journal-*"):
        # The error is of a journal's end, or of a line that was cut short.
        with path.open("rb") as journal, contextlib.suppress(ValueError):
            if journal.readline() != heading.encode():
                continue
            for first in range(int(path.name.split("-")[1]), len(photos), size):
                offset, group = journal.tell(), photos[first : first + size]
                if [json.loads(journal.readline())[0] for _ in group] == [*map(stamp_of, group)]:
                    yield _Group(first, len(group), path.name, offset)


def _rows(scratch: Path, group: _Group) -> list[Row]:
    with (scratch / group.journal).open("rb") as journal:
        journal.seek(group.offset)
        return [json.loads(journal.readline())[1] for _ in range(group.size)]
