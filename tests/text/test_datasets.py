"""A dataset keeps its tokenizer, and all that reads the dataset follows it."""

import json

import numpy as np
import pytest

from caption_core import score
from input_pipeline import Dataset
from input_pipeline.data.lengths import warn_of_cut_captions
from input_pipeline.text.tokenizer import Tokenizer
from input_pipeline.text.vocabulary import END, UNKNOWN
from tests.readers.files import make_photos
from tests.support import PACKAGES, ROOT, read_log, tiny_config


def captioned(shop, *captions):
    for photo in shop.photos:
        photo.captions = list(captions)


@pytest.mark.parametrize(
    ("options", "caption", "written"),
    [
        ({"tokens": "characters"}, "一只 狗在草地上跑。", "一只狗在草地上跑"),
        ({"tokens": "whitespace"}, "A dog 's toy .", "A dog 's toy ."),
        ({"sentence_ends": True}, "A dog runs. It is wet!", "a dog runs. it is wet!"),
        ({}, "İki kedi, qu'il м'яч", "iki kedi qu'il м'яч"),
    ],
)
def test_a_dataset_and_one_made_like_it_write_captions_back(shop, options, caption, written):
    captioned(shop, caption)
    original = shop.prepare(**options)
    for dataset in (original, shop.prepare(like=original.path)):
        assert dataset.schema.vocabulary.decode(dataset.tokens(0)[0]) == written
        assert not shop.messages


def test_like_keeps_the_first_versions_rules_and_refuses_other_tokens(shop):
    captioned(shop, "qu'il pleut")
    original = shop.prepare().path
    shop.refuses("--like", "--tokens", like=original, tokens="characters")
    shop.refuses("--like", "--sentence-ends", like=original, sentence_ends=True)

    stored = json.loads((original / "assets/schema.json").read_text())
    del stored["vocabulary"]["tokenizer"]
    (original / "assets/schema.json").write_text(json.dumps(stored | {"tokenizer_version": 1}))
    dataset = shop.prepare(like=original)
    assert dataset.schema.vocabulary.decode(dataset.tokens(0)[0]) == "qu il pleut"
    released = Dataset(ROOT / "tests/formats/v1/dataset").schema.vocabulary
    assert released.tokenizer == dataset.schema.vocabulary.tokenizer == Tokenizer(version=1)


def test_unk_is_the_unknown_word_in_batches(shop):
    captioned(shop, "a <unk>")
    dataset = shop.prepare()
    assert dataset.schema.vocabulary.words[4:] == ("a",)
    batch = next(dataset.batches(batch_size=1, loader="numpy"))
    assert batch.captions[0, 0].tolist() == [4, UNKNOWN, END]


@pytest.mark.parametrize(
    ("options", "caption", "concepts", "notice"),
    [
        ({"tokens": "characters", "sentence_ends": True}, "一只狗在草上。", {"狗", "草"}, False),
        ({"tokens": "whitespace"}, "The dog , in Rome .", {"dog", "Rome"}, False),
        ({}, "Le chien", {"le", "chien"}, True),
    ],
)
def test_concepts_leave_out_function_words_or_say_so(shop, options, caption, concepts, notice):
    shop.photos = make_photos(splits=["train"] * 5)
    captioned(shop, caption)
    assert set(shop.prepare(stopwords=None, **options).schema.names["concepts"]) == concepts
    assert ("--stopwords" in shop.summary) == notice


def test_cutting_over_two_in_a_hundred_captions_gets_a_warning(shop, messages):
    captioned(shop, *["a " * 5] * 25)
    shop.photos[0].captions[:3] = ["a " * 10, "a " * 30, "a " * 40]
    dataset = shop.prepare()
    assert "5 to 40 words in training (median 5); data.max_words=10 keeps" in shop.summary
    warn_of_cut_captions(dataset, 10)
    assert not messages.text
    warn_of_cut_captions(dataset, 9)
    assert all(part in messages.text for part in ["3.0% of", "data.max_words=10 ", "40 to keep"])


@pytest.mark.parametrize("family", ["tcic", pytest.param("sfa", marks=pytest.mark.extras)])
def test_a_run_learns_chinese_paragraphs_and_writes_them_whole(shop, command, capsys, family):
    characters = iter(map(chr, range(ord("狗"), ord("狗") + 120)))
    paragraphs = [
        "".join("".join(next(characters) for _ in range(30)) + stop for stop in "。！"),
        "".join("".join(next(characters) for _ in range(20)) + stop for stop in "？。！"),
    ]
    shop.photos = make_photos(splits=["train"] * 8 + ["val"] * 4)
    for number, photo in enumerate(shop.photos):
        photo.captions = [paragraphs[number % 2]]
        photo.features = np.float32(0.1 * photo.features + 2 * np.eye(8)[number % 2])
    dataset, run = shop.prepare(tokens="characters", sentence_ends=True), shop / "run"
    changes = dict.fromkeys(["xe__steps", "eval_every", "checkpoint_every"], 200)
    changes |= {"data__max_words": 70, "loss__label_smoothing": 0.0}
    if family == "sfa":
        changes |= {"model__scenes": "none", "xe__schedule": "linear"}
        changes |= {"model__hidden_size": 48, "model__embedding_size": 32}
    PACKAGES[family].train(tiny_config(family, dataset, rl__learning_rate=1e-5, **changes), run)
    assert max(line.get("reward", 0) for line in read_log(run)) > 1  # samples, of 10

    command(family, "export", "--workdir", run, "--out", shop / "export")
    captioner = PACKAGES[family].load(shop / "export")
    assert captioner.caption(dataset.examples("val")) == paragraphs * 2
    capsys.readouterr()
    results = run / "eval/val_results.json"
    score.main([f"--references={dataset.path}", f"--results={results}", "--json"])
    for found in capsys.readouterr().out, (run / "eval/val_scores.json").read_text():
        scores = json.loads(found)
        assert (scores["CIDEr"], scores["style"]["mean_words"]) == (pytest.approx(10), 60)
        assert scores["signature"].startswith("tokenizer:characters2|")
