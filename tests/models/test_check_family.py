"""`check_family` passes a small model written from public names, and names each fault put in it."""

import dataclasses
import re

import jax
import jax.numpy as jnp
import pytest
from flax import nnx

import sfa_jax
from caption_core import CaptionModel, Sums, check_family, cross_entropy
from caption_core.testing import contract

WIDTH = 4


class Bigram(CaptionModel):
    """The mean region, and the previous word. Its carry counts the words."""

    def __init__(self, config, schema, rngs):
        self.dtype, ones = config.dtype, nnx.initializers.ones
        self.image = nnx.Linear(schema.feature_size, WIDTH, kernel_init=ones, rngs=rngs)
        self.words = nnx.Embed(schema.vocabulary.size, WIDTH, embedding_init=ones, rngs=rngs)
        self.output = nnx.Linear(WIDTH, schema.vocabulary.size, kernel_init=ones, rngs=rngs)

    def encode(self, batch, dropout=None):
        regions = jnp.maximum(batch.region_mask.sum(axis=1, keepdims=True), 1)
        return self.image(batch.features.astype(float).sum(axis=1) / regions)

    def start(self, memory, hypotheses, max_words):
        return jnp.zeros((len(memory), hypotheses, 1))

    def step(self, memory, carry, previous, position):
        return self.output(memory[:, None] + self.words(previous) + carry), carry + 1

    def states(self, memory, captions, dropout=None):
        previous = jnp.pad(captions[..., :-1], ((0, 0), (0, 0), (1, 0)), constant_values=1)
        return memory[:, None, None] + self.words(previous) + jnp.arange(captions.shape[2])[:, None]


def objective(model, batch, key):
    states = model.states(model.encode(batch), batch.captions)
    loss = cross_entropy(model.output, states, batch.captions)
    return Sums(loss, (batch.captions != 0).sum(), {})


FAMILY = dataclasses.replace(
    sfa_jax.FAMILY,
    name="bigram",
    build_model=Bigram,
    objective=lambda config: objective,
    inputs=lambda config, schema: {"features": ""},
)


def with_model(**members):
    return dataclasses.replace(FAMILY, build_model=type("Broken", (Bigram,), members))


def changing(method, change):
    """A model whose method's result goes through `change(result, self, *arguments)`."""

    def changed(self, *arguments):
        return change(getattr(Bigram, method)(self, *arguments), self, *arguments)

    return with_model(**{method: changed})


def with_objective(change):
    return dataclasses.replace(FAMILY, objective=lambda _: lambda *a: change(objective(*a)))


def add_flax_dropout(_, self, config, schema, rngs):
    self.dropout = nnx.Dropout(0.1, rngs=rngs)


# By the check that must find them: a broken family, and words of the message.
FAULTS = {
    "_weights": [
        (changing("__init__", add_flax_dropout), "float32, unlike dropout.rngs"),
        (with_model(named_axes={"words.embedding": ("words", 1)}), "axis 1 of words.embedding"),
    ],
    "_shapes": [
        (changing("start", lambda carry, *_: carry[:, :1]), "[images, hypotheses]"),
        (
            changing("step", lambda out, self, *_: (out[0].astype(self.dtype), out[1])),
            "With dtype=bfloat16, `step` must give logits of float32",
        ),
        (changing("step", lambda out, *_: (out[0], [out[1]])), "`step` turns a carry"),
        (changing("states", lambda states, *_: states[:, :, 1:]), "`states` must have the shape"),
    ],
    "_images_are_read_separately": [
        (changing("encode", lambda memory, *_: 0 * memory), "does not read its image"),
        (changing("encode", lambda memory, *_: memory - memory.mean(0)), "the other images"),
        (changing("encode", lambda memory, *_: memory / 0), "not finite"),
    ],
    "_captions_are_read_causally": [
        (
            changing("states", lambda x, self, _, c, *rest: x + self.words(c)),
            "token that it predicts",
        ),
        (changing("states", lambda x, *_: x + x.mean(1, keepdims=True)), "other captions"),
    ],
    "_padding_is_ignored": [
        (changing("encode", lambda x, _, b, *rest: x + b.features.mean(1)[:, :1]), "more padding"),
    ],
    "_inputs_are_declared": [
        (changing("encode", lambda x, _, b, *rest: x + b.boxes[:, 0]), "among: boxes"),
    ],
    "_steps_equal_teacher_forcing": [
        (changing("step", lambda out, *_: (out[0], 0 * out[1])), "first at position 1"),
        (
            changing(
                "states", lambda x, _, m, *rest: x + (m - jax.lax.stop_gradient(m))[:, None, None]
            ),
            "other gradients than `output(states)`, for image.bias, image.kernel.",
        ),
        (changing("with_records", lambda memory, *_: 2 * memory), "`states` after `with_records`"),
        (
            changing("faster", lambda model, *_: jax.tree.map(lambda x: 2 * x, model)),
            "`faster` gives",
        ),
        (changing("readout", lambda pair, *_: (pair[0], 2 * pair[1])), "`readout` gives other"),
    ],
    "_objective_sums_over_real_captions": [
        (with_objective(lambda sums: sums.loss), "must return a `caption_core.Sums`"),
        (with_objective(lambda sums: sums._replace(divisor=sums.divisor + 1)), "add 0 and 1"),
        (with_objective(lambda sums: sums._replace(loss=sums.loss**0.5)), "is not finite"),
    ],
}


def test_a_sound_model_passes():
    check_family(FAMILY)


def test_every_broken_rule_is_listed():
    family = changing("encode", lambda x, _, b, *rest: x - x.mean(0) + b.boxes[:, 0])
    with pytest.raises(AssertionError, match=r"bigram breaks.*\n- .*other images.*\n- .*boxes.*$"):
        check_family(family)


@pytest.mark.parametrize(
    ("check", "family", "message"),
    [pytest.param(check, *fault, id=fault[1]) for check in FAULTS for fault in FAULTS[check]],
)
def test_a_fault_is_named(check, family, message, monkeypatch):
    # The other checks would only add compilations.
    kept = [c for c in contract._BEHAVIOUR_CHECKS if c.__name__ == check]
    monkeypatch.setattr(contract, "_BEHAVIOUR_CHECKS", kept)
    with pytest.raises(AssertionError, match=re.escape(message)):
        check_family(family)
