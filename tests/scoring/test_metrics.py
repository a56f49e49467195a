"""Against pycocoevalcap's own wrappers, and the scores that others have published."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from caption_core.scoring.coco import BLEU_KEYS, coco_metrics
from caption_core.scoring.style import style_of
from tests.scoring.corpus import coco_file, corpus, results_file


def theirs(captions, references, scorers):
    """By key, the whole set's score and each image's."""
    data = dict(enumerate(references)), {n: [caption] for n, caption in enumerate(captions)}
    bleu = zip(*Bleu(4).compute_score(*data, verbose=0), strict=True)
    others = {key: scorer().compute_score(*data) for key, scorer in scorers.items()}
    return dict(zip(BLEU_KEYS, bleu, strict=True)) | others


def sentences(shortest):
    return st.lists(st.sampled_from("abcd"), min_size=shortest, max_size=9).map(" ".join)


@given(st.lists(st.tuples(sentences(0), st.lists(sentences(1), min_size=1)), min_size=1))
def test_pooled_statistics_give_pycocoevalcaps_scores(images):
    captions, references = zip(*images, strict=True)
    expected = theirs(captions, references, {"ROUGE_L": Rouge, "CIDEr": Cider})
    for key, metric in coco_metrics([captions], references)[0].items():
        assert metric.score == pytest.approx(expected[key][0], rel=1e-9)
        np.testing.assert_allclose(metric.per_image, expected[key][1], rtol=1e-9)


def test_long_captions_get_pycocoevalcaps_scores():
    random = np.random.default_rng(0)
    texts = [[" ".join(map(str, random.zipf(1.5, n))) for n in (200, 195, 256)] for _ in range(4)]
    captions, references = [each[0] for each in texts], [each[1:] for each in texts]
    expected = theirs(captions, references, {"ROUGE_L": Rouge, "CIDEr": Cider})
    for key, metric in coco_metrics([captions], references)[0].items():
        np.testing.assert_allclose(metric.per_image, expected[key][1], rtol=1e-9)


def test_style():
    assert style_of(["A dog runs.", "a DOG runs", "A man with a.", ""]) == (
        2.5,
        3,
        0.75,
        0.25,
        0.0,
        None,
    )


@pytest.mark.extras
@pytest.mark.parametrize("system", ["object_relation_transformer", "puret", "updown"])
def test_published_systems_get_their_official_scores_without_java(
    real_data, run_score, monkeypatch, system
):
    monkeypatch.setenv("PATH", "")
    expected = json.loads((real_data / "coco/official_scores.json").read_text())[system]
    found = run_score(
        *("--references", real_data / "coco/captions_karpathy_test.json"),
        *("--results", real_data / f"coco/systems/{system}.json", "--json"),
    )
    print(system, max(abs(found[key] - score) for key, score in expected.items()))
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=5e-4)


@pytest.mark.extras
def test_official_scores_are_pycocoevalcaps_whatever_the_captions_hold(
    java, write, run_score, tmp_path, monkeypatch
):
    references, (captions, baseline) = corpus(40)
    captions[:4] = [references[0][0], "", "zebras", "Two cafés, 1 1/2 miles away"]
    references[3][0] = "The cafés lie 1 1/2 miles off"
    references[4][0] += " ||| a horse"
    captions[5] += "|||a dog"

    def tokens(groups):
        records = {n: [{"caption": text} for text in texts] for n, texts in enumerate(groups)}
        return list(PTBTokenizer().tokenize(records).values())

    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    scorers = {"METEOR": Meteor, "ROUGE_L": Rouge, "CIDEr": Cider}
    expected = theirs([c for (c,) in tokens(zip(captions))], tokens(references), scorers)

    monkeypatch.setenv("LC_ALL", "C")
    for n, mark in enumerate(["\r", "\n", "\r\n", "\v", "\f", "\x85", "\u2028", "\u2029"], 6):
        captions[n] = captions[n].replace(" ", mark)
        references[n][0] = references[n][0].replace(" ", mark)
    found = run_score(
        *("--references", write("references.json", coco_file(references))),
        *("--results", write("results.json", results_file(captions))),
        *("--baseline", write("baseline.json", results_file(baseline))),
        *("--official", "--json", "--per-image", tmp_path / "each.json"),
    )
    each = json.loads((tmp_path / "each.json").read_text())
    for key, (score, per_image) in expected.items():
        assert found[key] == pytest.approx(score, abs=1e-9)
        assert [image[key] for image in each] == pytest.approx(list(per_image), abs=1e-9)
        assert found["intervals"][key][0] < score < found["intervals"][key][1]
        assert 0 < found["baseline"][key]["score"] != found[key]
    assert found["signature"].startswith("tokenizer:java-ptb|")
