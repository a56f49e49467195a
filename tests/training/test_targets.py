"""What the compilers make of each step for accelerators, none of which need be there."""

import importlib.util
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import SingleDeviceSharding

import vlm_jax
from benchmarks.compiled import hlo
from benchmarks.compiled.cards import CARDS, compile_for_card
from benchmarks.compiled.kernels import kernels_of
from benchmarks.compiled.programs import lower_for_tpu, trace
from benchmarks.compiled.report import count
from benchmarks.random_vlm import SIZES
from benchmarks.steps import TASKS
from benchmarks.synthetic import COCO_SCHEMA, graphs_of
from caption_core.modeling.model import weights_of
from caption_core.runtime.devices import Devices
from input_pipeline.target import on_cpu
from tests.conftest import skip_or_fail
from tests.support import PACKAGES, tiny_config

pytestmark = pytest.mark.extras


def every_step(test):
    for name, values in {"family": PACKAGES, "task": TASKS, "parallelism": ["jit", "pmap"]}.items():
        test = pytest.mark.parametrize(name, values)(test)
    return test


@pytest.fixture
def two_cards():
    if not importlib.util.find_spec("jax_cuda13_plugin"):
        skip_or_fail("install the cuda13 extra to compile for a GPU")
    return CARDS["h100"].devices(2)


@every_step
def test_a_step_lowers_for_a_tpu_with_no_callback(tiny_dataset, family, task, parallelism):
    config = tiny_config(family, tiny_dataset, dtype="bfloat16", parallelism=parallelism)
    program = trace(task, config, PACKAGES[family].FAMILY, jax.devices()[:1], graphs_of(4))
    text = lower_for_tpu(program).as_text()
    assert "stablehlo.dot_general" in text
    for forbidden in ("callback", "stablehlo.send", "stablehlo.outfeed"):
        assert forbidden not in text


@every_step
def test_a_step_compiles_for_cuda_and_reduces_its_gradients_once(
    tiny_dataset, two_cards, family, task, parallelism
):
    config = tiny_config(family, tiny_dataset, dtype="bfloat16", parallelism=parallelism)
    config.xe.accumulation = config.rl.accumulation = 2
    program = trace(task, config, PACKAGES[family].FAMILY, two_cards, graphs_of(4))
    compiled = compile_for_card(program.lowered())
    assert "callback" not in compiled.as_text()

    kernels = count(compiled, program).collectives  # which also refuses a branch
    reduced = sum(
        kernel.launches * math.prod(shape.sizes)
        for kernel in kernels
        for operand in kernel.instruction.operands
        for shape in operand.shapes
        if kernel.collective == "all-reduce"
    )
    weights = weights_of(PACKAGES[family].FAMILY.outline(config, COCO_SCHEMA))
    expected = 0 if task == "beam" else sum(weight.size for weight in weights.values())
    assert reduced == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("task", ["xe", "rl"])
def test_the_largest_smolvlm_is_tuned_within_a_t4(two_cards, task):
    base, config = SIZES["2.2B"], vlm_jax.get_config("vlm_small")
    config.update(dtype="float16")
    config.data.max_words = 32
    program = trace(task, config, base.family, CARDS["t4"].devices(1), base.batch)
    counts = count(compile_for_card(program.lowered()), program)
    assert 2 * 1.7e9 < counts.memory < CARDS["t4"].room


def test_a_program_takes_the_ways_of_its_own_device(two_cards):
    seen = []

    def program(shared, batch):
        seen.append(on_cpu())
        return shared

    for devices in (two_cards, jax.devices()):
        Devices(devices=devices).compile(program).trace(0.0, np.zeros(2))
    assert seen == [False, True]


def test_a_loop_of_products_is_counted_as_by_hand(two_cards):
    def repeat(x, kernel):
        return jax.lax.fori_loop(0, 5, lambda _, x: x @ kernel, x)

    place = SingleDeviceSharding(two_cards[0])
    shapes = [jax.ShapeDtypeStruct((n, 1024), jnp.bfloat16, sharding=place) for n in (256, 1024)]
    module = hlo.parse(compile_for_card(jax.jit(repeat).lower(*shapes)).as_text())
    (product,) = [kernel for kernel in kernels_of(module, None) if kernel.flops]
    assert (product.launches, product.dtype) == (5, "bf16")
    assert product.flops == 2 * 256 * 1024 * 1024
    assert product.bytes == 2 * (256 + 1024 + 256) * 1024
