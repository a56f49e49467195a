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
from input_pipeline import Batch, Schema, UserError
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
    if family.reward:
        terms.append((1.0, _own_reward(family.reward, config, schema)))
    if not terms:
        raise UserError("Every weight in rl.reward is 0. Raise one, such as rl.reward.cider.")

    def reward(captions: Array, batch: Batch, table: NgramTable) -> Array:
        return jnp.asarray(sum(weight * term(captions, batch, table) for weight, term in terms))

    return reward


def try_own_reward(config: ConfigDict, family: Family, schema: Schema, batch: Batch) -> None:
    """Reward an RL batch's own references, so that a mistake shows before XE, and not after it."""
    assert family.reward
    if _is_traced(family.reward):
        table = NgramTable.build([[[END + 1]]])
        jax.eval_shape(_own_reward(family.reward, config, schema), batch.references, batch, table)
    else:
        function = _bind(family.reward, config=config, schema=schema)
        _reward_strings(function, schema, batch.references[:, :1], batch.references)


def _is_traced(function: Callable) -> bool:
    return "batch" in inspect.signature(function).parameters


def _own_reward(function: Callable, config: ConfigDict, schema: Schema) -> Reward:
    bound = _bind(function, config=config, schema=schema)

    def traced(captions: Array, batch: Batch, table: NgramTable) -> Array:
        rewards = jnp.asarray(bound(captions, batch=batch, table=table), jnp.float32)
        if rewards.shape != captions.shape[:2]:
            raise UserError(
                f"The reward gave shape {rewards.shape} for captions of shape {captions.shape}. "
                "It must give [images, captions]."
            )
        return rewards

    def on_host(captions: Array, batch: Batch, table: NgramTable) -> Array:
        shape = jax.ShapeDtypeStruct(captions.shape[:2], jnp.float32)
        score = functools.partial(_reward_strings, bound, schema)
        return jax.pure_callback(score, shape, captions, batch.references)

    return traced if _is_traced(function) else on_host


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
    function: Callable, schema: Schema, captions: Any, references: Any
) -> np.ndarray:
    """One call for all real captions. Padding gets 0, which the step ignores."""
    captions, references = np.asarray(captions), np.asarray(references)
    decode = schema.vocabulary.decode
    of_image = [[decode(row) for row in rows if row[0] != PAD] for rows in references.tolist()]
    real = (captions[..., 0] != PAD) & (references[:, :1, 0] != PAD)
    rewards = np.zeros(real.shape, np.float32)
    if texts := [decode(row) for row in captions[real].tolist()]:
        found = np.asarray(function(texts, references=[of_image[i] for i in real.nonzero()[0]]))
        if found.shape != (len(texts),) or found.dtype.kind not in "biuf":
            raise UserError(
                f"The reward got a list of {len(texts)} captions, and gave {found.dtype} of shape "
                f"{found.shape}. It must give one number for each caption."
            )
        rewards[real] = found
    return rewards
