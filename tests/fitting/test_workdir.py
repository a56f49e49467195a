import itertools
from pathlib import Path

import pytest

from caption_core.fitting.workdir import Workdir
from input_pipeline import UserError


def fill(attempt, *names):
    (attempt.folder / "best").mkdir()
    for name in ("config.json", "best/weights", "data", *names):
        (attempt.folder / name).write_text(attempt.inputs)


def contents(folder):
    files = (p for p in [*folder.glob("[!.]*"), *folder.glob("best/*")] if p.is_file())
    return {path.name: path.read_text() for path in files if path.name != "fit.json"}


def test_a_stop_at_any_step_of_a_replacement_mixes_no_runs_and_loses_none(tmp_path, monkeypatch):
    rename = Path.rename
    for stop_at in itertools.count(1):
        workdir, steps = Workdir(tmp_path / str(stop_at)), itertools.count()
        with workdir.opened():
            fill(workdir.new_candidate("old", {}), "choice.json")
            workdir.replace()
            (workdir.path / "notes.txt").write_text("mine")
            fill(workdir.new_candidate("new", {}))

        def stopping(path, target, steps=steps, stop_at=stop_at):
            if next(steps) == stop_at:
                raise KeyboardInterrupt
            return rename(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", stopping)
            try:
                workdir.replace()
            except KeyboardInterrupt:
                found = contents(workdir.path)
                assert "config.json" not in found or len(set(found.values()) - {"mine"}) == 1
            else:
                break
        with workdir.opened():
            names = ["config.json", "weights", "data"]
            assert contents(workdir.path) == dict.fromkeys(names, "new") | {"notes.txt": "mine"}
            earlier = contents(workdir.path / "earlier/1")
            assert earlier == dict.fromkeys([*names, "choice.json"], "old")
            assert (workdir.current.inputs, workdir.candidate) == ("new", None)
    assert stop_at > 10


def test_a_users_files_are_never_deleted(tmp_path):
    (tmp_path / "theirs/encoded").mkdir(parents=True)
    with pytest.raises(UserError, match="fit did not make"):
        Workdir(tmp_path / "theirs")
    workdir = Workdir(tmp_path / "run")
    with workdir.opened():
        (workdir.path / "data").write_text("put here while the photos were encoded")
        fill(workdir.new_candidate("new", {}))
        assert "put here" in (workdir.replace() / "data").read_text()


def test_a_second_fit_is_refused(tmp_path):
    with Workdir(tmp_path).opened(), pytest.raises(UserError, match="Another fit"):  # noqa: SIM117
        with Workdir(tmp_path).opened():
            pass
