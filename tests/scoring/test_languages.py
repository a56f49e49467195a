"""Scores of other languages than English, and of small sets."""

import json
import unicodedata

import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.cider.cider_scorer import CiderScorer
from pycocoevalcap.rouge.rouge import Rouge

from caption_core.scoring import measuring
from caption_core.scoring.metric import mean_of
from input_pipeline.text.tokenizer import tokenize
from tests.scoring.corpus import coco_file, corpus, results_file
from tests.scoring.test_metrics import theirs

CHINESE = [
    ["一只", "两只", "3 只"],
    ["黑色 的", "很 小 的", "穿 T 恤 的"],
    ["狗", "山羊", "小猫"],
    ["在 草地 上", "在 河 边，", "在 雪地 里"],
    ["奔跑。", "玩 球！", "睡觉"],
]
PORTUGUESE = [["Um", "O"], ["cão", "pássaro"], ["está", "ficou"], ["no chão.", "à janela."]]


def captions_of(slots, images=20):
    """Each image's three references, and a caption."""
    random = np.random.default_rng(0)
    texts = [[" ".join(map(random.choice, slots)) for _ in range(4)] for _ in range(images)]
    return [each[1:] for each in texts], [each[0] for each in texts]


@pytest.fixture
def score(write, run_score):
    def scored(references, captions, *flags):
        return run_score(
            *("--references", write("references.json", coco_file(references))),
            *("--results", write("results.json", results_file(captions)), "--json", *flags),
        )

    return scored


def assert_pycocoevalcaps(found, references, captions, split):
    references = [list(map(split, each)) for each in references]
    expected = theirs(list(map(split, captions)), references, {"ROUGE_L": Rouge, "CIDEr": Cider})
    for key, (value, _) in expected.items():
        assert value > 0.05
        assert found[key] == pytest.approx(value, rel=1e-9)


def by_character(text):
    return " ".join(character for character in text.lower() if character.isalnum())


def test_chinese_scores_by_character_however_it_is_spaced(score, messages):
    references, spaced = captions_of(CHINESE)
    captions = [caption.replace(" ", "") for caption in spaced]
    found = score(references, captions)
    assert_pycocoevalcaps(found, references, captions, by_character)
    assert "split into characters" in messages.text
    assert found["signature"].startswith("tokenizer:characters2|")
    assert found["style"]["function_word_ending_share"] is None
    assert score(references, spaced, "--tokens", "characters") == found
    for segmented in score(references, spaced), score(references, captions, "--tokens", "words"):
        assert segmented["signature"].startswith("tokenizer:python-ptb")


@pytest.mark.extras
def test_flickr8ks_chinese_captions_get_pycocoevalcaps_scores(real_data, score):
    by_image = {}
    for line in (real_data / "flickr8k/text/flickr8k_cn.caption.txt").open(encoding="utf-8-sig"):
        key, caption = line.strip().split(maxsplit=1)
        # Latin words and numbers stay whole in ours, which `by_character` does not know.
        if all("一" <= character <= "鿿" or character in "，。 " for character in caption):
            by_image.setdefault(key.split("#")[0], []).append(caption)
    texts = [each for each in by_image.values() if len(each) == 5][:1000]
    references, captions = [each[1:] for each in texts], [each[0] for each in texts]
    found = score(references, captions, "--tokens", "characters")
    assert_pycocoevalcaps(found, references, captions, by_character)


def test_whitespace_scores_the_text_as_it_stands(score):
    references, (captions, _) = corpus()
    found = score(references, captions, "--tokens", "whitespace")
    assert_pycocoevalcaps(found, references, captions, lambda text: " ".join(text.split()))
    assert found["Bleu_1"] != score(references, captions)["Bleu_1"]


def test_an_unknown_word_is_one_token(score):
    found = score([["A green kettle boils."]], ["a green <unk> boils"])
    assert found["Bleu_1"] == pytest.approx(3 / 4)


def test_both_unicode_forms_get_the_same_scores_and_signature(score):
    references, captions = captions_of(PORTUGUESE)
    decomposed = json.dumps(references, ensure_ascii=False)
    decomposed = json.loads(unicodedata.normalize("NFD", decomposed))
    assert decomposed != references
    assert score(decomposed, captions) == score(references, captions)


def test_the_signature_names_the_oldest_rules_that_give_the_references_tokens(score):
    assert score([["The dog's toy"]], ["a"])["signature"].startswith("tokenizer:python-ptb1|")
    assert score([["Qu'il pleut"]], ["a"])["signature"].startswith("tokenizer:python-ptb2|")


def test_metrics_for_english_say_so(score, messages, monkeypatch):
    monkeypatch.setattr("caption_core.scoring.java.java_version", lambda: 11)
    for key in ("METEOR", "SPICE"):
        monkeypatch.setitem(measuring._ENGLISH_SCORERS, key, lambda c, _: mean_of([0.5] * len(c)))
    references, (captions, _) = corpus()
    assert score(references, captions, "--official", "--tokens=whitespace")["METEOR"] == 0.5
    assert "English" not in messages.text
    score(*captions_of(PORTUGUESE), "--official", "--tokens=whitespace")
    assert "do not read as English" in messages.text
    found = score(*captions_of(CHINESE), "--official", "--tokens=characters")
    assert found["missing"] == dict.fromkeys(["METEOR", "SPICE"], "the references are not English")


def test_idf_gives_a_sample_the_scores_that_it_has_in_the_whole_set(
    score, write, tmp_path, messages
):
    references, (captions, _) = corpus(100)
    whole = score(references, captions, "--per-image", tmp_path / "each.json")
    each = [image["CIDEr"] for image in json.loads((tmp_path / "each.json").read_text())]
    idf = ["--idf", write("idf.json", coco_file(references))]
    for count in (1, 5):
        found = score(references[:count], captions[:count], *idf)
        assert found["CIDEr"] == pytest.approx(np.mean(each[:count]))
    digest = whole["signature"].split("|")[1].removeprefix("references:")
    assert f"|idf:{digest}|images:5|" in found["signature"]
    assert "warning" not in messages.text


def test_idf_of_another_set_weighs_unseen_ngrams_as_pycocoevalcap_does(score, write):
    references, (captions, _) = corpus(6)
    others, _ = corpus(6, seed=1)

    def scorer(texts):
        counted = CiderScorer()
        for caption, each in zip(captions, texts, strict=True):
            counted += " ".join(tokenize(caption)), [" ".join(tokenize(text)) for text in each]
        return counted

    source, expected = scorer(others), scorer(references)
    source.compute_doc_freq()
    expected.document_frequency = source.document_frequency
    found = score(references, captions, "--idf", write("idf.json", coco_file(others)))
    assert found["CIDEr"] == pytest.approx(np.mean(expected.compute_cider()))
    assert found["CIDEr"] != pytest.approx(score(references, captions)["CIDEr"])
