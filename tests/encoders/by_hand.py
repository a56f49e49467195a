"""The tiny SigLIP in float64 NumPy, one photo, box and head at a time, by transformers' names."""

import numpy as np
import scipy.special
import sentencepiece

from tests.encoders.tiny import HEADS, LAYERS, LENGTH, MEAN, PATCH, SIDE, STD, random_weights

W = {name: np.float64(values) for name, values in random_weights().items()}


def photo_features(pixels, boxes, by_mean=False):
    """The boxes' edges lie between pixels, so a patch's share is a count of pixels."""
    values = (pixels / 255 - MEAN) / STD
    cells = [np.s_[y : y + PATCH, x : x + PATCH] for y, x in PATCH * np.argwhere(np.ones((4, 4)))]
    kernel = "vision_model.embeddings.patch_embedding"
    x = np.array([np.einsum("yxc,ocyx->o", values[cell], W[f"{kernel}.weight"]) for cell in cells])
    x = _norm(_layers(x + W[f"{kernel}.bias"], "vision_model"), "vision_model.post_layernorm")
    features = []
    for left, top, right, bottom in np.rint(boxes * SIDE).astype(int):
        inside = np.zeros((SIDE, SIDE))
        inside[top:bottom, left:right] = 1
        shares = np.array([inside[cell].mean() for cell in cells])
        features.append(_unit(shares @ x if by_mean else _pool(x, shares)))
    return np.array(features)


def text_embedding(folder, text, seen=lambda layer, normed: normed):
    """`seen` gives what a layer's attention is shown."""
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model")).encode(text)
    ids = [*pieces, 1, *[0] * (LENGTH - 1 - len(pieces))]
    x = _layers(W["text_model.embeddings.token_embedding.weight"][ids], "text_model", seen)
    return _unit(_linear(_norm(x, "text_model.final_layer_norm")[-1], "text_model.head"))


def _layers(x, tower, seen=lambda layer, normed: normed):
    x = x + W[f"{tower}.embeddings.position_embedding.weight"]
    for layer in (f"{tower}.encoder.layers.{number}" for number in range(LAYERS)):
        normed = seen(layer, _norm(x, f"{layer}.layer_norm1"))
        mixed = _attend(*(_linear(normed, f"{layer}.self_attn.{name}_proj") for name in "qkv"))
        x = x + _linear(mixed, f"{layer}.self_attn.out_proj")
        x = x + _mlp(_norm(x, f"{layer}.layer_norm2"), layer)
    return x


def _pool(patches, shares, head="vision_model.head"):
    packed = (np.split(W[f"{head}.attention.in_proj_{kind}"], 3) for kind in ("weight", "bias"))
    inputs = (W[f"{head}.probe"][0], patches, patches)
    q, k, v = (x @ weight.T + bias for x, weight, bias in zip(inputs, *packed, strict=True))
    x = _linear(_attend(q, k, v, shares), f"{head}.attention.out_proj")
    return (x + _mlp(_norm(x, f"{head}.layernorm"), head))[0]


def _attend(queries, keys, values, shares=1):
    heads = []
    for q, k, v in zip(*(np.hsplit(x, HEADS) for x in (queries, keys, values)), strict=True):
        weights = scipy.special.softmax(q @ k.T / np.sqrt(q.shape[1]), axis=1) * shares
        heads.append(weights / weights.sum(axis=1, keepdims=True) @ v)
    return np.hstack(heads)


def _mlp(x, owner):
    x = _linear(x, f"{owner}.mlp.fc1")
    x = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return _linear(x, f"{owner}.mlp.fc2")


def _linear(x, name):
    return x @ W[f"{name}.weight"].T + W[f"{name}.bias"]


def _norm(x, name):
    x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-6)
    return x * W[f"{name}.weight"] + W[f"{name}.bias"]


def _unit(x):
    return x / np.linalg.norm(x)
