"""A tiny SmolVLM with random weights, in transformers' files, written without transformers."""

import json

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.encoders import tiny as siglip

WIDTH, INNER, LAYERS, HEADS, GROUPS, HEAD, THETA, MERGED = 24, 20, 2, 4, 2, 6, 50.0, 2
SPECIAL = ["<|im_start|>", "<image>", "<fake_token_around_image>", "<global-img>"]
END = "<end_of_utterance>"
_SENTENCES = ["User: Assistant: A red wall. a green wall, a blue wall.", " A dog and a dog."]


def write_smolvlm(folder, tied=False):
    """Returns `folder`, which serves as an --encoder."""
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = _tokenizer()
    tokenizer.save(str(folder / "tokenizer.json"))
    size = tokenizer.get_vocab_size()
    text = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": LAYERS}
    text |= {"num_attention_heads": HEADS, "num_key_value_heads": GROUPS, "head_dim": HEAD}
    vision = {**siglip.SIZES, "image_size": siglip.SIDE, "patch_size": siglip.PATCH}
    documents = {
        "config": {
            "model_type": "idefics3",
            "scale_factor": MERGED,
            "tie_word_embeddings": tied,
            "image_token_id": tokenizer.token_to_id("<image>"),
            "pad_token_id": 0,
            "vision_config": vision,
            "text_config": {"model_type": "llama", "vocab_size": size, "rope_theta": THETA, **text},
        },
        "preprocessor_config": {"size": {"longest_edge": 2 * siglip.SIDE}},
    }
    for name, document in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
    safetensors.numpy.save_file(_weights(size, tied), folder / "model.safetensors")
    return folder


def _weights(tokens, tied):
    layer = {f"self_attn.{name}_proj": (GROUPS * HEAD, WIDTH) for name in "kv"}
    layer |= {"self_attn.q_proj": (HEADS * HEAD, WIDTH), "self_attn.o_proj": (WIDTH, HEADS * HEAD)}
    layer |= {"mlp.gate_proj": (INNER, WIDTH), "mlp.up_proj": (INNER, WIDTH)}
    layer |= {"mlp.down_proj": (WIDTH, INNER)}
    layer |= {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
    shapes = {
        "model.connector.modality_projection.proj": (WIDTH, siglip.WIDTH * MERGED**2),
        "model.text_model.embed_tokens": (tokens, WIDTH),
        "model.text_model.norm": (WIDTH,),
        **({} if tied else {"lm_head": (tokens, WIDTH)}),
        **{
            f"model.text_model.layers.{number}.{name}": shape
            for number in range(LAYERS)
            for name, shape in layer.items()
        },
    }
    random = np.random.default_rng(0)
    return {
        f"{name}.weight": np.float32(random.normal(len(shape) == 1, 0.3, shape))
        for name, shape in shapes.items()
    } | {
        f"model.{name}": values
        for name, values in siglip.random_weights().items()
        if name.startswith("vision_model") and ".head." not in name
    }


def _tokenizer():
    """As in SmolLM, special tokens lie both before and after the others."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    options = {"special_tokens": SPECIAL, "initial_alphabet": alphabet, "show_progress": False}
    tokenizer.train_from_iterator(_SENTENCES, trainers.BpeTrainer(vocab_size=300, **options))
    tokenizer.add_special_tokens([END])
    return tokenizer
