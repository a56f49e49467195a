"""`match`, with the tiny SigLIP, against the same sums in NumPy."""

import json

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants
from PIL import Image

import tcic_jax
from caption_core import matching, score
from caption_core.matching import PhotoMatch, match
from input_pipeline import UserError, prepare_dataset
from input_pipeline.encoders.siglip_encoder import SiglipEncoder, TextEmbedder
from tests.encoders import by_hand
from tests.encoders.tiny import SIDE, random_weights
from tests.photos.studio import command, run_extract
from tests.readers.files import write_json
from tests.support import tiny_config

pytestmark = pytest.mark.usefixtures("in_float32")
PHOTOS = np.random.default_rng(1).integers(0, 256, (6, SIDE, SIDE, 3), np.uint8)
EMBEDDINGS = [by_hand.photo_features(photo, np.array([[0, 0, 1, 1]]))[0] for photo in PHOTOS]


@pytest.fixture
def paths(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(len(PHOTOS))]
    for photo, path in zip(PHOTOS, paths, strict=True):
        Image.fromarray(photo).save(path)
    return paths


def inputs_of(monkeypatch, owner, name):
    seen, method = [], getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda self, x, *more: seen.extend(x) or method(self, x, *more)
    )
    return seen


def test_each_pair_gets_its_cosine_and_nothing_is_encoded_twice(tiny, paths, monkeypatch):
    monkeypatch.setattr(matching, "_TEXTS_AT_ONCE", 2)
    photos_seen = inputs_of(monkeypatch, SiglipEncoder, "encode")
    texts_seen = inputs_of(monkeypatch, TextEmbedder, "embed")
    image = Image.fromarray(PHOTOS[5])
    photos = [*paths[:5], image, str(tiny / ".." / "0.png"), image]
    texts = ["a dog", "two cats", "a bird", "a dog", "a bird", "two cats", "two cats", "a dog"]
    expected = [
        EMBEDDINGS[number] @ by_hand.text_embedding(tiny, text)
        for number, text in zip([0, 1, 2, 3, 4, 5, 0, 5], texts, strict=True)
    ]
    found = match(photos, [*texts[:-1], " A  Dog\n"], tiny)
    assert found == pytest.approx(expected, abs=2e-4)  # features are float16
    assert {type(value) for value in found} == {float}
    assert (len(photos_seen), len(texts_seen)) == (6, 3)


def test_a_stream_of_stored_features_remembers_a_bounded_number_of_texts(tiny, monkeypatch):
    monkeypatch.setattr(matching, "_TEXTS_KEPT", 2)
    seen, matcher = inputs_of(monkeypatch, TextEmbedder, "embed"), PhotoMatch(str(tiny))
    for text in ["a dog", "a dog", "a cat", "a dog", "a bird", "a dog"]:
        expected = EMBEDDINGS[0] @ by_hand.text_embedding(tiny, text)
        found = matcher.of_embeddings([np.float16(4 * EMBEDDINGS[0])], [text])
        assert found == pytest.approx([expected], abs=1e-3)
    assert seen == ["a dog", "a cat", "a bird", "a dog"]
    assert matcher.name == f"tiny@{matcher.model.sha256[:8]}"


@pytest.mark.parametrize(
    ("parts", "between"),
    [
        (["a red dog on the grass.", "the two cats on the blue green grass"], " "),
        (["the red dog on the green grass", "the two cats on the blue grass"], " "),
        (["一只狗在跑", "两只猫坐着"], ""),
    ],
)
def test_a_long_text_gets_the_mean_of_its_parts_matches(tiny, parts, between):
    each = [EMBEDDINGS[0] @ by_hand.text_embedding(tiny, part) for part in parts]
    found = PhotoMatch(str(tiny)).of_embeddings(EMBEDDINGS[:1], [between.join(parts)])
    assert found == pytest.approx([np.average(each, weights=list(map(len, parts)))], abs=2e-5)


def test_mistakes_are_named(tiny, paths):
    paths[1].write_bytes(b"not a photo")
    for photos, captions, cause in [
        (paths[0], "a dog", "two lists"),
        (paths[:2], ["a dog"], "2 photos and 1 captions"),
        (paths[:1], [["a dog", "a cat"]], "PosixPath and list"),
        ([tiny / "gone.jpg"], ["a dog"], "not files: .*gone.jpg"),
        (paths[:2], ["a dog"] * 2, "1.png cannot be matched: it is damaged"),
    ]:
        with pytest.raises(UserError, match=cause):
            match(photos, captions, tiny)
    assert match([], [], tiny) == []

    vision = {name: values for name, values in random_weights().items() if "vision" in name}
    safetensors.numpy.save_file(vision, tiny / "model.safetensors")
    with pytest.raises(UserError, match="not a SigLIP with its text tower"):
        match(paths[:1], ["a dog"], tiny)


def test_score_takes_photos_with_or_without_references(tiny, paths, tmp_path):
    texts = {path.name: ["a dog", "two cats"][n % 2] for n, path in enumerate(paths[:4])}
    cosines = [
        EMBEDDINGS[n] @ by_hand.text_embedding(tiny, t) for n, t in enumerate(texts.values())
    ]
    results = write_json(tmp_path / "results.json", dict(reversed(texts.items())))
    references = write_json(tmp_path / "references.json", dict.fromkeys(texts, "a dog runs"))
    flags = ["--results", results, "--photos", tmp_path, "--encoder", tiny, "--json"]
    for more in ([], ["--references", references]):
        found = json.loads(command(score.main, *flags, *more)[0])
        assert found["match"] == pytest.approx(np.mean(cosines), abs=2e-4)
        assert ("CIDEr" in found) == bool(more)
        assert "|match:tiny@" in f"|{found['signature']}"
    paths[0].unlink()
    assert "0.png" in command(score.main, *flags, status=2)[1]


def test_caption_matches_from_the_features_that_it_has(tiny, paths, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path / "cache")
    run_extract(tmp_path, tmp_path / "f.h5", "--encoder", tiny, "--grid", 2)
    table = write_json(tmp_path / "captions.json", {path.name: "a dog" for path in paths})
    dataset = prepare_dataset(table, tmp_path / "f.h5", tmp_path / "data")
    config = tiny_config("tcic", dataset, xe__steps=1, rl__steps=0)
    captioner = tcic_jax.train(config, tmp_path / "run")
    seen = inputs_of(monkeypatch, SiglipEncoder, "encode")
    rows = captioner.describe(paths, match=True)
    assert len(seen) == len(paths)
    expected = match(paths, [row["caption"] for row in rows], tiny)
    assert [row["match"] for row in rows] == pytest.approx(expected, abs=1e-3)
