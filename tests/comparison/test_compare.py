"""The verb. Most runs here are copies of one, with edited settings and made-up captions."""

import json
import shutil

import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider

from caption_core import Captioner
from caption_core.comparison.curves import plot_curves
from caption_core.comparison.datasets import _shared_references
from caption_core.comparison.rows import pool
from caption_core.comparison.runs import Run
from caption_core.runs.stored_captions import digest
from tests.scoring.test_yardsticks import official
from tests.support import PACKAGES, read_log, write_dataset

RESULTS, SCORES = "eval/val_results.json", "eval/val_scores.json"


def read(path):
    return json.loads(path.read_text())


def edit(path, **changes):
    """Double underscores lead into the JSON."""
    document = read(path)
    for key, value in changes.items():
        *sections, last = key.split("__")
        place = document
        for section in sections:
            place = place[section]
        place[last] = value
    path.write_text(json.dumps(document))


@pytest.fixture
def references(tiny_dataset):
    return [tiny_dataset.captions(index) for index in tiny_dataset.indices("val")]


@pytest.fixture
def copy(finished_run, tmp_path, references):
    """A run with these settings, which is right about its first `right` images if that is given."""

    def make(name, right=None, family="sfa", **changes):
        run = shutil.copytree(finished_run("sfa"), tmp_path / name)
        edit(run / "config.json", family=family, config__family=family)
        edit(run / "config.json", **{f"config__{key}": value for key, value in changes.items()})
        if right is not None:
            captions = [texts[1] if n < right else "an owl" for n, texts in enumerate(references)]
            pairs = zip(read(run / RESULTS), captions, strict=True)
            (run / RESULTS).write_text(json.dumps([{**r, "caption": c} for r, c in pairs]))
            edit(run / SCORES, settings__captions_digest=digest(captions))
        return run

    return make


@pytest.fixture
def compare(command):
    return lambda *words, status=0: command("sfa", "compare", *words, status=status)


@pytest.fixture
def no_decoding(finished_run, monkeypatch):
    finished_run("sfa")
    monkeypatch.setattr(Captioner, "caption", pytest.fail)


def test_seeds_are_pooled_and_rows_are_tested(compare, copy, references, tmp_path, no_decoding):
    runs = [
        copy("base/seed0", 2),
        copy("fast_0", 9, xe__learning_rate=0.5),
        copy("base/seed1", 3, seed=1, log_every=7, xe__epochs=3.0),
        copy("fast_1", 11, xe__learning_rate=0.5, seed=1),
    ]
    found = json.loads(compare(*runs, runs[0], "--json", "--out", tmp_path / "out"))
    assert found == read(tmp_path / "out/comparison.json")
    assert {row["label"]: row["settings"] for row in found["rows"]} == {
        "base/seed{0,1}": {"xe.learning_rate": 0.02},
        "fast_{0,1}": {"xe.learning_rate": 0.5},
    }
    captions = ([result["caption"] for result in read(run / RESULTS)] for run in runs)
    ciders = np.reshape([official(Cider(), texts, references)[0] for texts in captions], (2, 2)).T
    assert [row["by_seed"]["CIDEr"] for row in found["rows"]] == pytest.approx(ciders)
    gap = found["differences"][0]["CIDEr"]
    assert gap["value"] == pytest.approx(ciders[1].mean() - ciders[0].mean())
    assert gap["p_value"] < 0.05

    cell = f"{100 * gap['value']:+.1f} ± {100 * gap['margin']:.1f}"
    assert cell in compare(*runs)
    assert f"| {cell} |" in (tmp_path / "out/comparison.md").read_text()
    assert cell.replace("±", r"$\pm$") in (tmp_path / "out/comparison.tex").read_text()
    assert (tmp_path / "out/curves.png").read_bytes().startswith(b"\x89PNG")
    assert "nothing is overwritten" in compare(*runs, "--out", tmp_path / "out", status=2)


def test_which_runs_share_a_row(copy, messages):
    def labels(*paths):
        return list(pool([Run(path, [PACKAGES["sfa"].FAMILY]) for path in paths]))

    first, second, other = copy("a0"), copy("a1", seed=1), copy("b", seed=2, xe__beta2=0.5)
    assert labels(first, copy("twin"), other) == ["a0", "twin", "b"]
    assert "repeat a seed" in messages.text
    no_rl = [copy(f"xe{n}", seed=n, rl__steps=0, rl__samples=n + 2) for n in range(2)]
    assert labels(*no_rl) == ["xe{0,1}"]
    sources = enumerate([first, second, other])
    tuned = [copy(f"tuned{n}", seed=n, init_from=str(source)) for n, source in sources]
    assert labels(*tuned) == ["tuned{0,1}", "tuned2"]

    # A run from before a key existed has its default.
    document = read(second / "config.json")
    del document["config"]["rl"]["temperature"]
    (second / "config.json").write_text(json.dumps(document))
    assert labels(first, second) == ["a{0,1}"]
    edit(second / "config.json", program="python my_reward.py")
    assert labels(first, second) == ["a0", "a1"]


