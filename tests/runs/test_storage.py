"""Odd folder names, and storage that fails or lacks what a plain disk has."""

import errno
import os
import pathlib
import shlex
import shutil

import numpy as np
import orbax.checkpoint as ocp
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sfa_jax
from caption_core.runs import folder, orbax_files
from caption_core.runs.checkpoints import Best, Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runs.metrics_log import MetricsLog
from caption_core.runs.progress import Progress
from input_pipeline import Dataset, UserError
from input_pipeline.json_files import write_whole
from tests.support import MockBucket, mock_bucket, read_log, tiny_config, train_arguments

WEIGHTS = {"kernel": np.arange(6, dtype=np.float32)}


def saved(path, steps=(1, 2)):
    checkpoints = Checkpoints(RunFolder(path))
    for step in steps:
        checkpoints.save_best(Best(WEIGHTS, "xe", step, step))
        checkpoints.save(WEIGHTS, {"mu": np.ones(2)}, Progress("xe", step, best_steps={"xe": step}))
    return checkpoints


def contents(path):
    return {file.relative_to(path): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def names_in(path):
    return sorted(entry.name for entry in path.iterdir())


def refuse(number):
    def call(*_, **__):
        raise OSError(number, os.strerror(number))

    return call


@pytest.mark.parametrize("name", ["[2026] thesis", "a**b?", "论文 é", "50%20 #1|'{x}\\y"])
def test_any_name_holds_checkpoints(tmp_path, name):
    checkpoints = saved(tmp_path / name, steps=(1, 2, 3))
    np.testing.assert_equal(checkpoints.latest().weights, WEIGHTS)
    assert checkpoints.best().step == 3
    assert names_in(tmp_path / name / "checkpoints") == ["xe-0000002", "xe-0000003"]
    assert names_in(tmp_path) == [name]


def test_brackets_where_no_link_can_be_made(tmp_path, monkeypatch):
    monkeypatch.setattr(pathlib.Path, "symlink_to", refuse(errno.EPERM))
    np.testing.assert_equal(saved(tmp_path / "[2026]", steps=[1]).latest().weights, WEIGHTS)


def test_an_odd_name_from_resuming_to_export(finished_run, tiny_dataset, tmp_path, command):
    home = tmp_path / "[2026] 论文 *?"
    run = shutil.copytree(finished_run("sfa"), home / "run [1]")
    data = shutil.copytree(tiny_dataset.path, home / "data [1]")
    command("sfa", *train_arguments("sfa", tiny_dataset, run, rl__steps=5, data__path=data))
    assert len(names_in(run / "tensorboard")) == 1
    command("sfa", "export", "--workdir", run, "--out", home / "out [1]")
    assert sfa_jax.load(home / "out [1]").step == sfa_jax.load(run).step
    error = command("sfa", *train_arguments("sfa", tiny_dataset, run, seed=1), status=2)
    assert shlex.split(error.rpartition("--workdir with ")[2].rstrip(".\n")) == [
        f"--config.init_from={run}"
    ]


@pytest.mark.parametrize("root", ["gs", "s3", "az", "hf"])
def test_a_local_root_is_no_bucket(root):
    run = RunFolder(f"/{root}/mine/run")
    assert (str(run), run.is_plain_disk) == (f"/{root}/mine/run", True)
    with orbax_files._plain_name(run.path / "best/xe-0000001") as name:
        assert str(name.parent.readlink()) == f"/{root}/mine/run/best"


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EIO, "Input/output error"),
        TimeoutError(),
        ValueError("UNAVAILABLE: CURL error"),
        ValueError("UNKNOWN: Error reading local file [OS error 107: ENOTCONN]"),
    ],
)
def test_a_fault_of_the_storage_is_not_damage(old_run, monkeypatch, error):
    def restore(*_):
        raise error

    monkeypatch.setattr(ocp.Checkpointer, "restore", restore)
    checkpoints = Checkpoints(RunFolder(old_run))
    for read in (checkpoints.latest, checkpoints.best):
        with pytest.raises(UserError, match=r"(?s)-00000\d\d could not be read.*again"):
            read()


def test_one_odd_error_is_outlasted(old_run, monkeypatch):
    def restore(*_):
        monkeypatch.undo()
        raise KeyError("weights")

    monkeypatch.setattr(ocp.Checkpointer, "restore", restore)
    assert Checkpoints(RunFolder(old_run)).latest().progress.stage == "rl"


def test_what_seems_damaged_is_kept_and_no_folder_is_renamed(tmp_path, monkeypatch):
    def rename_files_only(source, target, **options):  # as gcsfuse does
        assert not pathlib.Path(source).is_dir()
        real_rename(source, target, **options)

    real_rename = os.rename
    monkeypatch.setattr(os, "rename", rename_files_only)
    monkeypatch.setattr(os, "replace", rename_files_only)
    saved(tmp_path, steps=[1])
    for aside in ("xe-0000002.damaged", "xe-0000002.2.damaged"):
        checkpoints = saved(tmp_path, steps=[2])
        (tmp_path / "checkpoints/xe-0000002/notes/metadata").write_text("{")
        before = {k: contents(tmp_path / k / "xe-0000002") for k in ("checkpoints", "best")}
        checkpoints.rewind(checkpoints.latest().progress)
        assert before == {kind: contents(tmp_path / kind / aside) for kind in before}


