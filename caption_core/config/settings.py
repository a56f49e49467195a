"""The config keys that every family shares, and the rules that their values must keep."""

import dataclasses
import difflib
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict, config_dict

from input_pipeline import UserError
from input_pipeline.data.loaders import LOADERS
from input_pipeline.data.order import STAGES

TOY_WORLD = "synthetic:toy"  # a data.path
RL_CHOICES = {
    "baseline": ("leave_one_out", "greedy"),
    "advantage": ("plain", "standardised"),
    "candidates": ("samples", "beam"),
}
MOST_WORDS = 256


def base_config(family: str, model: Mapping[str, Any], loss: Mapping[str, Any]) -> ConfigDict:
    """The shared keys, which docs/training.md describes, with a family's own two sections.

    Args:
      family: The name that marks a recipe as this family's.
      model: The `model.*` keys and their defaults.
      loss: The `loss.*` keys and their defaults.
    """

    def stage() -> dict[str, Any]:
        return {
            "epochs": 1.0,
            "steps": config_dict.placeholder(int),
            "batch_size": 32,
            "accumulation": 1,
            "learning_rate": 1e-4,
            "schedule": "constant",
            "warmup": 0.0,
            "decay_rate": 0.8,
            "decay_epochs": 3,
            "beta2": 0.999,
            "epsilon": 1e-8,
            "weight_decay": 0.0,
            "weight_decay_on": "all",
            "clip_norm": 0.0,
            "average": 0.0,
            "trial": 0.0,
        }

    config = {
        "family": family,
        "seed": 0,
        "dtype": "float32",
        "matmul_precision": "",
        "parallelism": "jit",
        "init_from": "",
        "word_vectors": False,
        "log_every": 50,
        "min_epoch_steps": 0,
        "eval_every": 0,
        "checkpoint_every": 1000,
        "patience": 5,
        "data": {
            "path": "",
            "loader": "numpy",
            "max_words": config_dict.FieldReference(20),  # so that it can be None
            "captions_per_image": 5,
            "buckets": 8,
            "regions_per_image": 0,
        },
        "model": dict(model),
        "loss": dict(loss),
        "xe": stage(),
        "rl": {
            **stage(),
            "samples": 5,
            "baseline": "leave_one_out",
            "temperature": 1.0,
            "advantage": "plain",
            "candidates": "samples",
            "reward": {"cider": config_dict.placeholder(float), "bleu4": 0.0, "length": 0.0},
            "reward_end_token": True,
        },
        "decode": {
            "beam_size": 3,
            "length_penalty": 0.0,
            "rl_length_penalty": config_dict.placeholder(float),
            "no_repeat_ngram_size": config_dict.placeholder(int),
            "min_words": 0,
            "banned_words": [],
            "as_written": False,
            "consensus": 0,
            "consensus_temperature": 1.0,
            "batch_size": 128,
        },
    }
    return ConfigDict(config).lock()


def model_defaults(model_config: type) -> dict[str, Any]:
    """A model's dataclass's defaults, less the dtype and the counts that come from the data."""
    return {
        field.name: field.default
        for field in dataclasses.fields(model_config)
        if field.default is not dataclasses.MISSING
        and field.name != "dtype"
        and not field.name.endswith("_count")
    }


