"""An export of adapters names its base model, and none of its dataset's words."""

import functools

from huggingface_hub import ModelCard

import caption_core
import vlm_jax
from caption_core.runs.export import export
from caption_core.runs.folder import RunFolder
from caption_core.runs.stored_model import StoredModel
from tests.hub_cache import use_tiny_models
from tests.photos import studio


def test_it_names_its_base_on_the_hub_and_no_word(tmp_path, monkeypatch):
    use_tiny_models(monkeypatch, tmp_path / "hub")
    names = [f"{number:02}.png" for number in range(12)]
    photos = studio.write_photos(tmp_path / "photos", names)
    rows = [f"{name},Ring Quentin on 555-0199 about wall {name[:2]}." for name in names]
    (tmp_path / "captions.csv").write_text("\n".join(["image,caption", *rows]))
    command = functools.partial(
        studio.command, functools.partial(caption_core.main, vlm_jax.FAMILY)
    )
    run, model = tmp_path / "run", tmp_path / "model"
    data = ["--photos", photos, "--captions", tmp_path / "captions.csv"]
    command("fit", *data, "--workdir", run, "--config.xe.steps=1", "--config.rl.steps=0")
    command("export", "--workdir", run, "--out", model)

    for private in ("quentin", "555-0199", str(tmp_path).lower()):
        assert not [
            path for path in model.iterdir() if private.encode() in path.read_bytes().lower()
        ]
    card = ModelCard.load(model / "README.md").data
    assert (card.base_model, card["base_model_relation"]) == (vlm_jax.FAMILY.encoder, "adapter")
    assert card.license is None
    photo = [photos / names[0]]
    assert vlm_jax.load(model).caption(photo) == vlm_jax.load(run).caption(photo)
    new = command(
        "fit",
        *data,
        "--workdir",
        tmp_path / "more",
        "--like",
        model,
        f"--config.init_from={model}",
        "--config.xe.steps=1",
        "--config.rl.steps=0",
    )
    assert "loaded" in new[1]


def test_a_base_from_a_folder_is_no_base_on_the_hub(family, base, tmp_path):
    export(StoredModel.published(family), tmp_path / "first")
    first = StoredModel.read(RunFolder(tmp_path / "first"), family, copies={"encoder": str(base)})
    export(first, tmp_path / "second")
    card = ModelCard.load(tmp_path / "second/README.md")
    assert card.data.base_model is None
    assert str(base.parent) not in card.content
