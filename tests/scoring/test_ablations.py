"""The ablation program, on synthetic data."""

import json

import numpy as np
import pytest

import sfa_jax
import tcic_jax
from benchmarks.ablations import __main__ as program
from benchmarks.ablations import runs
from benchmarks.ablations.plots import plot
from benchmarks.ablations.studies import make_study
from caption_core.config.settings import flatten
from caption_core.scoring.measuring import measure
from caption_core.scoring.references import References
from input_pipeline.readers.records import CaptionedImage
from tests.scoring.corpus import coco_scores, corpus
from tests.support import tiny_settings, write_dataset


def read(path):
    return json.loads(path.read_text())


@pytest.fixture
def ablate(tiny_dataset, tmp_path, capsys):
    tiny = ["--tcic-recipe=tcic_coco", "--sfa-recipe=sfa_coco"] + [
        f"--{family}.{key}={value}"
        for family in ("tcic", "sfa")
        for key, value in tiny_settings(family, tiny_dataset, xe__steps=30, data__buckets=1).items()
        if not key.startswith(("data.path", "rl.", "checkpoint_every", "eval_every"))
    ]

    def run(*flags, refused=False):
        arguments = [f"--data={tiny_dataset.path}", f"--out={tmp_path / 'out'}", *tiny, *flags]
        if not refused:
            program.main(arguments)
            return capsys.readouterr().out
        with pytest.raises(SystemExit, match="2"):
            program.main(arguments)
        return capsys.readouterr().err

    return run


def test_the_tables_run_from_each_papers_baseline_to_its_model():
    for package, name, baseline in [(tcic_jax, "tcic", "transformer"), (sfa_jax, "sfa", "updown")]:
        full, plain = (flatten(package.get_config(f"{n}_coco")) for n in (name, baseline))
        rows = [{**full, **row.changes} for row in make_study(name, full, [], []).rows]
        assert rows[-1] == full
        assert len({json.dumps(row) for row in rows}) == len(rows) == {"tcic": 6, "sfa": 5}[name]
        # Up-Down also differs in two settings that one table keeps the same throughout.
        differences = {key for key in full if rows[0][key] != plain[key]}
        assert differences <= {"model.mean_feature", "loss.first_head_weight"}


def test_each_row_is_compared_with_the_first_and_the_one_above(tmp_path):
    study = make_study("tcic", flatten(tcic_jax.get_config()), [], [])
    texts, systems = corpus(30, errors=np.linspace(0.7, 0.1, 12))
    images = [CaptionedImage(n, "", "val", tuple(captions)) for n, captions in enumerate(texts)]
    references, labels = References(images, "val"), [row.label for row in study.rows]
    rows = {label: systems[2 * n : 2 * n + 2] for n, label in enumerate(labels) if n != 3}
    scores = measure(rows, references, official=False)

    cider = np.reshape([100 * coco_scores(s, texts)["CIDEr"] for s in systems], (6, 2)).mean(axis=1)
    headings, *lines = scores.lines(labels, study.rivals)
    assert headings[4:] == ["CIDEr", "Δ first", "p", "Δ above", "p"]
    values = [[line[column].partition(" ±")[0] for column in (4, 5, 7)] for line in lines]
    for n in (1, 2, 5):
        gaps = (f"{cider[n] - cider[other]:+.1f}" for other in (0, n - 1))
        assert values[n] == [f"{cider[n]:.1f}", *gaps]
    assert (values[0][1:], values[3], values[4][2]) == (["", ""], ["missing", "", ""], "")

    figure = plot(study, scores, "$ is text")
    figure.savefig(tmp_path / "tcic.png")
    points = [[cider[n], n] for n in (0, 1, 2, 4, 5)]
    np.testing.assert_allclose(figure.axes[1].lines[0].get_xydata(), points)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--gammas", "0.5", "1"], "first_head_weight"),
        (["--themes", "0"], "model.themes is 0"),
        (["--tcic.loss.alignment_weight=0"], "nothing to take away"),
        (["--config.model.themes=2"], "no config key model.themes for sfa"),
        (["--config.seed=2"], "--seeds"),
        (["--seeds", "-1"], "seed"),
        (["--end-seeds", "-1"], "seed"),
        (["--split=test"], "captions in split test"),
    ],
)
def test_mistakes_are_refused_before_any_training(ablate, tmp_path, flags, cause):
    assert cause in ablate(*flags, refused=True)
    assert not (tmp_path / "out").exists()


