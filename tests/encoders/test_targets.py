"""What the compilers make of the default encoder for accelerators, none of which need be there."""

import importlib.util

import jax
import pytest

from benchmarks.compiled.cards import CARDS, compile_for_card
from benchmarks.compiled.programs import TOWERS, lower_for_tpu, trace_encoder
from benchmarks.compiled.report import count
from tests.conftest import skip_or_fail

pytestmark = pytest.mark.extras


@pytest.mark.parametrize("tower", TOWERS)
def test_a_tower_lowers_for_a_tpu_with_no_callback(tower):
    text = lower_for_tpu(trace_encoder(tower, jax.devices()[:1], "bfloat16")).as_text()
    assert "stablehlo.dot_general" in text
    assert "callback" not in text


@pytest.mark.parametrize(
    ("card", "dtype", "name"), [("h100", "bfloat16", "bf16"), ("t4", "float16", "f16")]
)
def test_two_cards_encode_their_own_photos_in_half_precision(card, dtype, name):
    if not importlib.util.find_spec("jax_cuda13_plugin"):
        skip_or_fail("install the cuda13 extra to compile for a GPU")
    program = trace_encoder("photos", CARDS[card].devices(2), dtype)
    counts = count(compile_for_card(program.lowered()), program)
    assert (counts.collectives, counts.host_waits) == ([], 0)
    assert {kernel.dtype for kernel in counts.kernels if kernel.flops} == {name}
    layers = 12 * 196 * (24 * 768**2 + 4 * 196 * 768)
    assert counts.flops == pytest.approx(32 * layers, rel=0.08)  # the pooling is the rest
    assert counts.memory < 1e9
