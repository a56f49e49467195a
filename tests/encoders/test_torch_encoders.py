"""Each kind of vision model, tiny and with random weights, loaded from a folder."""

import json

import numpy as np
import pytest

from input_pipeline import UserError
from input_pipeline.encoders.pretrained import require_extra
from tests.conftest import skip_or_fail
from tests.photos.studio import draw, run_extract, stored, write_photos

pytestmark = pytest.mark.extras

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = {**SIZES, "intermediate_size": 16, "image_size": 64, "patch_size": 8}
SQUARE = {"size": {"height": 64, "width": 64}}
CROPPED = {"size": {"shortest_edge": 72}, "crop_size": SQUARE["size"]}
KINDS = {
    "vit": (VIT, "ViT", SQUARE),
    "dinov2_with_registers": ({**SIZES, "image_size": 64, "patch_size": 8}, "Bit", CROPPED),
    "clip_vision_model": (VIT, "CLIP", CROPPED),
    "siglip_vision_model": (VIT, "Siglip", SQUARE),
    "siglip2_vision_model": (
        {**SIZES, "intermediate_size": 16, "num_patches": 64, "patch_size": 8},
        "Siglip2",
        {"max_num_patches": 64, "patch_size": 8},
    ),
    "resnet": (
        {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]},
        "ConvNext",
        {"size": {"shortest_edge": 64}},
    ),
    "vit_mae": ({**VIT, "mask_ratio": 0.0}, "ViT", SQUARE),
}


@pytest.fixture(autouse=True)
def _extra():
    try:
        require_extra()
    except UserError as error:
        skip_or_fail(str(error))


def save_model(kind, folder):
    import torch
    import transformers

    settings, processor, sizes = KINDS[kind]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    getattr(transformers, f"{processor}ImageProcessor")(**sizes).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "vit_mae"])
def test_a_cells_feature_follows_its_own_pixels(kind, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    photo = draw(size=(120, 60))
    photo.save(photos / "plain.png")
    photo.paste("yellow", (80, 20, 120, 40))
    photo.save(photos / "marked.png")
    model = save_model(kind, tmp_path / "model")
    run_extract(photos, tmp_path / "f.h5", "--encoder", model, "--grid", 3)
    arrays = stored(tmp_path / "f.h5")
    changes = np.linalg.norm(arrays["marked_features"] - arrays["plain_features"], axis=1)
    np.testing.assert_allclose(arrays["marked_boxes"][changes.argmax()], [80, 20, 120, 40], 1e-6)


def test_shuffled_patches_and_remote_code_are_refused(tmp_path):
    photos, model = write_photos(tmp_path / "photos", ["a.png"]), tmp_path / "model"
    arguments = [photos, tmp_path / "f.h5", "--encoder", save_model("vit_mae", model)]
    assert "not a grid of the photo's patches" in run_extract(*arguments, status=2)[1]

    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (model / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (model / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "code of its own" in run_extract(*arguments, status=2)[1]
    assert not (tmp_path / "ran").exists()
