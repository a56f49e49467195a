"""A tiny SigLIP with random weights, in transformers' files, written without transformers."""

import io
import json

import numpy as np
import safetensors.numpy
import sentencepiece

WIDTH, HEADS, LAYERS, SIDE, PATCH, LENGTH, PIECES = 16, 2, 2, 32, 8, 24, 320
SIZES = {
    "hidden_size": WIDTH,
    "intermediate_size": 2 * WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
}
MEAN, STD = [0.5, 0.4, 0.6], [0.5, 0.3, 0.4]
_SENTENCES = ["a photo of a red dog on the grass.", "two blue cats sit, and a green bird flies"]


def write_siglip(folder, seed=0):
    """Returns `folder`, which serves as an --encoder."""
    folder.mkdir(parents=True, exist_ok=True)
    documents = {
        "config": {
            "model_type": "siglip",
            "vision_config": {**SIZES, "image_size": SIDE, "patch_size": PATCH},
            "text_config": {**SIZES, "vocab_size": PIECES, "max_position_embeddings": LENGTH},
        },
        "preprocessor_config": {
            "image_processor_type": "SiglipImageProcessor",
            "size": {"height": SIDE, "width": SIDE},
            "image_mean": MEAN,
            "image_std": STD,
        },
    }
    for name, document in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
    safetensors.numpy.save_file(random_weights(seed), folder / "model.safetensors")
    (folder / "tokenizer.model").write_bytes(_tokenizer())
    return folder


def random_weights(seed=0):
    linear = {"mlp.fc1": (2 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 2 * WIDTH)}
    block = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
    block |= {**linear, "layer_norm1": (WIDTH,), "layer_norm2": (WIDTH,)}
    head = {**linear, "attention.out_proj": (WIDTH, WIDTH), "layernorm": (WIDTH,)}
    layers = {
        "vision_model.embeddings.patch_embedding": (WIDTH, 3, PATCH, PATCH),
        "vision_model.post_layernorm": (WIDTH,),
        "text_model.final_layer_norm": (WIDTH,),
        "text_model.head": (WIDTH, WIDTH),
        **{f"vision_model.head.{name}": shape for name, shape in head.items()},
        **{
            f"{tower}_model.encoder.layers.{number}.{name}": shape
            for tower in ("vision", "text")
            for number in range(LAYERS)
            for name, shape in block.items()
        },
    }
    shapes = {
        "logit_scale": (1,),
        "logit_bias": (1,),
        "vision_model.embeddings.position_embedding.weight": ((SIDE // PATCH) ** 2, WIDTH),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
        "text_model.embeddings.position_embedding.weight": (LENGTH, WIDTH),
        "text_model.embeddings.token_embedding.weight": (PIECES, WIDTH),
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": shape[:1] for name, shape in layers.items()},
    }
    random = np.random.default_rng(seed)
    return {
        name: np.float32(random.normal(name.endswith("weight") and len(shape) == 1, 0.25, shape))
        for name, shape in shapes.items()
    }


def _tokenizer():
    """With the special tokens in Gemma's places, and bytes for what is not a piece."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_SENTENCES),
        model_writer=model,
        model_type="bpe",
        vocab_size=PIECES,
        byte_fallback=True,
        num_threads=1,
        minloglevel=2,
        **{"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3},
    )
    return model.getvalue()
