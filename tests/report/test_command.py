import dataclasses
import json
import re
import shutil

import pytest

import sfa_jax
import tcic_jax
from caption_core.report import contents, explain
from input_pipeline import UserError
from tests.report.conftest import FILE_MARKUP, edit_json


def data_of(page):
    blocks = re.findall(
        r'<script type="application/json" id="(.*?)">(.*?)</script>', page.read_text()
    )
    return {name: json.loads(text) for name, text in blocks}


def test_the_command_writes_one_file(command, messages, world, report, tmp_path):
    photos = shutil.copytree(world.photos, tmp_path / "photos")
    (photos / "nested" / f"{FILE_MARKUP}14.jpg").write_bytes(b"not a photo")
    out = tmp_path / "new" / "report.html"
    runs = ["--workdir", world.sfa, "--workdir", world.tcic]
    output = command("sfa", "explain", *runs, "--split", "val", "--photos", photos, "--out", out)
    assert str(out) in output
    assert list(out.parent.iterdir()) == [out]
    data = data_of(out)
    captions = [image["captions"] for image in data["index"]["images"]]
    assert captions == [
        list(pair) for pair in zip(report.captions(1), report.captions(0), strict=True)
    ]
    assert [data[f"image-{n}"]["aspect"] for n in range(4)] == [2, 2, 640 / 480, 640 / 480]
    assert [bool(data[f"image-{n}"]["photo"]) for n in range(4)] == [True, True, False, False]
    for number in (14, 15):
        assert f"{FILE_MARKUP}{number}.jpg" in messages.text


def test_a_runs_two_stages_go_side_by_side(world):
    report = sfa_jax.explain([world.sfa, world.sfa], stage=["xe", "rl"])
    assert "sfa (xe): XE step 60" in repr(report)
    assert "sfa (rl): RL step 2" in repr(report)


def test_a_family_with_no_part_of_its_own_gets_a_plain_page(world, report, tmp_path):
    plain = tcic_jax.explain(world.tcic, family=dataclasses.replace(tcic_jax.FAMILY, explain=None))
    plain.save(tmp_path / "plain.html")
    reading = data_of(tmp_path / "plain.html")["image-0"]["runs"][0]["reading"]
    assert (reading["caption"], reading["attention"]) == (report.captions()[0], [])
    assert plain.scores() == report.scores()
    for draw in ("words", "attention", "graph", "scenes", "themes"):
        with pytest.raises(UserError, match="tcic"):
            getattr(plain, f"draw_{draw}")()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--split", "dev"], "no split dev. Give train, val or test"),
        (["absent.jpg"], "absent.jpg does not exist"),
        (["."], "holds no photos"),
        ([".", "--split", "val"], "--split is for the images of a split"),
        (["--photos", "nowhere"], "nowhere does not exist"),
        (["--photos", "."], "holds none of the photos"),
        (["--image", "3"], "has no image 3"),
        (["--scene", "hoem"], "no scene 'hoem'.*home"),
        (["--limit", "0"], "limit"),
        (["--beam-size", "0"], "beam size"),
        (["--stage", "xe", "--stage", "rl"], "--stage is given 2 times"),
        (["--workdir", "nowhere"], "nowhere holds no run"),
        (["--workdir", "a", "--workdir", "b"], "one run or two"),
        (["--data", "nowhere"], "name it with --data"),
        (["--split", "train"], "12 images are past .* --limit"),
    ],
)
def test_a_mistake_is_named_before_any_work(command, world, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(contents, "MAX_IMAGES", 11)
    monkeypatch.setattr(explain, "Study", None)
    assert re.search(message, command("sfa", "explain", "--workdir", world.sfa, *flags, status=2))
    assert not list(tmp_path.iterdir())


def test_runs_that_cannot_be_compared_are_refused(world, tmp_path):
    other = shutil.copytree(world.dataset.path, tmp_path / "other")
    edit_json(other / "images.json", lambda images: images.update(file_names=list("x" * 20)))
    with pytest.raises(UserError, match="has none of the images"):
        tcic_jax.explain([world.tcic, world.sfa], data=[world.dataset.path, other])
    unknown = shutil.copytree(world.sfa, tmp_path / "unknown")
    edit_json(unknown / "config.json", lambda config: config.update(family="mine"))
    with pytest.raises(UserError, match="is a run of mine"):
        tcic_jax.explain([world.tcic, unknown])
    with pytest.raises(UserError, match="No run here reads scenes"):
        tcic_jax.explain(world.tcic, scenes=["home"])


def test_nothing_is_overwritten_unasked(command, world, report, tmp_path):
    out = tmp_path / "talk.html"
    out.write_text("mine")
    assert "exists" in command("sfa", "explain", "--workdir", world.sfa, "--out", out, status=2)
    with pytest.raises(UserError, match="already exists"):
        report.save(out)
    assert out.read_text() == "mine"
    report.save(out, overwrite=True)
    assert len(data_of(out)) == 5


def test_a_misspelt_keyword_is_refused(world):
    with pytest.raises(TypeError, match="limt"):
        tcic_jax.explain(world.tcic, limt=2)