def test_a_family_that_is_not_at_hand_needs_stored_captions(compare, copy, no_decoding):
    ours, theirs = copy("ours"), copy("my run", 5, "gated", model__gate=True)
    found = json.loads(compare(ours, theirs, "--json"))
    settings = [{"family": "sfa"}, {"family": "gated", "model.gate": True}]
    assert [row["settings"] for row in found["rows"]] == settings
    assert "gate " in compare(ours, theirs, copy("off", 5, "gated", model__gate=False))

    edit(theirs / "config.json", program="python gated.py")
    for run in (ours, theirs):
        edit(run / SCORES, settings__step=1)
    error = compare(ours, theirs, status=2)
    assert f"python gated.py evaluate --workdir '{theirs}' --split val" in error


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        (SCORES, {"settings__step": 1}, "step 1, and its weights"),
        (SCORES, {"settings__captions_digest": "0"}, "has changed since"),
        (SCORES, {"settings": None}, "is damaged"),
        ("config.json", {"config__decode__beam_size": 1}, "other settings"),
        ("config.json", {"config__decode__no_repeat_ngram_size": 2}, "other settings"),
    ],
)
def test_stale_captions_are_never_compared(compare, copy, file, changes, cause):
    run = copy("run", family="gated")
    edit(run / file, **changes)
    assert cause in compare(run, status=2)


def test_stale_captions_are_made_again(compare, copy, finished_run, messages):
    run = copy("run", 0)
    edit(run / SCORES, settings__step=1)
    printed = compare(run)
    assert "Captioning with" in messages.text
    assert read(run / RESULTS) == read(finished_run("sfa") / RESULTS)
    messages.clear()
    assert compare(run) == printed
    assert "Captioning with" not in messages.text


def test_runs_need_the_same_references(compare, copy, tmp_path, no_decoding):
    def trained_on(name, **options):
        dataset, run = write_dataset(tmp_path / f"{name}_data", **options), copy(name)
        fields = {
            "dataset_fingerprint": dataset.fingerprint,
            "config__data__path": str(dataset.path),
        }
        edit(run / "config.json", **fields)
        return run

    ours, moved = copy("ours"), copy("moved", seed=1, data__path=str(tmp_path / "gone"))
    assert "{moved,ours}" in compare(moved, ours)
    assert "--data" in compare(moved, status=2)
    assert "features_data (" in compare(ours, trained_on("features", seed=1))
    other = trained_on("other", animals=("ant", "bee"))
    assert "different val images or references" in compare(ours, other, status=2)
    assert "too few images with captions" in compare(ours, "--split=test", status=2)
    assert "holds no run" in compare(ours, tmp_path, status=2)


def test_runs_whose_splits_differ_a_little_are_scored_on_what_they_share(tiny_dataset, tmp_path):
    shifted = write_dataset(tmp_path / "data", train=27)
    references = _shared_references([None, None], [tiny_dataset, shifted], "val")
    assert [image.id for image in references.images] == list(range(127, 137))


def test_yardsticks_and_diversity_are_those_of_evaluate(compare, command, sfa_run):
    flags = ["--yardsticks", "--diversity"]
    found = json.loads(compare(sfa_run, *flags, "--json"))
    alone = json.loads(command("sfa", "evaluate", "--workdir", sfa_run, *flags, "--json"))
    fair = alone["yardsticks"]["one_reference_fewer"]
    rows = [*found["rows"], *found["one_reference_fewer"]["rows"]]
    expected = [
        alone,
        alone["yardsticks"]["nearest_training_image"],
        fair["model"],
        fair["annotator"],
    ]
    for row, scores in zip(rows, expected, strict=True):
        assert row["scores"]["Bleu_1"]["value"] == pytest.approx(scores["Bleu_1"])
    assert rows[0]["runs"][0]["diversity"] == alone["diversity"]
    printed = compare(sfa_run, *flags)
    assert f"{100 * fair['annotator']['CIDEr']:.1f} ±" in printed
    assert f"{alone['diversity']['novel_share']:.1%}" in printed


def test_the_curves_are_the_logged_ones(copy, tmp_path):
    run, bare = copy("_$x^$"), copy("bare", xe__beta2=0.5)
    records = [record for record in read_log(run) if "CIDEr" in record]
    with (run / "metrics.jsonl").open("a") as log:
        log.write('{"stage": "rl", "st')
    (bare / "metrics.jsonl").unlink()
    figure = plot_curves(pool([Run(run, []), Run(bare, [])]), {})
    figure.savefig(tmp_path / "curves.png")
    drawn = np.concatenate([line.get_xydata() for line in figure.axes[0].lines])
    steps = [record["step"] + 12 * (record["stage"] == "rl") for record in records]
    np.testing.assert_allclose(drawn.T, [steps, [100 * record["CIDEr"] for record in records]])
    assert figure.legends[0].texts[0].get_text() == "_$x^$"
    assert plot_curves(pool([Run(bare, [])]), {}) is None
