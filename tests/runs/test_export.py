"""What an export holds, what it leaves out, and what it refuses to load."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import ModelCard

import sfa_jax
import tcic_jax
from caption_core.modeling.model import weights_of
from caption_core.runs.export import export
from caption_core.runs.folder import RunFolder
from caption_core.runs.stored_model import StoredModel
from input_pipeline import Dataset, UserError, prepare
from input_pipeline.data.assets import EXPORT_ARRAYS, Assets
from tests.formats.test_stored_formats import MODELS, V1, V2, V3, assert_hypotheses, expected_of
from tests.photos import studio
from tests.support import PACKAGES

PRIVATE = "/home/someone"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Of the stored runs, as if their encoder and their program had been in a private folder."""
    folder = tmp_path_factory.mktemp("exported")
    for family, package in PACKAGES.items():
        run = shutil.copytree(V2 / family, folder / f"{family}_run")
        schema, config = run / "assets/schema.json", run / "config.json"
        hub = f'"model": "{studio.NO_TEXT}", "revision": "0"'
        local = f'"model": "{PRIVATE}/{studio.NO_TEXT}", "revision": null'
        assert hub in schema.read_text()
        schema.write_text(schema.read_text().replace(hub, local))
        document = json.loads(config.read_text())
        document["program"] = f"python '{PRIVATE}/my work/train.py'"
        document["config"]["init_from"] = document["config"]["data"]["path"] = PRIVATE
        config.write_text(json.dumps(document))
        (run / "assets/notes.json").write_text(json.dumps(PRIVATE))
        export(StoredModel.read(RunFolder(run), package.FAMILY), folder / family)
    return folder


@pytest.mark.parametrize("family", PACKAGES)
def test_it_holds_only_what_captioning_needs(exported, family):
    files = {path.name: path.read_bytes() for path in (exported / family).iterdir()}
    others = {name for name in files if not name.endswith(".json")}
    assert others == {"README.md", "model.safetensors"}
    for private in ("someone", "my work", "validationword", "testword", "rare0", ".png"):
        assert [name for name in files if private.encode() in files[name]] == []
    arrays = safetensors.numpy.load(files["model.safetensors"])
    assets = {name.partition(".")[0].partition("-")[0] for name in arrays if "/" in name}
    assert assets == ({"clusters", "concepts", "ngrams"} if family == "sfa" else {"clusters"})
    for name, array in weights_of(PACKAGES[family].load(V2 / family).model).items():
        np.testing.assert_array_equal(arrays[name], array)


@pytest.mark.parametrize("family", PACKAGES)
def test_it_captions_as_its_run_did(exported, family, monkeypatch):
    captioner, expected = PACKAGES[family].load(exported / family), expected_of(V2)[family]
    assert_hypotheses(captioner, Dataset(V2 / "dataset").examples("test"), expected)
    studio.use_mean_colours(monkeypatch)
    assert_hypotheses(captioner, sorted((V2 / "photos").iterdir()), expected)


def test_an_export_of_an_export_is_the_same(exported, tmp_path):
    export(StoredModel.read(RunFolder(exported / "sfa"), sfa_jax.FAMILY), tmp_path)
    for path in (exported / "sfa").iterdir():
        assert (tmp_path / path.name).read_bytes() == path.read_bytes(), path.name


def test_new_photos_are_prepared_like_it(exported, tmp_path, monkeypatch, command):
    studio.use_mean_colours(monkeypatch)
    model, features, data = exported / "tcic", tmp_path / "features.h5", tmp_path / "data"
    studio.run_extract(V2 / "photos", features, "--like", model)
    rows = [f"{path.name},A wall.,test\n" for path in (V2 / "photos").iterdir()]
    (tmp_path / "captions.csv").write_text("image,caption,split\n" + "".join(sorted(rows)))
    files = ["--captions", tmp_path / "captions.csv", "--features", features, "--out", data]
    studio.command(prepare.main, *files, "--like", model)
    flags = ["--data", data, "--split", "test", "--out", tmp_path / "found.json"]
    command("tcic", "evaluate", "--workdir", model, *flags)
    found = [entry["caption"] for entry in json.loads((tmp_path / "found.json").read_text())]
    assert found == [best for best, _ in expected_of(V2)["tcic"]["captions"]]


def test_a_flipped_bit_in_any_file_but_the_card_is_named(exported, tmp_path):
    copy, random = shutil.copytree(exported / "sfa", tmp_path / "copy"), np.random.default_rng(0)
    (copy / "README.md").write_text("Mine.")
    StoredModel.read(RunFolder(copy), sfa_jax.FAMILY)
    for path in [copy / EXPORT_ARRAYS, *copy.glob("*.json")]:
        whole = path.read_bytes()
        for place in random.integers(len(whole), size=20):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            with pytest.raises(UserError, match=path.name):
                sfa_jax.load(copy)
        path.write_bytes(whole)


