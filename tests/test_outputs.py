"""Outputs get their names only when whole, whatever stops the command."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

from input_pipeline import UserError
from input_pipeline.outputs import new_file, new_folder

KILLED = """
import os, shutil, sys
from input_pipeline.outputs import new_folder
move, moves = shutil.move, iter(range(int(sys.argv[2]), -1, -1))
shutil.move = lambda *paths: move(*paths) if next(moves) else os._exit(9)
with new_folder(sys.argv[1]) as folder:
    for name in "abc":
        (folder / name).write_text("killed")
"""


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize("new", [new_file, new_folder])
def test_an_output_has_no_name_until_it_is_whole_and_is_never_replaced(tmp_path, new):
    with new(tmp_path / "out") as path:
        path.touch()
        assert not (tmp_path / "out").exists()
        with pytest.raises(UserError, match="Another command"), new(tmp_path / "out"):
            pass
        if path.is_dir():
            (path / "file").touch()
    before = listing(tmp_path)
    assert before in (["out"], ["out", "out/file"])
    with pytest.raises(UserError, match="another --to"), new(tmp_path / "out", "--to"):
        pass
    assert listing(tmp_path) == before


def test_the_current_folder_is_filled_and_keeps_its_mode(tmp_path, monkeypatch):
    tmp_path.chmod(0o2750)
    before = tmp_path.stat()
    monkeypatch.chdir(tmp_path)
    with new_folder(".") as folder:
        (folder / "file").touch()
    assert listing(tmp_path) == ["file"]
    assert (tmp_path.stat().st_ino, tmp_path.stat().st_mode) == (before.st_ino, before.st_mode)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with new_file("~/new/x.csv") as path:
        path.touch()
    assert listing(tmp_path) == ["new", "new/x.csv"]


@pytest.mark.parametrize("moves", [0, 2])
def test_a_kill_between_two_moves_does_not_stop_the_next_command(tmp_path, moves):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path, str(moves)]).returncode == 9
    with new_folder(tmp_path) as folder:
        (folder / "d").touch()
    assert listing(tmp_path) == ["d"]


@pytest.mark.parametrize("resume", [False, True])
def test_a_full_disk_is_named_and_only_resumable_work_is_kept(tmp_path, resume):
    out = tmp_path / "out"
    with pytest.raises(UserError, match="out could not be written: the disk is full"):  # noqa: SIM117
        with new_file(out, resume=resume) as path:
            path.write_text("half")
            raise OSError(errno.ENOSPC, "No space left on device")
    assert not out.exists() and bool(listing(tmp_path)) == resume
    with new_file(out, resume=resume) as path, path.open("a") as file:
        file.write("rest")
    assert out.read_text() == ("halfrest" if resume else "rest") and listing(tmp_path) == ["out"]


def test_a_disk_without_locks_or_renaming_of_folders_serves(tmp_path, monkeypatch, caplog):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    rename = os.rename
    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(os, "rename", lambda a, b: (unsupported if a.is_dir() else rename)(a, b))
    with new_folder(tmp_path / "out") as folder:
        (folder / "inner").mkdir()
        (folder / "inner/file").touch()
    assert listing(tmp_path) == ["out", "out/inner", "out/inner/file"] and not caplog.text


def test_finished_work_is_kept_when_its_place_has_been_taken(tmp_path):
    with pytest.raises(UserError, match="kept in"), new_folder(tmp_path / "out") as folder:
        (folder / "ours").touch()
        (tmp_path / "out/theirs").mkdir(parents=True)
    assert (folder / "ours").exists() and (tmp_path / "out/theirs").exists()
