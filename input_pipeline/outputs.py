"""The one way to write a command's output: it gets its name only when it is whole.

The work is done in a scratch folder of fixed name, under a lock. So a second writer is refused,
and the next command finds what a killed one left, to clear it or to carry on from it.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from input_pipeline.errors import UserError
from input_pipeline.json_files import (
    NO_ROOM,
    WriteError,
    hidden_beside,
    read_json,
    write_json,
    writing,
)

LOCK = ".lock"
_SCRATCH = ".unfinished"
_MOVING = ".moving.json"  # the names that are on their way into the destination


@contextlib.contextmanager
def new_file(
    path: str | os.PathLike[str],
    flag: str = "--out",
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> Iterator[Path]:
    """Yield the file to write in place of `path`. Enter before the work, to refuse early.

    Its parent is the scratch folder, which may hold the caller's other files. With `resume` that
    folder outlives a kill or an exception. If no file is written, none appears.
    """
    path = Path(path).expanduser().resolve()
    scratch = _beside(path)
    with _working_in(scratch, path, flag, resume):
        if path.is_dir():
            raise UserError(f"{path} is a folder. Give {flag} the name of a file.")
        if path.exists() and not overwrite:
            raise _taken(path, flag)
        yield scratch / path.name
        if not (scratch / path.name).exists():
            return
        if path.exists() and not overwrite:
            raise _NotMovedError(path, scratch / path.name, "something else has taken the name")
        with writing(path):
            (scratch / path.name).replace(path)


@contextlib.contextmanager
def new_folder(path: str | os.PathLike[str], flag: str = "--out") -> Iterator[Path]:
    """As `new_file`, for a folder. An empty folder at `path` is filled, and not replaced."""
    path = Path(path).expanduser().resolve()
    # A folder that exists may be a disk of its own, in a parent that is read-only.
    scratch = path / _SCRATCH if path.is_dir() and not _beside(path).exists() else _beside(path)
    whole = scratch / "whole"
    with _working_in(scratch, path, flag, resume=False):
        if not _is_free(path):
            raise _taken(path, flag)
        whole.mkdir()
        yield whole
        if not _is_free(path):
            raise _NotMovedError(path, whole, "something else has taken the name")
        try:
            _move_in(whole, path)
        except OSError as error:
            raise _NotMovedError(path, whole, str(error)) from None


@contextlib.contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Hold `folder`'s lock, or raise `refusal`. The system frees it when its holder dies.

    A disk without locks goes unguarded: a marker file in the lock's place would outlive a kill.
    """
    lock = filelock.FileLock(folder / LOCK, timeout=0, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(refusal) from None
    except OSError:
        pass
    try:
        yield
    finally:
        lock.release()


class _NotMovedError(UserError):
    """Finished work that could not take its name. It is not thrown away."""

    def __init__(self, path: Path, whole: Path, reason: str) -> None:
        super().__init__(
            f"The finished output could not be moved to {path} ({reason}). "
            f"It is kept in {whole}: move it yourself."
        )


def _taken(path: Path, flag: str) -> UserError:
    return UserError(
        f"{path} already exists, and nothing is overwritten. "
        f"Choose another {flag}, or remove it first."
    )


def _beside(path: Path) -> Path:
    return hidden_beside(path, _SCRATCH)


def _is_free(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and _names(folder) <= {_SCRATCH})


@contextlib.contextmanager
def _working_in(scratch: Path, path: Path, flag: str, resume: bool) -> Iterator[None]:
    cure = f"Free some space if the disk is full, or choose another {flag}."
    with writing(path, cure):
        scratch.mkdir(parents=True, exist_ok=True)
    busy = f"Another command is writing {path}. Wait for it, or choose another {flag}."
    with locked(scratch, busy):
        _undo_half_a_move(scratch / "whole", path)
        if not resume:
            for name in _names(scratch) - {LOCK}:
                _remove(scratch / name)
        keep = False
        try:
            yield
        except BaseException as error:
            has_work = any(file.is_file() and file.stat().st_size for file in scratch.rglob("*"))
            keep = isinstance(error, _NotMovedError) or (resume and has_work)
            _undo_half_a_move(scratch / "whole", path)
            cause = error.__cause__ if isinstance(error, WriteError) else error
            if isinstance(cause, OSError) and cause.errno in NO_ROOM:
                raise WriteError(
                    f"{path} could not be written: the disk is full. Free some space and run the "
                    f"same command again, or choose a {flag} on another disk."
                ) from cause
            raise
        finally:
            if not keep:
                shutil.rmtree(scratch, ignore_errors=True)
    with contextlib.suppress(OSError):
        scratch.rmdir()  # Windows and NFS keep a folder while its lock is open


def _move_in(whole: Path, path: Path) -> None:
    if not path.exists():
        with contextlib.suppress(OSError):  # a mounted bucket cannot rename a folder
            whole.rename(path)
            return
    names = sorted(_names(whole))
    write_json(whole.parent / _MOVING, names)
    path.mkdir(exist_ok=True)
    for name in names:
        shutil.move(whole / name, path / name)


def _undo_half_a_move(whole: Path, path: Path) -> None:
    moving = whole.parent / _MOVING
    if moving.exists() and whole.exists() and _names(whole):
        for name in read_json(moving):
            if (whole / name).exists():
                _remove(path / name)  # a copy that was cut short
            elif (path / name).exists():
                shutil.move(path / name, whole / name)
        moving.unlink()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _names(folder: Path) -> set[str]:
    return {entry.name for entry in folder.iterdir()}