def test_a_second_upload_loads_whole_and_half_of_one_is_refused(exported, tmp_path):
    for upload in (V1 / "export", exported / "sfa", exported / "tcic"):
        shutil.copytree(upload, tmp_path, dirs_exist_ok=True)
    images = Dataset(V2 / "dataset").examples("test")
    assert_hypotheses(tcic_jax.load(tmp_path), images, expected_of(V2)["tcic"])
    shutil.copy(exported / "sfa" / EXPORT_ARRAYS, tmp_path)
    with pytest.raises(UserError, match=r"model\.safetensors does not match.*another export"):
        tcic_jax.load(tmp_path)


def test_scoring_it_writes_nothing_into_it(exported, tmp_path, command):
    flags = ["evaluate", "--workdir", exported / "tcic", "--data", V2 / "dataset"]
    before = set((exported / "tcic").rglob("*"))
    assert "CIDEr" in command("tcic", *flags)
    assert set((exported / "tcic").rglob("*")) == before
    assert "is JSON" in command("tcic", *flags, "--out", tmp_path / "captions.csv", status=2)


def test_it_is_not_trained_in_and_has_one_stage(exported):
    with pytest.raises(UserError, match=r"is an export.*init_from"):
        RunFolder(exported / "sfa").check_is_ours()
    with pytest.raises(UserError, match="from xe stage"):
        sfa_jax.load(exported / "sfa", "xe")


def test_it_keeps_its_makers_decoding_and_only_that_decodings_scores(tmp_path, command):
    run, dataset = shutil.copytree(V2 / "tcic", tmp_path / "run"), Dataset(V2 / "dataset")
    flags = ["--workdir", run, "--beam-size", 2, "--min-words", 4, "--banned-words", "a"]
    command("tcic", "export", *flags, "--out", tmp_path / "unscored")
    assert "CIDEr" not in (tmp_path / "unscored/README.md").read_text()
    error = command("tcic", "export", *flags, "--min-words", 99, "--out", tmp_path / "x", status=2)
    assert "captions are cut at 20" in error

    scored = command("tcic", "evaluate", *flags, "--data", dataset.path, "--yardsticks", "--json")
    command("tcic", "export", *flags, "--out", tmp_path / "model")
    captions = tcic_jax.load(tmp_path / "model").caption(dataset.examples("val"))
    options = {"beam_size": 2, "min_words": 4, "banned_words": ["a"]}
    assert captions == tcic_jax.load(run).caption(dataset.examples("val"), **options)
    assert all(len(text.split()) >= 4 and "a" not in text.split() for text in captions)

    card, scores = (tmp_path / "model/README.md").read_text(), json.loads(scored)
    assert not any(caption in card for caption in captions)  # which may be recited
    nearest = scores["yardsticks"]["nearest_training_image"]
    for row, found in {"This model |": scores, "nearest training image |": nearest}.items():
        (line,) = [line for line in card.splitlines() if row in line]
        assert line.endswith(f" {100 * found['CIDEr']:.1f} |")


def test_the_card_gives_a_local_encoders_size_and_not_its_place(tmp_path):
    run, encoder = shutil.copytree(V2 / "tcic", tmp_path / "run"), tmp_path / "private/mine"
    encoder.mkdir(parents=True)
    (encoder / "model.safetensors").write_bytes(bytes(3_000_000))
    schema, hub = run / "assets/schema.json", f'"{studio.NO_TEXT}", "revision": "0"'
    schema.write_text(schema.read_text().replace(hub, f'"{encoder}", "revision": null'))
    export(StoredModel.read(RunFolder(run), tcic_jax.FAMILY), tmp_path / "model")
    card = (tmp_path / "model/README.md").read_text()
    assert "the encoder mine (3 MB)" in card
    assert "private" not in card


def test_the_card_gives_its_makers_licence_and_no_other(exported, tmp_path, command):
    flags = ["export", "--workdir", V2 / "tcic", "--out", tmp_path, "--license"]
    assert "identifier" in command("tcic", *flags, "./my licence.txt", status=2)
    command("tcic", *flags, "CC-BY-4.0")
    card = ModelCard.load(tmp_path / "README.md").data
    assert (card.license, card.pipeline_tag) == ("cc-by-4.0", "image-to-text")
    assert card.base_model is None  # its encoder only gives it features
    assert "license" not in ModelCard.load(exported / "tcic/README.md").data.to_dict()


@pytest.mark.parametrize("name", ["tcic", "export", "fit", "vlm_export"])
def test_a_third_run_or_export_is_exported_and_captions_alike(
    name, tmp_path, monkeypatch, in_float32
):
    monkeypatch.chdir(V3)
    package, encoder = MODELS[name], "smolvlm" if "vlm" in name else "siglip"
    data = {"export": "dataset"}.get(name)
    model = StoredModel.read(RunFolder(name), package.FAMILY, copies={"encoder": encoder})
    export(model, tmp_path, data=data)
    photos = sorted((V3 / "photos").iterdir())[:4]
    found = package.load(tmp_path, encoder=encoder).caption(photos)
    assert found == [best for best, _ in expected_of(V3)[name]["captions"]]
    assert "examples" not in "".join(path.read_text() for path in tmp_path.glob("*.json"))
    assert bool(Assets.of(tmp_path).schema().vocabulary.word_count) != ("vlm" in name)
