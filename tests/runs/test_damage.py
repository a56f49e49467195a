"""A run's own files, damaged or edited by hand."""

import json
import shutil

import numpy as np
import pytest
from markdown_it import MarkdownIt

import sfa_jax
from caption_core.runs.checkpoints import Best, Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runs.metrics_log import MetricsLog
from caption_core.runs.progress import Progress
from tests.runs.conftest import STORED
from tests.support import finish, read_log, start_python, tiny_config, train_arguments

GONE = object()


def edit(path, key, value):
    document = section = json.loads(path.read_text())
    *parents, name = key.split(".")
    for parent in parents:
        section = section[parent]
    section.pop(name) if value is GONE else section.update({name: value})
    path.write_text(json.dumps(document))


@pytest.mark.parametrize(
    "damage", [b'{"stage": "x', b"\xff\0\0", b"[1]", b"{}", b"two\nlines", b'{"stage": 1}']
)
def test_a_damaged_log_line_is_set_aside(old_run, messages, damage):
    log = old_run / "metrics.jsonl"
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join([lines[0], damage + b"\n", *lines[2:], b'{"torn']))
    for _ in range(2):  # the second as after a kill before the next checkpoint
        MetricsLog(RunFolder(old_run), Progress("xe", 60, log_lines=3))
        assert log.read_bytes() == lines[0] + lines[2]
        assert (old_run / "metrics.jsonl.damaged").read_bytes() == damage + b"\n"
        log.write_bytes(log.read_bytes() + lines[3])
    assert messages.text.count("metrics.jsonl is damaged at line 2") == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text('{"Bleu'),
        lambda path: path.write_text("[]"),
        lambda path: edit(path, "CIDEr", "high"),
        lambda path: edit(path, "settings.beam_size", GONE),
    ],
)
def test_export_does_without_damaged_scores(old_run, tmp_path, command, messages, damage):
    damage(old_run / "eval/val_scores.json")
    command("tcic", "export", "--workdir", old_run, "--stage", "xe", "--out", tmp_path / "out")
    assert "val_scores.json is damaged" in messages.text
    assert "not been scored" in (tmp_path / "out/README.md").read_text()


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("config.model.width", 32, "do not fit the run's weights"),
        ("config.model.encoder_layers", 2, "do not fit the run's weights"),
        ("config.model.heads", 3, "multiple of model.heads"),
        ("config.model.heads", GONE, "lacks model.heads"),
        ("config.model.width", "wide", "model.width is 'wide'"),
        ("config.model", 3, "no config key model"),
        ("config.decode.batch_size", 0, "decode.batch_size is 0"),
        ("config", GONE, '"config" is missing'),
        ("family", GONE, '"family" is missing'),
        ("version", "1", '"version"'),
    ],
)
def test_an_edited_config_is_named(old_run, tmp_path, command, key, value, words):
    edit(old_run / "config.json", key, value)
    for verb in ("evaluate", "export", "explain"):
        error = command("tcic", verb, "--workdir", old_run, "--out", tmp_path / "out", status=2)
        assert str(old_run / "config.json") in error
        assert words in error


def test_an_edit_that_changes_no_shape_is_found(sfa_run, tiny_dataset, command):
    edit(sfa_run / "config.json", "config.model.concepts", 2)
    arguments = train_arguments("sfa", tiny_dataset, sfa_run, model__concepts=2)
    assert "trained with model.concepts=3" in command("sfa", *arguments, status=2)


def test_a_length_penalty_that_overflows(finished_run, tiny_dataset, tmp_path, command):
    flags = ["--workdir", finished_run("sfa"), "--length-penalty", 1000]
    assert "from 0 to 54" in command("sfa", "evaluate", *flags, status=2)
    arguments = train_arguments("sfa", tiny_dataset, tmp_path, decode__rl_length_penalty=1000)
    assert "decode.rl_length_penalty is 1000" in command("sfa", *arguments, status=2)


def test_a_name_stays_text_in_the_model_card(old_run, tmp_path, command):
    name = "a|b `c` <img src=x> [d](e)\n# *f*"
    edit(old_run / "assets/schema.json", "sources.features", {"model": name})
    command("tcic", "export", "--workdir", old_run, "--out", tmp_path / "out")
    tokens = MarkdownIt().enable("table").parse((tmp_path / "out/README.md").read_text())
    row = next(n for n, token in enumerate(tokens) if token.content == "features")
    (code,) = tokens[row + 3].children
    assert json.loads(code.content) == {"model": name}
    kinds = {child.type for token in tokens for child in token.children or ()}
    assert kinds <= {"text", "code_inline", "softbreak"}


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


def damage_weights(entry):
    flip_a_bit(max(entry.glob("weights/d/*"), key=lambda path: path.stat().st_size))


def test_a_changed_word_in_a_runs_vocabulary_is_found(sfa_run, command):
    schema = sfa_run / "assets/schema.json"
    schema.write_text(schema.read_text().replace('"dog"', '"dof"'))
    error = command("sfa", "evaluate", "--workdir", sfa_run, status=2)
    assert f"{schema} is missing or damaged" in error


def test_damaged_best_weights_are_taken_from_their_checkpoint_and_mended(tmp_path, messages):
    run = shutil.copytree(STORED.with_name("v2") / "tcic", tmp_path / "run")
    checkpoints = Checkpoints(RunFolder(run))
    whole = [checkpoints.best(stage) for stage in ("xe", "rl", None)]
    for entry in (run / "best").iterdir():
        damage_weights(entry)
    np.testing.assert_equal([checkpoints.best(stage) for stage in ("xe", "rl", None)], whole)
    assert f"Using the weights of {run / 'checkpoints/rl-0000002'}" in messages.text
    checkpoints.mend_best(checkpoints.latest().progress)
    messages.clear()
    np.testing.assert_equal([checkpoints.best(stage) for stage in ("xe", "rl", None)], whole)
    assert not messages.text


def test_a_run_whose_best_weights_are_all_lost_captions_and_is_mended(
    sfa_run, tiny_dataset, messages
):
    for entry in (sfa_run / "best").iterdir():
        shutil.rmtree(entry) if entry.name.startswith("rl") else damage_weights(entry)
    checkpoints = Checkpoints(RunFolder(sfa_run))
    weights, optimizer, progress = checkpoints.latest()
    progress.best_steps["rl"] = 1  # a step that no checkpoint holds
    checkpoints.save_best(Best(weights, "rl", 1, 9.0))
    checkpoints.save(weights, optimizer, progress)
    damage_weights(sfa_run / "best/rl-0000001")
    assert (sfa_jax.load(sfa_run).step, checkpoints.best().score) == (4, -1)

    sfa_jax.train(tiny_config("sfa", tiny_dataset), sfa_run)
    messages.clear()
    assert checkpoints.best_steps() == {"rl": 4}
    assert checkpoints.best().score == read_log(sfa_run)[-1]["CIDEr"]
    assert not messages.text


def test_orbax_shows_no_tracebacks(old_run):
    for file in old_run.glob("best/*/weights/ocdbt*/d/*"):
        file.write_bytes(file.read_bytes()[:1000])
    program = (
        "import gc, sys\n"
        "from caption_core.runs import checkpoints, folder\n"
        "for _ in range(3): checkpoints.Checkpoints(folder.RunFolder(sys.argv[1])).best()\n"
        "gc.collect()"
    )
    errors = finish(start_python("-c", program, old_run))[1].splitlines()
    assert errors
    assert all(" is damaged (" in line or "Using the" in line for line in errors)
