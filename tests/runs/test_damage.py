"""A run's own files, damaged or edited by hand."""

import json

import pytest
from markdown_it import MarkdownIt

from caption_core.runs.folder import RunFolder
from caption_core.runs.metrics_log import MetricsLog
from caption_core.runs.progress import Progress
from tests.support import train_arguments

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
    assert "with greedy decoding: 937.5" in (tmp_path / "out/README.md").read_text()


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
