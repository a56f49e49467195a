"""Which column of the results is scored, and against which image."""

import pytest

from caption_core.scoring.caption_files import read_results
from input_pipeline import UserError
from tests.readers.files import table_text
from tests.scoring.corpus import read_references

TRUTH = ["a red kite flies high", "two boys kick a ball", "an old man reads alone"]
# Each image's name is another's id.
REFERENCES = {
    "images": [{"id": n, "file_name": f"{(n + 1) % 3}.jpg"} for n in range(3)],
    "annotations": [{"image_id": n, "caption": caption} for n, caption in enumerate(TRUTH)],
}
NAMES = [image["file_name"] for image in REFERENCES["images"]]


@pytest.fixture
def score(run_score, write, tmp_path, messages):
    """BLEU-1 of a table of results, given by its columns; or the error."""

    def run(columns, *flags, references=REFERENCES, status=0):
        results = tmp_path / "results.csv"
        results.write_text(table_text([columns, *zip(*columns.values(), strict=True)]))
        path = write("references.json", references) if references else results
        found = run_score(
            "--references", path, "--results", results, "--json", *flags, status=status
        )
        return found if status else round(found["Bleu_1"], 2)

    return run


@pytest.mark.parametrize(
    ("keys", "flags"),
    [
        ({"image_id": NAMES}, []),
        ({"image_id": [0, 1, 2]}, ["--match-by=id"]),
        ({"image_id": [1, 2, 0]}, ["--match-by=name"]),
        ({"image_id": [2, 1, 0], "file_name": NAMES}, []),
        ({"image_id": [0, 1, 2], "file_name": ["a.jpg", "b.jpg", "c.jpg"]}, ["--match-by=id"]),
    ],
)
def test_each_result_meets_its_own_image(score, keys, flags):
    assert score({**keys, "caption": TRUTH}, *flags) == 1


@pytest.mark.parametrize("head", ["image", "image_id"])
def test_numbers_that_could_be_ids_or_names_are_refused(score, head):
    assert "--match-by" in score({head: [0, 1, 2], "caption": TRUTH}, status=2)


@pytest.mark.parametrize("head", ["prediction", "generated_caption", "blip"])
def test_the_truth_beside_a_prediction_is_not_scored(score, head):
    columns = {"image": NAMES, "caption": TRUTH, head: ["some clouds"] * 3}
    error = score(columns, status=2)
    assert head in error and "--caption-column" in error
    assert score(columns, "--caption-column", head) == 0
    assert score(columns, "--caption-column", head, references=None) == 0


def test_columns_that_say_what_they_are_need_no_flag(score):
    columns = {"image": NAMES, "reference": TRUTH, "prediction": ["some clouds"] * 3}
    assert score(columns) == score(columns, references=None) == 0


def test_a_flag_that_the_results_lack_is_for_the_references(score):
    references = [{"Bild": n, "caption": "x y", "de": c} for n, c in zip(NAMES, TRUTH, strict=True)]
    results, image = {"image": NAMES, "caption": TRUTH}, "--image-column=Bild"
    for flag in ("--caption-column=de", "--reference-column=de"):
        assert score(results, image, flag, references=references) == 1
    for flag in ("--caption-column", "--reference-column"):
        assert f"no column 'fr'. Check {flag}" in score(results, flag, "fr", status=2)


def test_a_long_result_is_scored(score):
    results = [" ".join([caption] + ["clouds"] * 495) for caption in TRUTH]
    assert score({"image": NAMES, "caption": results}) == 0.01


def test_markers_are_dropped_and_what_was_read_is_said(score, messages):
    assert score({"image": NAMES, "text": [f"<start> {c} <end>" for c in TRUTH]}) == 1
    for phrase in ('captions from "text"', "dropped: 3", "1.jpg to 1.jpg (id 0)", "word for word"):
        assert phrase in messages.text


def test_a_command_without_the_flags_says_which_has_them(write):
    images = read_references(write("references.json", REFERENCES))
    results = write("r.json", [{"image": n, "caption": "a dog"} for n in range(3)])
    with pytest.raises(UserError, match=r"(?s)--match-by.*Only `tcic-jax score`"):
        read_results(results, images)