def test_a_folder_of_the_users_is_left_alone(ablate, tmp_path):
    (tmp_path / "gamma.md").write_text("mine")
    flags = ["--studies=gamma", "--gammas=0", f"--out={tmp_path}"]
    assert "other files (gamma.md)" in ablate(*flags, refused=True)


@pytest.mark.extras
def test_studies_train_resume_and_report(ablate, tiny_dataset, tmp_path, monkeypatch):
    out, trained, train = tmp_path / "out", [], runs.train

    def counted(config, workdir, family):
        trained.append(workdir)
        if len(trained) == 2:
            train(config, workdir, family=family)
            raise KeyboardInterrupt
        return train(config, workdir, family=family)

    monkeypatch.setattr(runs, "train", counted)
    flags = ["--studies", "themes", "gamma", "--seeds=0", "--themes=3", "--gammas", "0", "0.3"]
    with pytest.raises(SystemExit, match="130"):
        ablate(*flags)
    printed = ablate(*flags)
    assert (len(set(trained)), len(trained)) == (3, 4)
    assert "not the luck of training" in printed
    assert "over images and seeds" in ablate(*flags, "--studies=gamma", "--seeds", "0", "1")
    assert len(trained) == 6

    references = [tiny_dataset.captions(index) for index in tiny_dataset.indices("val")]
    for study in ("themes", "gamma"):
        rows = read(out / f"{study}.json")["rows"]
        for row in rows:
            ciders = []
            for seed, run in enumerate(row["runs"]):
                config = flatten(read(out / run / "config.json")["config"])
                expected = {**row["changes"], "seed": seed, "xe.steps": 30, "rl.steps": 0}
                assert {key: config[key] for key in expected} == expected
                captions = [r["caption"] for r in read(out / run / "eval/val_results.json")]
                ciders.append(coco_scores(captions, references)["CIDEr"])
            cider, first = row["scores"]["CIDEr"], rows[0]["scores"]["CIDEr"]
            assert cider["value"] == pytest.approx(np.mean(ciders))
            assert cider["value"] > 0
            if row is not rows[0]:
                gap = cider["value"] - first["value"]
                assert row["against_first"]["value"] == pytest.approx(gap)
            value, margin = (f"{100 * cider[key]:.1f}" for key in ("value", "margin"))
            assert f"| {value} ± {margin} |" in (out / f"{study}.md").read_text()
            assert rf"& {value} $\pm$ {margin} &" in (out / f"{study}.tex").read_text()
        assert "11 synthetic val images" in (out / f"{study}.tex").read_text()
        assert (out / f"{study}.png").read_bytes().startswith(b"\x89PNG")
        assert (out / f"{study}.pdf").read_bytes().startswith(b"%PDF")
    assert "sfa xe.steps: 30 -> 7" in ablate(*flags, "--sfa.xe.steps=7", refused=True)

    bare = write_dataset(tmp_path / "bare", without=["scenes"])
    assert "another dataset" in ablate(f"--data={bare.path}", "--studies=tcic", refused=True)
    elsewhere = [f"--data={bare.path}", f"--out={tmp_path / 'other'}", "--seeds=0"]
    assert "has no scenes" in ablate(*elsewhere, "--studies=gamma", refused=True)
    printed = ablate(*elsewhere, "--studies=sfa", "--end-seeds", "0", "1")
    assert "| + scene factoring | missing |" in printed
    assert "with seeds 0, and the first and last rows also 1." in printed
    rows = read(tmp_path / "other/sfa.json")["rows"]
    assert [(len(row["runs"]), len(row["by_seed"]["CIDEr"])) for row in rows] == [(2, 2), (1, 1)]
    assert len(trained) == 9