def test_an_unfinished_save_is_dropped_in_silence(tmp_path, messages):
    checkpoints = saved(tmp_path, steps=[1])
    (tmp_path / "best/xe-0000001" / orbax_files.MARKER).unlink()
    assert checkpoints.best().step == 1  # a copy that only lost its marker
    (tmp_path / "checkpoints/xe-0000001" / orbax_files.MARKER).unlink()
    shutil.rmtree(tmp_path / "checkpoints/xe-0000001/notes")
    assert checkpoints.latest() is None
    checkpoints.rewind(Progress("xe"))
    assert not contents(tmp_path)
    assert not messages.text


def test_drives_trash_gets_only_empty_files(tmp_path, monkeypatch):
    run, trash = tmp_path / "run", tmp_path / "trash"
    trash.mkdir()
    monkeypatch.setattr(folder, "_CLOUD_MOUNTS", (str(tmp_path),))
    monkeypatch.setattr(shutil, "rmtree", lambda path: path.rename(trash / path.parent.name))
    saved(run, steps=(1, 2, 3))
    assert set(contents(trash).values()) == {b""}


def test_a_failed_write_names_the_file_and_keeps_the_old_one(tmp_path, monkeypatch):
    def write_half(path, _):
        path.write_text("ne")
        refuse(errno.ENOSPC)()

    write_whole(tmp_path / "page", b"old")
    monkeypatch.setattr(pathlib.Path, "write_bytes", write_half)
    with pytest.raises(UserError, match=r"page could not be written \(No space.*Free some"):
        write_whole(tmp_path / "page", b"new")
    assert contents(tmp_path) == {pathlib.Path("page"): b"old"}


def test_a_read_only_run_is_refused_before_the_work(sfa_run, tiny_dataset, monkeypatch, command):
    monkeypatch.setattr("tempfile.TemporaryFile", refuse(errno.EROFS))
    monkeypatch.setattr("caption_core.captioner.Captioner.caption", None)
    assert "--out" in command("sfa", "evaluate", "--workdir", sfa_run, status=2)
    error = command("sfa", *train_arguments("sfa", tiny_dataset, sfa_run), status=2)
    assert f"{sfa_run} could not be written (Read-only" in error


def test_a_run_moves_with_the_data_inside_it(tiny_dataset, tmp_path):
    run = RunFolder(tmp_path / "run")
    data = Dataset(shutil.copytree(tiny_dataset.path, run.path / "data"))
    with pytest.raises(UserError, match="holds other files"):
        run.check_is_ours()
    (run.path / "fit.json").write_text("{}")
    run.check_is_ours()
    config = tiny_config("sfa", data, init_from=str(tmp_path / "run 2"))
    run.write(sfa_jax.FAMILY, config, data)
    assert config.data.path == str(run.path / "data")
    moved = RunFolder(run.path.rename(tmp_path / "moved")).config(sfa_jax.FAMILY)
    assert (moved.data.path, moved.init_from) == (str(tmp_path / "moved/data"), config.init_from)


@pytest.mark.parametrize("can_append", [True, False])
def test_tensorboard_follows_the_log(tmp_path, can_append):
    run = RunFolder(tmp_path)
    run.is_plain_disk = can_append
    log, board = MetricsLog(run, Progress("xe")), EventAccumulator(str(tmp_path / "tensorboard"))
    for first in (0, 3):
        before = contents(tmp_path)
        for step in range(first, first + 3):
            log.write({"stage": "xe", "step": step, "loss": step / 2, "captions": ["*a* dog"]})
        assert (contents(tmp_path) != before) == can_append
        log.flush()
        losses = [event.value for event in board.Reload().Scalars("xe/loss")]
        assert losses == [line["loss"] for line in read_log(tmp_path)]
        assert losses == [step / 2 for step in range(first + 3)]
        after = contents(tmp_path)
        assert all(after[name].startswith(content) for name, content in before.items())
    assert board.Tensors("xe/captions")[0].tensor_proto.string_val == [b"    *a* dog"]


def test_a_run_in_a_bucket_is_read_back_and_a_buckets_errors_are_messages(
    tiny_dataset, monkeypatch
):
    class Refusal(Exception):
        """As a bucket's clients have them: no OSError."""

    def refuse_access(*_, **__):
        raise Refusal("403")

    assert str(RunFolder("gcs://bucket/run").path) == "gs://bucket/run"  # nothing is reached
    with mock_bucket() as url:
        run, config = RunFolder(f"{url}/run"), tiny_config("sfa", tiny_dataset)
        run.check_is_ours()
        with run.locked():
            run.write(sfa_jax.FAMILY, config, tiny_dataset)
        assert run.config(sfa_jax.FAMILY).to_dict() == config.to_dict()
        log = MetricsLog(run, Progress("xe"))
        with monkeypatch.context() as patch:
            for method in ("exists", "_open"):
                patch.setattr(MockBucket, method, refuse_access)
            log.write({"stage": "xe", "step": 1, "loss": 1.0})
            for call in (log.flush, run.check_is_ours, run.document, Checkpoints(run).latest):
                with pytest.raises(UserError, match=r"/run.*403"):
                    call()
