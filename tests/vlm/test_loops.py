"""Loops are refused in sub-words, however many of them a word takes, and other text is not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from caption_core import Constraints
from caption_core.decoding.stepper import DecodingState
from input_pipeline.text import tokenizer
from input_pipeline.text.subwords import Subwords

LIMIT = 128
LOOPS = [
    "Nike Men Men",
    "a a a",
    "Nike Shoes Men Nike Shoes",
    "A photo of ZQX, A photo of A photo of",
    "a photo of a cat, a photo of the dog, a photo of",
    "A dog. A dog.",
    "Bora Bora Bora",
    "一只小狗一只小狗",
    "0000000000000",
]
ORDINARY = [
    "a dog and a dog on a plate on a table",
    "a black and white dog and a black and white cat",
    "a bowl of rice, a bowl of soup",
    "A cat on the table. The table is black.",
    "1,000,000,000 or 100000000 or 1 000 000 at 11:11",
    "Bora Bora couscous in Mississippi",
    "Donaudampfschifffahrt und Donaudampfschifffahrtskapitän",
    "Собака лежит под подушкой на набережной в воде",
    "妈妈和爸爸高高兴兴地休息休息",
    "कुत्ता धीरे धीरे चलता है",
]


@pytest.fixture(scope="module")
def pieces():
    """Common English words are whole, and all else is in bytes."""
    known = " A a photo of the dog cat Nike Shoes Men and on plate table black white bowl rice soup"
    splitter = Tokenizer(models.BPE())
    splitter.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    splitter.decoder = decoders.ByteLevel()
    options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet(), "show_progress": False}
    splitter.train_from_iterator([known + " B D Z в с к ध"], trainers.BpeTrainer(**options))
    return Subwords.of(splitter, 0, tokenizer.Tokenizer())


@jax.jit
def refusals(rules, tokens):
    def refuses(position):
        so_far = jnp.where(jnp.arange(LIMIT) < position, tokens, 0)[None, None]
        even = jnp.zeros((1, 1, len(rules.banned_tokens)))
        return rules(even, DecodingState(position, so_far, None))[0, 0, tokens[position]] < 0

    return jax.lax.map(refuses, jnp.arange(LIMIT))


def refused(pieces, text, **given):
    """For each of the text's tokens, whether it is ruled out after those before it."""
    ids = pieces.encode(pieces.tokenize(text))
    rules = Constraints(None, **given).as_callback(pieces, LIMIT)
    return refusals(rules, np.pad(ids, (0, LIMIT - len(ids))))[: len(ids)].tolist()


@pytest.mark.parametrize("text", LOOPS)
def test_a_loop_is_not_closed(pieces, text):
    assert any(refused(pieces, text))


@pytest.mark.parametrize("text", ORDINARY)
def test_an_ordinary_caption_can_be_written(pieces, text):
    assert not any(refused(pieces, text))


def test_the_rule_needs_no_host_and_gives_way_to_a_prefix(pieces):
    rules = Constraints(None).as_callback(pieces, LIMIT)
    assert "callback" not in refusals.lower(rules, np.zeros(LIMIT, np.int32)).as_text()
    assert not any(refused(pieces, "Men Men", prefix="Men Men"))
