"""The score command, on synthetic files."""

import json

import pytest

from tests.scoring.corpus import coco_file, coco_scores, corpus, karpathy_file, results_file
from tests.support import finish, start_python

REFERENCES, (CAPTIONS, BASELINE) = corpus()
RESULTS = results_file(CAPTIONS)


def test_the_table_the_json_and_the_per_image_scores_agree(files, write, run_score, tmp_path):
    arguments = [*files, "--baseline", write("baseline.json", results_file(BASELINE)[::-1])]
    found = run_score(*arguments, "--json", "--per-image", tmp_path / "new/each.json")
    ours, theirs = coco_scores(CAPTIONS, REFERENCES), coco_scores(BASELINE, REFERENCES)
    for key, score in ours.items():
        comparison = found["baseline"][key]
        assert (found[key], comparison["score"]) == pytest.approx((score, theirs[key]))
        assert comparison["difference"] == pytest.approx(score - theirs[key])
        assert comparison["interval"][0] < comparison["difference"] < comparison["interval"][1]
        assert found["intervals"][key][0] < score < found["intervals"][key][1]

    table = run_score(*arguments).splitlines()
    numbers = [float(word) for word in table[6].split()[1:] if word != "to"]
    *rest, gap_ends, p_value = found["baseline"]["CIDEr"].values()
    expected = [found["CIDEr"], *found["intervals"]["CIDEr"], *rest, *gap_ends]
    assert numbers == [*(round(100 * number, 1) for number in expected), round(p_value, 3)]
    assert table[-1] == f"Signature: {found['signature']}"

    each = json.loads((tmp_path / "new/each.json").read_text())
    assert [{key: image[key] for key in ("image_id", "caption")} for image in each] == RESULTS
    assert sum(image["CIDEr"] for image in each) / 12 == pytest.approx(found["CIDEr"])
    assert "exists" in run_score(*files, "--per-image", tmp_path / "new/each.json", status=2)


def respelled(spell):
    return json.dumps([{**r, "image_id": spell(r["image_id"])} for r in RESULTS])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + json.dumps(RESULTS[::-1], indent=2).replace("\n", "\r\n"),
        json.dumps([{"id": n, "score": 0.5, **result} for n, result in enumerate(RESULTS)]),
        json.dumps(results_file([caption.replace(" ", "\u2028\r") for caption in CAPTIONS])),
        "\n".join(map(json.dumps, RESULTS)),
        respelled(str),
        respelled(float),
        respelled(lambda image: f"COCO_val2014_{image:012}.jpg"),
        respelled(lambda image: f"p{image - 100}"),
    ],
    ids=["windows", "more keys", "breaks", "lines", "strings", "floats", "coco names", "stems"],
)
def test_results_as_users_save_them(files, run_score, tmp_path, text):
    (tmp_path / "other.json").write_bytes(text.encode())
    found = run_score(*files, "--results", tmp_path / "other.json", "--json")
    assert found == run_score(*files, "--json")


def test_karpathys_file_gives_the_split_that_the_results_are_of(files, write, run_score):
    document = karpathy_file(REFERENCES * 2, ["test"] * 12 + ["val", "restval"] * 6)
    document["images"].reverse()
    arguments = [*files, "--references", write("karpathy.json", document)]
    found, expected = run_score(*arguments, "--json"), run_score(*files, "--split=test", "--json")
    assert found["signature"] == expected["signature"]
    assert "|images:12|split:test|decoding:unknown|version:" in found["signature"]
    assert found["intervals"]["CIDEr"] == pytest.approx(expected["intervals"]["CIDEr"])
    assert "missing 6 of the 6 images of split val" in run_score(
        *arguments, "--split=val", status=2
    )
    stray = write("stray.json", results_file([*CAPTIONS, "a dog"]))
    assert "not in split test: 112" in run_score(*arguments, "--results", stray, status=2)

    withheld = write("withheld.json", karpathy_file([[]] * 12, ["test"] * 12))
    assert "no captions in split test" in run_score(*files, "--references", withheld, status=2)


def test_the_signature_changes_with_the_references_and_holds_one_line(files, write, run_score):
    other = write("other.json", coco_file([["a cat"], *REFERENCES[1:]]))
    changed = run_score(*files, "--references", other, "--decoding", "beam 3|\nx", "--json")
    before, after = (s["signature"].split("|") for s in (run_score(*files, "--json"), changed))
    assert [a == b for a, b in zip(before, after, strict=True)] == [1, 0, 1, 1, 0, 1]
    assert after[4] == "decoding:beam_3_x"


