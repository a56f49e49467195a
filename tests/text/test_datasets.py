"""A dataset keeps its tokenizer, and all that reads the dataset follows it."""

import json

import jax
import numpy as np
import pytest

from caption_core import NgramTable, score
from caption_core.cider.cider_d import cider_d
from caption_core.runs.folder import RunFolder
from caption_core.runs.habits import keep_habits, read_habits
from input_pipeline import Dataset, UserError
from input_pipeline.data.assets import Assets
from input_pipeline.text.tokenizer import Tokenizer
from input_pipeline.text.vocabulary import END, UNKNOWN
from tests.readers.files import make_photos
from tests.scoring.corpus import coco_scores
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
    shop.photos = make_photos(splits=["train"] * 5 + ["val"])
    captioned(shop, caption)
    assert set(shop.prepare(stopwords=None, **options).schema.names["concepts"]) == concepts
    assert ("--stopwords" in shop.summary) == notice


def test_the_reward_of_plain_tokens_is_the_score_of_the_written_caption(shop):
    random = np.random.default_rng(0)
    slots = (
        ["Red,", "Dark blue"],
        ["checked", '"Vichy"'],
        ["cloth", "T-shirt;"],
        ["Paris.", "(old)"],
    )
    for photo in shop.photos:
        photo.captions = [" ".join(map(random.choice, slots)) for _ in range(3)]
    dataset, run = shop.prepare(), RunFolder(shop / "run")
    config = tiny_config("tcic", dataset, decode__as_written=True)
    (run.path / "assets").mkdir(parents=True)
    keep_habits(run, config, dataset)
    habits = read_habits(Assets.of(run.path), config, dataset.schema.vocabulary)

    table = NgramTable.from_dataset(dataset, end_token=False)
    train = dataset.indices("train").tolist()
    batch = next(dataset.batches(batch_size=len(train), stage="rl"))
    tokens = np.roll(batch.references[:, :1], 1, axis=0)
    texts = [habits.write(row) for row in tokens[:, 0].tolist()]
    assert all(text.startswith(("Red, ", "Dark blue ")) for text in texts)
    references = [[habits.write(row) for row in rows] for rows in batch.references.tolist()]
    assert sorted(references) == sorted(list(dataset.captions(index)) for index in train)
    rewards = jax.jit(cider_d)(tokens, batch.references, table)
    assert rewards.mean() == pytest.approx(coco_scores(texts, references)["CIDEr"], rel=1e-5)
    assert rewards.mean() > 0.1

    (run.path / "assets/habits.json").write_text("{}")
    with pytest.raises(UserError, match="no readable habits"):
        read_habits(Assets.of(run.path), config, dataset.schema.vocabulary)


@pytest.mark.parametrize("family", ["tcic", pytest.param("sfa", marks=pytest.mark.extras)])
def test_a_run_learns_chinese_paragraphs_and_writes_them_whole(shop, command, capsys, family):
    characters = iter(map(chr, range(ord("狗"), ord("狗") + 120)))
    paragraphs = [
        "".join("".join(next(characters) for _ in range(30)) + stop for stop in "。！"),
        "".join("".join(next(characters) for _ in range(20)) + stop for stop in "？。！"),
    ]
    paragraphs = [f"{text[:5]}，{text[5:9]}《{text[9:12]}》{text[12:]}" for text in paragraphs]
    shop.photos = make_photos(splits=["train"] * 32 + ["val"] * 4)
    for number, photo in enumerate(shop.photos):
        photo.captions = [paragraphs[number % 2]]
        photo.features = np.float32(0.1 * photo.features + 2 * np.eye(8)[number % 2])
    dataset, run = shop.prepare(), shop / "run"
    changes = dict.fromkeys(["xe__steps", "eval_every", "checkpoint_every"], 200)
    changes |= {"data__max_words": 70, "loss__label_smoothing": 0.0}
    changes |= {"decode__as_written": True, "decode__no_repeat_ngram_size": None}
    if family == "sfa":
        changes |= {"model__scenes": "none", "xe__schedule": "linear"}
        changes |= {"model__hidden_size": 48, "model__embedding_size": 32}
    PACKAGES[family].train(tiny_config(family, dataset, rl__learning_rate=1e-5, **changes), run)
    assert max(line.get("reward", 0) for line in read_log(run)) > 1  # samples, of 10

    command(family, "export", "--workdir", run, "--out", shop / "export")
    captioner = PACKAGES[family].load(shop / "export")
    assert captioner.caption(dataset.examples("val")) == paragraphs * 2
    first = dataset.examples("val")[:1]
    [[(text, log_probability)]] = captioner.hypotheses(first, count=1, prefix=paragraphs[0][:8])
    assert text == paragraphs[0]
    assert captioner.log_probability(first, [text]) == pytest.approx([log_probability], abs=1e-3)
    capsys.readouterr()
    results = run / "eval/val_results.json"
    score.main([f"--references={dataset.path}", f"--results={results}", "--json"])
    for found in capsys.readouterr().out, (run / "eval/val_scores.json").read_text():
        scores = json.loads(found)
        assert (scores["CIDEr"], scores["style"]["mean_words"]) == (pytest.approx(10), 60)
        assert scores["signature"].startswith("tokenizer:characters2|")
    assert ",noloops," in scores["signature"]