def fields_in(section: Mapping[str, Any], record: type) -> dict[str, Any]:
    """The keys that a dataclass has fields for. A derived family may have added others."""
    return {f.name: section[f.name] for f in dataclasses.fields(record) if f.name in section}


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Values by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        is_section = isinstance(value, ConfigDict | Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat


def _field(config: ConfigDict, key: str) -> tuple[Any, type]:
    """What a dotted key holds, which is a `FieldReference` if it can be None, and its type."""
    known = flatten(config)
    if key not in known:
        close = difflib.get_close_matches(key, known, n=3)
        cure = f"Did you mean {' or '.join(close)}?" if close else "See docs/training.md."
        raise UserError(f"There is no config key {key} for {config.family}. {cure}")
    path, _, name = key.rpartition(".")
    section = config[path] if path else config
    return dict(section.items(preserve_field_references=True))[name], section.get_type(name)


def assign(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """Set dotted keys in place."""
    for key, value in values.items():
        field, kind = _field(config, key)
        refusal = UserError(f"{key} is {value!r}. It must be of type {kind.__name__}.")
        if value is None and not isinstance(field, config_dict.FieldReference):
            raise _untyped(key) if field is None else refusal
        try:
            config.update_from_flattened_dict({key: value})
        except TypeError:
            raise refusal from None
    return config


def assign_texts(config: ConfigDict, texts: Iterable[tuple[str, str]]) -> None:
    """Set dotted keys in place, from their values as a command line spells them."""
    values: dict[str, Any] = {}
    for key, text in texts:
        field, kind = _field(config, key)
        if field is None or (kind in (list, tuple) and config[key] is None):
            raise _untyped(key)
        if kind in (list, tuple):
            kinds = [type(item) for item in config[key]] or [str]
            item_kind = float if float in kinds else kinds[0]
            items = filter(None, map(str.strip, text.split(",")))
            values[key] = kind(_parsed(key, item, item_kind) for item in items)
        else:
            is_none = kind is not str and text.lower() == "none"
            values[key] = None if is_none else _parsed(key, text, kind)
    assign(config, values)


def _untyped(key: str) -> UserError:
    return UserError(
        f"{key} has no type, as it defaults to None. Give it a value, or for a number or a text "
        "config_dict.placeholder(TYPE)."
    )


def _parsed(key: str, text: str, kind: type) -> Any:
    try:
        return {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
        raise UserError(f"{key} is {text!r}. It must be {wanted}.") from None


class Rule(NamedTuple):
    holds: Callable[[Any], bool]
    wanted: str


def one_of(*choices: str) -> Rule:
    return Rule(lambda value: value in choices, f"one of {', '.join(choices)}")


def between(lowest: float, highest: float) -> Rule:
    return Rule(lambda value: lowest <= value <= highest, f"from {lowest:,} to {highest:,}")


def optional(rule: Rule) -> Rule:
    return Rule(lambda value: value is None or rule.holds(value), f"{rule.wanted}, or None")


POSITIVE = Rule(lambda value: 0 < value < math.inf, "more than 0")
NOT_NEGATIVE = Rule(lambda value: 0 <= value < math.inf, "0 or more")
TEXT = Rule(lambda value: isinstance(value, str), "a string")
FINITE = Rule(math.isfinite, "a finite number")
RATE = Rule(lambda value: 0 <= value < 1, "0 or more, and less than 1")
BEAM_SIZE = between(1, 1000)
CONSENSUS = between(0, 10_000)

_STAGE_RULES = {
    **dict.fromkeys(["epochs", "learning_rate", "weight_decay", "clip_norm"], NOT_NEGATIVE),
    **dict.fromkeys(["batch_size", "accumulation", "decay_epochs", "epsilon"], POSITIVE),
    **dict.fromkeys(["warmup", "average", "decay_rate", "trial"], between(0, 1)),
    "steps": optional(NOT_NEGATIVE),
    "schedule": one_of("constant", "linear", "step"),
    "beta2": RATE,
    "weight_decay_on": one_of("all", "kernels"),
}
_RULES = {
    "seed": between(0, 2**31 - 1),
    "dtype": one_of("float32", "bfloat16", "float16"),
    "matmul_precision": Rule(
        lambda p: p in ("", "bfloat16", "float32"), "bfloat16, float32 or empty"
    ),
    "parallelism": one_of("jit", "pmap"),
    **dict.fromkeys(["log_every", "checkpoint_every", "decode.batch_size", "rl.samples"], POSITIVE),
    **dict.fromkeys(["min_epoch_steps", "eval_every", "patience"], NOT_NEGATIVE),
    **dict.fromkeys(["data.regions_per_image", "decode.length_penalty"], NOT_NEGATIVE),
    **dict.fromkeys(["data.captions_per_image", "data.buckets"], POSITIVE),
    "data.max_words": optional(between(1, MOST_WORDS)),
    "data.loader": one_of(*LOADERS),
    **{f"rl.{key}": one_of(*choices) for key, choices in RL_CHOICES.items()},
    "rl.temperature": between(0.01, 100),
    "rl.reward.cider": optional(FINITE),
    **dict.fromkeys(["rl.reward.bleu4", "rl.reward.length"], FINITE),
    "decode.beam_size": BEAM_SIZE,
    "decode.no_repeat_ngram_size": optional(between(0, MOST_WORDS)),
    "decode.min_words": between(0, MOST_WORDS),
    "decode.banned_words": Rule(lambda words: all(isinstance(w, str) for w in words), "strings"),
    "decode.consensus": CONSENSUS,
    "decode.consensus_temperature": POSITIVE,
    "decode.rl_length_penalty": optional(NOT_NEGATIVE),
    **{f"{stage}.{key}": rule for stage in STAGES for key, rule in _STAGE_RULES.items()},
}


def check_value(key: str, value: Any, rule: Rule) -> None:
    try:
        holds = rule.holds(value)
    except TypeError:
        holds = False
    if not holds:
        raise UserError(f"{key} is {value!r}. It must be {rule.wanted}.")


def check_values(holder: object, rules: Mapping[str, Rule], prefix: str = "") -> None:
    for key, rule in rules.items():
        check_value(prefix + key, operator.attrgetter(key)(holder), rule)


def check_config(config: ConfigDict) -> None:
    """The shared keys. A family checks `model` and `loss` as it builds them."""
    check_values(config, _RULES)
    if config.rl.baseline == "leave_one_out" and config.rl.samples < 2:
        raise UserError(
            "rl.samples is 1, and the leave_one_out baseline needs other samples. "
            "Raise rl.samples, or set rl.baseline=greedy."
        )
    if config.rl.advantage == "standardised" and config.rl.samples < 2:
        raise UserError(
            "rl.samples is 1, and standardised advantages need a deviation among samples. "
            "Raise rl.samples, or set rl.advantage=plain."
        )


def check_length_penalty(name: str, penalty: float, max_words: int) -> None:
    """Beam search divides by length ** penalty, which must fit in a float32."""
    check_value(name, penalty, NOT_NEGATIVE)
    highest = math.floor(127 / math.log2(max(2, max_words)))
    if penalty > highest:
        raise UserError(
            f"{name} is {penalty:g}. For captions of up to {max_words} words it must be from 0 to "
            f"{highest}; useful values are below 2."
        )


def why_idle(key: str, config: ConfigDict) -> str:
    """What keeps a key from having any effect; "" if nothing does."""
    section, _, name = key.partition(".")
    if name == "epochs" and config[section].steps is not None:
        return f"while {section}.steps is set; it can be set to None"
    if name in ("decay_rate", "decay_epochs") and config[section].schedule != "step":
        return f"unless {section}.schedule is step"
    if key == "decode.consensus" and config.decode.beam_size == 1:
        return "while decode.beam_size is 1"
    if key == "decode.consensus_temperature" and not config.decode.consensus:
        return "while decode.consensus is 0"
    if key == "patience" and all(config[stage].steps is not None for stage in STAGES):
        return "while steps are set"
    return ""
