"""The Flax SigLIP against transformers': published weights, and each other shape in miniature."""

import math
import shutil

import numpy as np
import pytest
from PIL import Image

from input_pipeline.encoders.loading import load_encoder
from input_pipeline.encoders.pretrained import Pretrained
from input_pipeline.encoders.regions import grid_boxes, patch_shares
from input_pipeline.encoders.siglip_tokenizer import SiglipTokenizer
from tests.encoders.tiny import LENGTH, PIECES, SIZES

pytestmark = [pytest.mark.extras, pytest.mark.usefixtures("in_float32")]

PUBLISHED = ["google/siglip-base-patch16-224", "google/siglip2-base-patch16-224"]
BOXES = np.concatenate([grid_boxes(1), grid_boxes(3), np.float32([[0.1, 0.33, 0.8, 0.4]])])
TEXTS = [
    "a photo of a dog.",
    "Two T-shirts, 3.5 kg:  it's  RED!\n(and\tblue)",
    " Zwölf Boxkämpfer jagen “Viktor” — über den Deich ",
    "一只狗在草地上跑。🐕",
    "",
    "a very long text " * 30,
]
SQUARE = {"image_size": 32, "patch_size": 8}
TEXT = {**SIZES, "vocab_size": PIECES, "max_position_embeddings": LENGTH}
# The model's class, its vision and text settings, and its image processor's.
SHAPES = {
    "pixels left over, as in so400m": (
        "SiglipModel",
        {"image_size": 48, "patch_size": 14},
        {},
        {"size": {"height": 48, "width": 48}},
    ),
    "a narrower text tower, as in giant": (
        "SiglipModel",
        {**SQUARE, "hidden_act": "gelu", "layer_norm_eps": 1e-2},
        {"hidden_size": 8, "projection_size": 16},
        {"image_mean": [0.1, 0.2, 0.3], "image_std": 0.3},
    ),
    "vision alone": ("SiglipVisionModel", SQUARE, None, {"do_normalize": False}),
    "no head": ("SiglipVisionModel", {**SQUARE, "vision_use_head": False}, None, {}),
    "a classifier": ("SiglipForImageClassification", SQUARE, {}, {}),
    **{
        f"NaFlex on {patches} patches": (
            "Siglip2Model",
            {"num_patches": 16, "patch_size": 8},
            {},
            {"max_num_patches": patches, "patch_size": 8},
        )
        for patches in (9, 16, 36)
    },
}


def photos(side):
    blobs = np.random.default_rng(0).integers(0, 256, (2, 9, 9, 3), np.uint8)
    return [Image.fromarray(blob).resize((side, side)) for blob in blobs]


def unit(values):
    values = values.detach().numpy()
    return values / np.linalg.norm(values, axis=-1, keepdims=True)


def check_photos(encoder, model, processor, has_head=True):
    """The whole photo against the model's own output, and boxes against its head under a mask."""
    vision, images = getattr(model, "vision_model", model), photos(encoder.side)
    inputs = dict(processor(images=images, do_resize=False, return_tensors="pt"))
    inputs.pop("pixel_attention_mask", None)
    if "spatial_shapes" in inputs:
        inputs["pixel_attention_mask"] = None
    outputs = vision(**inputs)
    found = np.asarray(encoder.encode(np.stack(images), np.stack([BOXES] * 2)))
    for number, patches in enumerate(outputs.last_hidden_state):
        shares = patches.new_tensor(patch_shares(BOXES, math.isqrt(len(patches))))
        pooled = shares @ patches
        if has_head:
            head = vision.head
            probes = head.probe[0].expand(len(BOXES), -1)
            pooled = head.attention(probes, patches, patches, attn_mask=shares.log())[0]
            pooled = pooled + head.mlp(head.layernorm(pooled))
            whole = unit(outputs.pooler_output[number])
            np.testing.assert_allclose(found[number, 0], whole, atol=2e-5)
        np.testing.assert_allclose(found[number], unit(pooled), atol=2e-5)


def check_texts(encoder, model, texts, ids):
    import torch

    expected = unit(model.text_model(input_ids=torch.tensor(ids)).pooler_output)
    np.testing.assert_allclose(encoder.text.embed(texts), expected, atol=2e-5)
    assert encoder.text.logit_scale == pytest.approx(model.logit_scale.exp().item())


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_weights_and_tokenizers(name, transformers, tmp_path):
    folder = Pretrained.find(name).folder("encoder")
    model = transformers.AutoModel.from_pretrained(folder).requires_grad_(False)
    encoder, processor = load_encoder(folder), transformers.AutoProcessor.from_pretrained(folder)
    lower = [text.lower() for text in TEXTS]
    ids = processor.tokenizer(lower, padding="max_length", max_length=64, truncation=True).input_ids
    assert SiglipTokenizer(folder, 64)(TEXTS).tolist() == ids
    processor.save_pretrained(tmp_path)  # as after fine-tuning
    assert SiglipTokenizer(tmp_path, 64)(TEXTS).tolist() == ids
    check_photos(encoder, model, processor.image_processor)
    check_texts(encoder, model, TEXTS[:4], ids[:4])

    for file in ("config.json", "model.safetensors"):
        (tmp_path / file).symlink_to(folder / file)
    assert load_encoder(tmp_path).side == 224


@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes_in_shards_of_bfloat16(shape, transformers, tiny, tmp_path):
    import torch

    name, vision, text, scaling = SHAPES[shape]
    kind, folder = getattr(transformers, name), tmp_path / "saved"
    settings = SIZES | vision
    if text is not None:
        settings = {"vision_config": settings, "text_config": TEXT | text}
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings)).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)  # or biases are all 0
    model.bfloat16().save_pretrained(folder, max_shard_size="8KB")
    model = kind.from_pretrained(folder, dtype=torch.float32)
    if name.startswith("Siglip2"):
        processor = transformers.Siglip2ImageProcessor(**scaling)
    else:
        processor = transformers.SiglipImageProcessor(
            **{"size": {"height": 32, "width": 32}} | scaling
        )
    processor.save_pretrained(folder)
    shutil.copy(tiny / "tokenizer.model", folder)

    encoder = load_encoder(folder)
    check_photos(encoder, model, processor, has_head=shape not in ("no head", "a classifier"))
    assert (encoder.text is not None) == hasattr(model, "text_model")
    if encoder.text:
        check_texts(encoder, model, TEXTS[:2], SiglipTokenizer(folder, LENGTH)(TEXTS[:2]))
