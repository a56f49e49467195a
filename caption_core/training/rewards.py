"""What RL raises: the built-in rewards, mixed by `rl.reward`, plus the family's own."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from caption_core.cider.bleu import bleu_4
from caption_core.cider.cider_d import cider_reward
from caption_core.cider.ngram_table import NgramTable
from caption_core.family import Family
from input_pipeline import Batch, Schema, UserError, Vocabulary
from input_pipeline.process import check_host_callbacks
from input_pipeline.text.vocabulary import END, PAD

Reward = Callable[[Int[Array, "B C T"], Batch, NgramTable], Float[Array, "B C"]]


def bleu_reward(captions: Array, batch: Batch, table: NgramTable) -> Array:
    return bleu_4(captions, batch.references, table.end_token)


def length_reward(captions: Array, batch: Batch, table: NgramTable) -> Array:
    """-|words - m| / m, where m is the mean length of the image's references."""
    lengths = (batch.references != PAD).sum(axis=-1)
    usual = lengths.sum(axis=-1) / jnp.maximum((lengths > 0).sum(axis=-1), 1)
    usual = jnp.maximum(usual, 1)[:, None]
    return -jnp.abs((captions > END).sum(axis=-1) - usual) / usual


_BUILT_IN: dict[str, Reward] = {
    "cider": cider_reward,
    "bleu4": bleu_reward,
    "length": length_reward,
}


def make_reward(config: ConfigDict, family: Family, schema: Schema) -> Reward:
    """The weighted sum. A term of weight 0 is not computed."""
    weights = config.rl.reward.to_dict()
    if weights["cider"] is None:
        weights["cider"] = 0.0 if family.reward else 1.0
    terms = [(weight, _BUILT_IN[name]) for name, weight in weights.items() if weight]
    tokens, on_host = family.vocabulary(schema), None
    if family.reward and _is_traced(family.reward):
        terms.append((1.0, _traced_reward(family.reward, config, schema)))
    elif family.reward:
        function = _bind(family.reward, config=config, schema=schema)
        on_host = functools.partial(_reward_strings, function, tokens, schema.vocabulary)
    if not (terms or on_host):
        raise UserError("Every weight in rl.reward is 0. Raise one, such as rl.reward.cider.")
    if on_host or tokens != schema.vocabulary:
        check_host_callbacks()  # now, and not once XE is over

    def reward(captions: Array, batch: Batch, table: NgramTable) -> Array:
        words = _in_words(captions, tokens, schema.vocabulary)
        parts = [weight * term(words, batch, table) for weight, term in terms]
        if on_host:
            shape = jax.ShapeDtypeStruct(captions.shape[:2], jnp.float32)
            parts.append(jax.pure_callback(on_host, shape, captions, batch.references))
        return jnp.asarray(sum(parts))

    return reward


def _in_words(captions: Int[Array, "B C T"], tokens: Vocabulary, words: Vocabulary) -> Array:
    """A model's tokens as the dataset's word ids. The host finds the words that sub-words spell."""
    if tokens == words:
        return captions
    shape = (*captions.shape[:2], 2 * captions.shape[2])  # one token, "cannot", may be two words

    def respell(written: Array) -> np.ndarray:
        rows, result = np.asarray(written), np.zeros(shape, np.int32)
        for place in np.ndindex(shape[:2]):
            row = rows[place].tolist()
            ids = words.encode_any(words.tokenize(tokens.decode(row))) + [END] * (END in row)
            result[place][: len(ids)] = ids[: shape[2]]
        return result

    return jax.pure_callback(respell, jax.ShapeDtypeStruct(shape, jnp.int32), captions)


def try_own_reward(config: ConfigDict, family: Family, schema: Schema, batch: Batch) -> None:
    """Reward an RL batch's own references, so that a mistake shows before XE, and not after it."""
    assert family.reward
    if _is_traced(family.reward):
        table = NgramTable.build([[[END + 1]]])
        jax.eval_shape(
            _traced_reward(family.reward, config, schema), batch.references, batch, table
        )
    else:
        function = _bind(family.reward, config=config, schema=schema)
        words, references = schema.vocabulary, batch.references
        _reward_strings(function, words, words, references[:, :1], references)


def _is_traced(function: Callable) -> bool:
    return "batch" in inspect.signature(function).parameters


def _traced_reward(function: Callable, config: ConfigDict, schema: Schema) -> Reward:
    bound = _bind(function, config=config, schema=schema)

    def traced(captions: Array, batch: Batch, table: NgramTable) -> Array:
        rewards = jnp.asarray(bound(captions, batch=batch, table=table), jnp.float32)
        if rewards.shape != captions.shape[:2]:
            raise UserError(
                f"The reward gave shape {rewards.shape} for captions of shape {captions.shape}. "
                "It must give [images, captions]."
            )
        return rewards

    return traced


def _bind(function: Callable, **fixed: Any) -> Callable:
    """The function gets the captions first, and then only the arguments that it names."""
    _, *parameters = inspect.signature(function).parameters.values()
    offered = [*(["batch", "table"] if _is_traced(function) else ["references"]), *fixed]
    for parameter in parameters:
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if (
            parameter.name not in offered
            and parameter.default is parameter.empty
            and not is_variadic
        ):
            raise UserError(
                f"The reward has an argument {parameter.name!r}. Write "
                "reward(captions, references) for strings in Python, or reward(captions, batch) "
                "for traced arrays, which may also take `table`. Both may take `config` and "
                "`schema`."
            )
    names = {parameter.name for parameter in parameters}
    return lambda captions, **more: function(
        captions, **{name: value for name, value in (fixed | more).items() if name in names}
    )


def _reward_strings(
    function: Callable, tokens: Vocabulary, words: Vocabulary, captions: Any, references: Any
) -> np.ndarray:
    """One call for all real captions. Padding gets 0, which the step ignores."""
    captions, references = np.asarray(captions), np.asarray(references)
    of_image = [
        [words.decode(row) for row in rows if row[0] != PAD] for rows in references.tolist()
    ]
    real = (captions[..., 0] != PAD) & (references[:, :1, 0] != PAD)
    rewards = np.zeros(real.shape, np.float32)
    if texts := [tokens.plain(row) for row in captions[real].tolist()]:
        found = np.asarray(function(texts, references=[of_image[i] for i in real.nonzero()[0]]))
        if found.shape != (len(texts),) or found.dtype.kind not in "biuf":
            raise UserError(
                f"The reward got a list of {len(texts)} captions, and gave {found.dtype} of shape "
                f"{found.shape}. It must give one number for each caption."
            )
        rewards[real] = found
    return rewards
