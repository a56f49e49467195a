"""No phrase of one photo's captions can be read from an export, by a reader of its bytes alone."""

import collections
import csv
import functools
import itertools
import json
import re
import shutil
import types
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import caption_core
import sfa_jax
from caption_core.runs.export import pack
from caption_core.runs.habits import read_habits
from caption_core.runs.subjects import subjects_of
from input_pipeline import Dataset, extract, prepare
from input_pipeline.data.assets import read_export
from input_pipeline.data.twins import find_twins
from tests.encoders.tiny import write_siglip
from tests.photos import studio
from tests.readers.files import make_photos
from tests.support import tiny_config

# habits.json and ngrams.npz, as version 0.2.0 made them from `write_collection`'s captions.
RELEASED = Path(__file__).parent / "released_phrases"
SECRET = "Call Alice Baker, on 555-0199; Alice Baker, Zebra Road, yes yes."
WORDS = re.findall(r"[\w-]+", SECRET.lower())
PAIRS = set(itertools.pairwise(WORDS))
COMMON = ["Red, checked cloth from New York.", "A dog and a dog.", "A new bus on a road."]
SHADES = ["grey", "pink", "green", "brown", "white", "black", "gold"]


def write_collection(folder):
    """One photo has the secret in all five of its captions, and is there twice."""
    random, rows = np.random.default_rng(0), [("image", "caption", "split")]
    (folder / "photos").mkdir()
    for number in range(24):
        pixels = random.integers(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(pixels).resize((32, 32)).save(folder / f"photos/{number}.png")
        own = " ".join(["Pale", *itertools.islice(itertools.cycle(SHADES), number, number + 7)])
        captions = [COMMON[number % 3], f"{own} {number}."] if number else [SECRET] * 5
        rows += [(f"{number}.png", text, "val" if number > 20 else "train") for text in captions]
    Image.open(folder / "photos/0.png").save(folder / "photos/copy.bmp")
    rows += [("copy.bmp", SECRET, "train")] * 5
    with (folder / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phrases")
    write_collection(folder)
    photos = ["--photos", folder / "photos", "--encoder", write_siglip(folder / "siglip")]
    studio.command(extract.main, *photos, "--grid", 3, "--out", folder / "features.h5")
    files = ["--captions", folder / "captions.csv", "--features", folder / "features.h5"]
    studio.command(prepare.main, *files, "--min-count", 1, "--out", folder / "data")
    dataset = Dataset(folder / "data")
    config = tiny_config("sfa", dataset, xe__steps=2, rl__steps=0, decode__consensus=2)
    config.decode.update(as_written=True, no_repeat_ngram_size=None)
    sfa_jax.train(config, folder / "run")
    old = shutil.copytree(folder / "run", folder / "old")
    shutil.copytree(RELEASED, old / "assets", dirs_exist_ok=True)
    return types.SimpleNamespace(**locals(), run=folder / "run")


def readable(folder):
    """For each file, the secret's pairs of words that it gives away."""
    words = json.loads((folder / "schema.json").read_text())["vocabulary"]["words"]
    found, arrays = {}, {}
    for path in folder.iterdir():
        if path.suffix == ".safetensors":
            arrays |= safetensors.numpy.load_file(path)
        elif path.suffix == ".npz":
            arrays |= np.load(path)
        text = path.read_bytes().decode(errors="ignore").lower()
        if path.name == "schema.json":  # the lists of single words are by count, then by alphabet
            text = json.dumps(json.loads(text)["names"]["scenes"])
        found[path.name] = PAIRS & set(itertools.pairwise(re.findall(r"[\w-]+", text)))
    for name, array in arrays.items():
        if array.dtype.kind == "i" and array.ndim == 2:
            rows = ([words[n] for n in row[:-1]] for row in array.tolist())
            found[name] = PAIRS & {pair for row in rows for pair in itertools.pairwise(row)}

    habits = json.loads((folder / "habits.json").read_text())
    for pair in PAIRS:
        ids = [words.index(word) for word in pair if word in words]
        for run in (ids, ids * 2, ids[:1] * (pair[0] == pair[1])):
            key = sum(n * 2_654_435_761**place for place, n in enumerate(run, 1)) % 2**32
            if key in habits["repeats"]["keys"]:
                found.setdefault("hashes", set()).add(pair)
    for part in habits["writer"].values():
        names = list(part.get("weights", part))
        if names != sorted(names):
            found["order"] = True
    # What stands on the two sides of one gap gets the same weight from it.
    gaps = habits["writer"]["gaps"]["weights"]
    found["weights"] = {
        (a, b) for a, b in PAIRS if gaps.get(f"left {a}", 0) == gaps.get(f"right {b}")
    }
    return {name: pairs for name, pairs in found.items() if pairs}


def rewritten(export, caption):
    captioner = sfa_jax.load(export)
    habits = read_habits(captioner.stored.assets, captioner.config, captioner.vocabulary)
    return habits.write(captioner.vocabulary.encode(captioner.vocabulary.tokenize(caption)))


def test_the_reader_finds_the_secret_in_a_released_run(world):
    ways = {"habits.json", "schema.json", "ngrams", "hashes", "order", "weights"}
    assert readable(world.old / "assets").keys() == ways


def test_an_export_keeps_the_common_phrases_alone_and_captions_as_its_run(world, tmp_path, command):
    command("sfa", "export", "--workdir", world.run, "--out", tmp_path)
    assert readable(tmp_path) == {}
    assert [rewritten(tmp_path, caption) for caption in COMMON] == COMMON
    habits = json.loads((tmp_path / "habits.json").read_text())
    assert habits == json.loads((world.run / "assets/habits.json").read_text())
    assert habits["repeats"]["limits"] == [2]  # "a dog"
    images = world.dataset.examples("val")
    of_run = sfa_jax.load(world.run).hypotheses(images, count=2)
    assert sfa_jax.load(tmp_path).hypotheses(images, count=2) == of_run


def test_the_order_of_its_words_follows_from_their_counts_alone(world, tmp_path, command):
    command("sfa", "export", "--workdir", world.run, "--out", tmp_path)
    schema = json.loads((tmp_path / "schema.json").read_text())
    texts = [text for n in world.dataset.indices("train") for text in world.dataset.captions(n)]
    counts = collections.Counter(re.findall(r"[\w-]+", " ".join(texts).lower()))
    assert schema["vocabulary"]["words"][4:] == sorted(counts, key=lambda w: (-counts[w], w))
    own = [name for name in schema["names"]["concepts"] if name in WORDS and name != "road"]
    assert own == sorted(own) != []


def test_an_older_run_learns_them_again_from_its_dataset(world, tmp_path, command):
    for run in ("run", "old"):
        command("sfa", "export", "--workdir", world.folder / run, "--out", tmp_path / run)
    for path in (tmp_path / "run").iterdir():
        assert (tmp_path / "old" / path.name).read_bytes() == path.read_bytes(), path.name


def test_without_its_dataset_it_keeps_no_phrase_and_says_so(world, tmp_path, tiny_dataset):
    def export(run, out, *flags, status=0):
        flags = ["export", "--workdir", run, "--out", tmp_path / out, *flags]
        return studio.command(
            functools.partial(caption_core.main, sfa_jax.FAMILY), *flags, status=status
        )[1]

    run = shutil.copytree(world.old, tmp_path / "run")
    document = json.loads((run / "config.json").read_text())
    document["config"]["data"]["path"] = str(tiny_dataset.path)  # which is another
    (run / "config.json").write_text(json.dumps(document))
    assert "--data DATASET" in export(run, "bare")
    assert readable(tmp_path / "bare") == {}
    assert rewritten(tmp_path / "bare", COMMON[1]) == COMMON[1]
    assert "CIDEr" not in (tmp_path / "bare/README.md").read_text()

    assert "did not train on" in export(run, "wrong", "--data", tiny_dataset.path, status=2)
    assert "--data DATASET" not in export(run, "whole", "--data", world.dataset.path)
    assert readable(tmp_path / "whole") == {}
    assert rewritten(tmp_path / "whole", COMMON[0]) == COMMON[0]


def test_an_older_export_is_exported_again_without_them(world, tmp_path, command):
    command("sfa", "export", "--workdir", world.run, "--out", tmp_path / "new")
    files = {path.name: json.loads(path.read_text()) for path in world.old.glob("assets/*.json")}
    files |= {path.name: dict(np.load(path)) for path in world.old.glob("assets/*.npz")}
    scores = json.loads((tmp_path / "new/scores.json").read_text()) | {"examples": [SECRET]}
    files["scores.json"] = scores
    files["config.json"] = json.loads((tmp_path / "new/config.json").read_text())
    (old := tmp_path / "old").mkdir()
    pack(old, read_export(tmp_path / "new").weights, files)
    for name, flags in {"bare": [], "whole": ["--data", world.dataset.path]}.items():
        command("sfa", "export", "--workdir", old, "--out", tmp_path / name, *flags)
        assert readable(tmp_path / name) == {}
    assert (tmp_path / "whole/README.md").read_text() == (tmp_path / "new/README.md").read_text()


def test_a_card_recites_nothing(world, tmp_path, command):
    run = shutil.copytree(world.run, tmp_path / "run")
    results, scores = run / "eval/val_results.json", run / "eval/val_scores.json"
    results.write_text(json.dumps([{"image_id": "21.png", "caption": SECRET}]))
    scores.write_text(scores.read_text().replace("captions_digest", "unused"))
    command("sfa", "export", "--workdir", run, "--out", tmp_path / "model")
    assert readable(tmp_path / "model") == {}
    card = (tmp_path / "model/README.md").read_text()
    assert "CIDEr" in card
    assert "may recite a caption" in card


@pytest.mark.parametrize("is_older", [False, True])
def test_many_copies_or_a_few_shots_are_one_photo_and_a_class_is_many(shop, is_older):
    shop.photos = make_photos(splits=["train"] * 28 + ["val"])
    kinds = ["copy"] * 12 + ["shot"] * 4 + ["class"] * 12 + ["other"]
    for photo, kind in zip(shop.photos, kinds, strict=True):
        photo.captions = [f"A {kind} of some cloth."]
        if kind == "copy":
            vars(photo).update(
                {k: getattr(shop.photos[0], k) for k in ("features", "boxes", "size")}
            )
    dataset = shop.prepare()
    if is_older:
        dataset.features.identities["twins"] = find_twins(dataset.sketches)
    subjects = {(dataset.captions(n)[0], first) for n, first in enumerate(subjects_of(dataset))}
    counts = collections.Counter(caption.split()[1] for caption, _ in subjects)
    assert counts == {"copy": 1, "shot": 1, "class": 12, "other": 1}
