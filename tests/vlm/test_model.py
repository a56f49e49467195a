import dataclasses
import json

import jax
import numpy as np
import optax
import pytest
import safetensors.numpy
import tokenizers
from scipy.special import expit, softmax

import caption_core
import vlm_jax
from caption_core.modeling.model import frozen_of, weights_of
from caption_core.testing.synthetic import schema_for, synthetic_batch
from input_pipeline import UserError
from input_pipeline.text.vocabulary import END, UNKNOWN
from tests.support import KEEP_GRADIENT, relative_error
from tests.vlm import tiny

PROMPT = "A {dog}?"


def config_of(**model):
    config = vlm_jax.get_config()
    config.matmul_precision = ""
    config.model.update(prompt=PROMPT, lead_in="A red", **{"rank": 2, **model})
    return config


def llama_in_numpy(weights, x):
    """The logits after each of the embeddings `x`, a head at a time, from the published names."""

    def weight(name):
        return weights[f"model.text_model.{name}.weight"].astype(float)

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * weight(name)

    def turned(x):
        half = tiny.HEAD // 2
        angles = np.outer(np.arange(len(x)), tiny.THETA ** (-np.arange(half) / half))
        z = (x[:, :half] + 1j * x[:, half:]) * np.exp(1j * angles)
        return np.c_[z.real, z.imag]

    for layer in (f"layers.{n}" for n in range(tiny.LAYERS)):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            (h @ weight(f"{layer}.self_attn.{name}_proj").T).reshape(len(x), -1, tiny.HEAD)
            for name in "qkv"
        )
        heads = []
        for head in range(tiny.HEADS):
            group = head * tiny.GROUPS // tiny.HEADS
            scores = turned(q[:, head]) @ turned(k[:, group]).T / np.sqrt(tiny.HEAD)
            heads.append(softmax(np.where(np.tri(len(x)), scores, -np.inf), -1) @ v[:, group])
        x = x + np.hstack(heads) @ weight(f"{layer}.self_attn.o_proj").T
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (h @ weight(f"{layer}.mlp.{name}_proj").T for name in ("gate", "up"))
        x = x + (gate * expit(gate) * up) @ weight(f"{layer}.mlp.down_proj").T
    return norm(x, "norm") @ weights.get("lm_head.weight", weight("embed_tokens")).T


@pytest.mark.parametrize(("tied", "facts"), [(False, {}), (True, {"by": "<image> Ann"})])
def test_a_new_model_gives_the_logits_of_the_published_one(tmp_path, tied, facts):
    folder = tiny.write_smolvlm(tmp_path, tied)
    family = dataclasses.replace(vlm_jax.FAMILY, encoder=str(folder))
    schema = schema_for(family)
    batch = synthetic_batch(["features"], schema=schema)
    model = family.new_model(config_of(adapt_prompt=True), schema)
    if facts:
        cues = [0, 0, *family.cues(config_of(), schema, facts, None)]
        batch = batch._replace(extras={"cues": np.array([cues] * 3)})
    found = jax.jit(lambda model: model(batch))(model)[0, 0]

    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    table = weights["model.text_model.embed_tokens.weight"]
    splitter = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    before, after = (
        table[splitter.encode(text).ids]
        for text in (
            "<|im_start|>User:<fake_token_around_image><global-img>",
            f"<fake_token_around_image>{PROMPT}<end_of_utterance>\nAssistant: A red",
        )
    )
    if facts:  # in which a special token's name is only text
        splitter.encode_special_tokens = True
        after = np.insert(after, 1, table[splitter.encode("by: <image> Ann\n").ids], axis=0)
    theirs = [splitter.token_to_id(piece) for piece in schema.vocabulary.words]
    theirs[END] = splitter.token_to_id(tiny.END)
    caption = table[[theirs[token] for token in batch.captions[0, 0, :-1]]]
    photo = batch.features[0][batch.region_mask[0]]
    expected = llama_in_numpy(weights, np.vstack([before, photo, after, caption]))[-len(found) :]
    written = [END, *range(UNKNOWN + 1, len(theirs))]
    assert relative_error(found[:, written], expected[:, [theirs[n] for n in written]]) < 1e-4
    assert (model.head is None) == tied


def test_the_fixed_parts_give_the_same_logits_and_no_adapter_changes_them(family):
    schema = schema_for(family)
    batch = synthetic_batch(["features"], schema=schema)
    new, whole = (family.new_model(config_of(adapt_prompt=x), schema) for x in (False, True))
    logits = jax.jit(lambda model, batch: model(batch)[..., UNKNOWN + 1 :])
    assert relative_error(logits(new, batch), logits(whole, batch)) < 2e-3

    tuned = caption_core.with_weights(new, {k: w + 0.1 for k, w in weights_of(new).items()})
    blind = batch._replace(
        features=0 * batch.features, extras=jax.jit(type(new).fixed_parts)(new, batch)
    )
    assert relative_error(logits(tuned, blind), logits(tuned, batch)) < 1e-3
    assert relative_error(logits(tuned, batch), logits(new, batch)) > 0.1


def test_it_keeps_the_contract(family):
    caption_core.check_family(family, config_of())


def test_a_frozen_weight_that_is_never_read_breaks_the_contract(family, monkeypatch):
    monkeypatch.setattr(vlm_jax.VLM, "read_frozen", lambda self: {})
    with pytest.raises(AssertionError, match="`read_frozen` must match"):
        caption_core.check_family(family, config_of())


def test_a_step_takes_frozen_weights_as_arguments_and_trains_only_the_adapters(family):
    config, batch = config_of(), synthetic_batch(["features"], schema=schema_for(family))
    model = family.new_model(config, schema_for(family))
    outline = family.outline(config, schema_for(family))
    step = caption_core.make_xe_step(outline, family.objective(config), KEEP_GRADIENT)
    state = caption_core.TrainState.create(model, KEEP_GRADIENT, jax.random.PRNGKey(0))
    after, _ = jax.jit(step)(state, batch)

    def plain_loss(weights):
        logits = caption_core.with_weights(model, weights)(batch)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.captions)
        return losses.mean(where=batch.captions > 0)

    expected = jax.jit(jax.grad(plain_loss))(weights_of(model))
    assert all(".adapter." in name for name in after.optimizer_state)
    assert relative_error(after.optimizer_state, expected) < 1e-4
    assert relative_error(after.frozen, frozen_of(model)) == 0
    # The frozen products have a gradient of our own, so it is checked by a finite difference too.
    moved = (optax.tree.add_scale(state.weights, sign * 1e-3, expected) for sign in (1, -1))
    rise, fall = map(jax.jit(plain_loss), moved)
    assert (rise - fall) / 2e-3 == pytest.approx(float(optax.tree.norm(expected)) ** 2, rel=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rope_scaling": {"rope_type": "llama3"}}, "rope_type is llama3"),
        ({"model_type": "qwen2"}, "model_type is qwen2"),
        ({"intermediate_size": 8}, "not of config.json's size"),
        ({"num_hidden_layers": 1}, "more layers"),
    ],
)
def test_a_model_that_would_be_misread_is_refused(tmp_path, change, message):
    file = tiny.write_smolvlm(tmp_path) / "config.json"
    config = json.loads(file.read_text())
    config["text_config"] |= change
    file.write_text(json.dumps(config))
    with pytest.raises(UserError, match=message):
        vlm_jax.load(encoder=str(tmp_path))
