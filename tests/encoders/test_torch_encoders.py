"""Each kind of vision model that PyTorch runs, tiny and with random weights."""

import json

import numpy as np
import pytest

from input_pipeline import UserError
from input_pipeline.encoders.loading import load_encoder
from input_pipeline.encoders.regions import grid_boxes

pytestmark = [pytest.mark.extras, pytest.mark.usefixtures("transformers")]

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = {**SIZES, "intermediate_size": 16, "image_size": 64, "patch_size": 8}
SQUARE = {"size": {"height": 64, "width": 64}}
CROPPED = {"size": {"shortest_edge": 72}, "crop_size": SQUARE["size"]}
KINDS = {
    "vit": (VIT, "ViT", SQUARE),
    "dinov2_with_registers": ({**SIZES, "image_size": 64, "patch_size": 8}, "Bit", CROPPED),
    "clip_vision_model": (VIT, "CLIP", CROPPED),
    "resnet": (
        {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]},
        "ConvNext",
        {"size": {"shortest_edge": 64}},
    ),
    "vit_mae": ({**VIT, "mask_ratio": 0.0}, "ViT", SQUARE),
}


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
    encoder = load_encoder(save_model(kind, tmp_path))
    assert encoder.side == 64
    pixels = np.full((2, 64, 64, 3), (200, 30, 30), np.uint8)
    pixels[1, 22:42, 43:] = (250, 250, 0)  # the sixth cell of nine
    plain, marked = encoder.encode(pixels, np.stack([grid_boxes(3)] * 2))
    assert np.linalg.norm(marked - plain, axis=1).argmax() == 5
    np.testing.assert_allclose(np.linalg.norm(marked, axis=1), 1, 1e-5)


def test_shuffled_patches_and_remote_code_are_refused(tmp_path):
    with pytest.raises(UserError, match="not a grid of the photo's patches"):
        load_encoder(save_model("vit_mae", tmp_path))

    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UserError, match="code of its own"):
        load_encoder(tmp_path)
    assert not (tmp_path / "ran").exists()