@pytest.mark.parametrize("flag", ["--results", "--baseline"])
@pytest.mark.parametrize(
    ("results", "words"),
    [
        (RESULTS[2:], ["missing 2 of the 12", "100, 101", "--subset"]),
        ([*RESULTS, {"image_id": 7, "caption": "a"}], ["1 extra", ": 7."]),
        ([*RESULTS, {"image_id": "103", "caption": "a"}], ["repeated", "103"]),
        ([*RESULTS, {**RESULTS[3], "file_name": "x.jpg"}], ["repeated", "103"]),
        ([{"image_id": 7, "caption": "a"}], ["No image of", "7", "p0.jpg (id 100)"]),
        ([], ["no captions"]),
        ({"100": "a dog"}, ["missing 11 of the 12"]),
        ([*RESULTS[1:], {"image_id": 100}], ["record 12", "caption"]),
        ([*RESULTS[1:], {"image_id": 100, "caption": 5}], ["record 12", "not text"]),
        ([*RESULTS[1:], {"image_id": 100, "caption": "a " * 30_000}], ["record 12", "50,000"]),
    ],
)
def test_results_that_do_not_fit_are_named(files, write, run_score, flag, results, words):
    error = run_score(*files, flag, write("wrong.json", results), status=2)
    assert all(word in error for word in ["wrong.json", *words]), error
    assert "--skip" not in error


def test_a_subset_is_scored_on_request_and_says_so(files, write, run_score, messages):
    results = write("part.json", [*RESULTS[2:], {"image_id": 7, "caption": "a"}])
    baseline = write("baseline.json", results_file(BASELINE[:-1]))
    found = run_score(*files, "--results", results, "--baseline", baseline, "--subset", "--json")
    assert found["CIDEr"] == pytest.approx(coco_scores(CAPTIONS[2:-1], REFERENCES[2:-1])["CIDEr"])
    assert "images:9|split:all-subset" in found["signature"]
    assert all(text in messages.text for text in ["100, 101", ": 7.", ": 111.", "9 images are too"])


def test_one_image_has_no_cider(files, write, run_score, messages):
    arguments = [*files, "--results", write("one.json", RESULTS[:1]), "--subset"]
    found = run_score(*arguments, "--json")
    assert (found["CIDEr"], found["intervals"], list(found["missing"])) == (None, {}, ["CIDEr"])
    assert found["Bleu_1"] > 0
    assert ["CIDEr", "missing"] in [line.split() for line in run_score(*arguments).splitlines()]
    assert "one image is too few" in messages.text


def test_empty_captions_are_named(files, write, run_score, messages):
    references = write("gaps.json", coco_file([[".", *REFERENCES[0]], *REFERENCES[1:], []]))
    results = write("empty.json", results_file(["?!", *CAPTIONS[1:], "a dog"]))
    found = run_score("--references", references, "--results", results, "--json")
    assert found["CIDEr"] == pytest.approx(coco_scores(["", *CAPTIONS[1:]], REFERENCES)["CIDEr"])
    for text in ["score 0: images 100", "not used as references", "not scored: 112"]:
        assert text in messages.text


def test_other_encodings_are_asked_for(files, run_score, tmp_path):
    expected = run_score(*files)
    for path in files[1::2]:
        path.write_text(path.read_text(), "utf-16")
    assert "--encoding" in run_score(*files, status=2)
    assert "--encoding" in run_score(*files, "--encoding", "utf-17", status=2)
    assert run_score(*files, "--encoding", "utf-16") == expected
    assert "gone" in run_score(
        *files, "--references", tmp_path / "gone", "--encoding=utf-16", status=2
    )


def test_it_needs_neither_java_nor_jax(files):
    process = start_python("-X", "importtime", "-m", "caption_core.score", *files, PATH="")
    output, imports = finish(process)
    assert "CIDEr" in output
    assert " numpy\n" in imports
    assert " pycocoevalcap\n" not in imports
    assert " jax\n" not in imports


def test_no_score_has_an_interval_below_0(files, write, run_score):
    results = write("few.json", results_file([REFERENCES[0][0], "zebras", "zebras"]))
    found = run_score(*files, "--results", results, "--subset", "--json")
    low, high = found["intervals"]["CIDEr"]
    assert low == 0 < 2 * found["CIDEr"] < high


def test_a_column_of_references_needs_references(run_score, files, tmp_path):
    (tmp_path / "a.jpg").touch()
    flags = "--photos", tmp_path, "--results", files[-1], "--reference-column", "truth"
    assert "--reference-column needs --references" in run_score(*flags, status=2)
