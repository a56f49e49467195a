"""--official where Java or its programs are absent or broken. A script stands in for java."""

import json
import sys
import urllib.request

import pytest
from pycocoevalcap.spice import spice as spice_wrapper

from caption_core.scoring.java import filter_lines

STAND_IN = """#!{python} -S
import json, sys
if "-version" in sys.argv:
    print('openjdk version "{version}"', file=sys.stderr)
elif "-lowerCase" in sys.argv:
    print({tokenize}, end="")
elif "-stdio" in sys.argv:
    sys.exit("java.lang.OutOfMemoryError: Java heap space\\n\\tat Meteor.main")
else:
    out = sys.argv.index("-out")
    items = json.load(open(sys.argv[out - 1]))[::-1]
    scores = [{{"image_id": i["image_id"], "scores": {{"All": {{"f": {f}}}}}}} for i in items]
    json.dump(scores, open(sys.argv[out + 1], "w"))
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(spice_wrapper, "__file__", str(tmp_path / "spice.py"))
    monkeypatch.setattr(spice_wrapper, "get_stanford_models", pytest.fail)
    monkeypatch.setattr(urllib.request, "urlretrieve", pytest.fail)

    def install(version="1.8.0_392", tokenize="sys.stdin.read()", f="len(i['refs']) / 10", jars=1):
        script = STAND_IN.format(python=sys.executable, version=version, tokenize=tokenize, f=f)
        (tmp_path / "java").write_text(script)
        (tmp_path / "java").chmod(0o755)
        (tmp_path / "lib").mkdir(exist_ok=True)
        for ending in [".jar", "-models.jar"] * jars:
            (tmp_path / f"lib/stanford-corenlp-3.6.0{ending}").touch()

    return install


def test_without_a_working_java_it_is_refused(files, run_score, stand_in, tmp_path):
    assert "default-jre-headless" in run_score(*files, "--official", status=2)
    stand_in()
    (tmp_path / "java").write_text("#!/bin/sh\necho Unable to locate a Java Runtime; exit 1")
    assert "Unable to locate" in run_score(*files, "--official", status=2)


@pytest.mark.parametrize(
    ("installation", "cause"),
    [({"jars": 0}, "CoreNLP"), ({"version": "17.0.15"}, "has 17"), ({"f": None}, "every image")],
)
def test_a_metric_that_cannot_run_is_missing(
    files, run_score, stand_in, messages, tmp_path, installation, cause
):
    stand_in(**installation)
    found = run_score(*files, "--official", "--json", "--per-image", tmp_path / "each.json")
    assert (found["METEOR"], found["SPICE"], found["CIDEr"] > 0) == (None, None, True)
    assert cause in found["missing"]["SPICE"]
    assert found["missing"]["METEOR"].endswith("Java heap space")
    assert all(text in messages.text for text in found["missing"].values())
    assert json.loads((tmp_path / "each.json").read_text())[0]["SPICE"] is None
    table = run_score(*files, "--official", "--baseline", files[-1])
    assert ["SPICE", "missing"] in [line.split() for line in table.splitlines()]


def test_spices_answers_reach_their_images(files, run_score, stand_in, tmp_path):
    stand_in()
    found = run_score(*files, "--official", "--json", "--per-image", tmp_path / "each.json")
    each = json.loads((tmp_path / "each.json").read_text())
    assert [image["SPICE"] for image in each] == [0.2, 0.3, 0.4] * 4
    assert found["SPICE"] == pytest.approx(0.3)


def test_lines_that_shift_are_refused(files, run_score, stand_in):
    stand_in(tokenize="sys.stdin.read() + '\\n'")
    assert "wrong images" in run_score(*files, "--official", status=2)


def test_no_line_break_reaches_java(stand_in):
    stand_in(tokenize="''.join(line + '\\n' for line in sys.stdin.read().splitlines())")
    lines = [f"a{chr(code)}b" for code in range(0x3000)]
    assert len(filter_lines(["-lowerCase"], lines)) == len(lines)
