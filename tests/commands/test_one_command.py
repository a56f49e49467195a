"""`tcic-jax` finds the family that a command is about."""

import functools
import json
import shutil

import pytest

from caption_core.commands import caption, fit, train
from caption_core.commands.main import tcic_jax_command
from tests.photos import studio
from tests.support import ROOT

V3 = ROOT / "tests/formats/v3"
tcic_jax = functools.partial(studio.command, tcic_jax_command)
FIT = ("fit", "--photos", "photos", "--workdir")


@pytest.mark.parametrize(
    ("words", "family"),
    [
        ((*FIT, "new"), "tcic"),
        ((*FIT, "new", "--family", "vlm"), "vlm"),
        ((*FIT, "new", "--config", "sfa_photos"), "sfa"),
        ((*FIT, "fit"), "sfa"),
        (("--config", "updown_coco"), "sfa"),
        (("train", "--workdir", "vlm"), "vlm"),
        (("caption", "photos"), "vlm"),
        (("caption", "photos", "--workdir", "export"), "tcic"),
    ],
)
def test_the_family_is_the_flags_the_recipes_or_the_runs(words, family, monkeypatch):
    monkeypatch.chdir(V3)
    for verb in (caption, fit, train):
        monkeypatch.setattr(verb, "run", lambda args, family: print(family.name))
    assert tcic_jax(*words)[0].strip() == family


def test_it_goes_from_features_to_captions_and_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(V3)
    data, results = tmp_path / "data", tmp_path / "results.json"
    files = ["--captions", "captions.csv", "--features", "features.h5"]
    tcic_jax("prepare", *files, "--like", "tcic", "--out", data)
    assert "36 images" in tcic_jax("inspect", data)[0]
    flags = ["--workdir", "export", "--data", data, "--out", results, "--json"]
    evaluated = json.loads(tcic_jax("evaluate", *flags)[0])
    scored = json.loads(tcic_jax("score", "--references", data, "--results", results, "--json")[0])
    assert scored["CIDEr"] == evaluated["CIDEr"] > 0


def test_a_run_of_ones_own_family_names_its_program(tmp_path):
    run = shutil.copytree(V3 / "tcic", tmp_path / "run")
    document = json.loads((run / "config.json").read_text())
    document |= {"family": "mine", "program": "python mine.py"}
    (run / "config.json").write_text(json.dumps(document))
    assert "python mine.py" in tcic_jax("evaluate", "--workdir", run, status=2)[1]
