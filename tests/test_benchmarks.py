"""That the benchmarks run, and count what they say. No test looks at a time."""

import json
import math

import jax
import numpy as np
import pytest

from benchmarks.speed.flops import needed_flops
from benchmarks.stored import write_dataset
from benchmarks.synthetic import COCO_SCHEMA, coco_batch
from caption_core.modeling.model import weights_of, with_weights
from tests.support import PACKAGES, finish, start_python


def product_flops(jaxpr):
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
            total += 2 * depth * equation.outvars[0].aval.size
        repeats = equation.params["length"] if equation.primitive.name == "scan" else 1
        one_branch = equation.params.get("branches", ())[:1]  # there is one for each platform
        inner = [getattr(p, "jaxpr", p) for p in (*equation.params.values(), *one_branch)]
        total += repeats * sum(product_flops(part) for part in inner if hasattr(part, "eqns"))
    return total


@pytest.mark.parametrize(
    "recipe", ["tcic_coco_released", "transformer_coco", "sfa_coco", "updown_coco"]
)
def test_needed_flops_are_those_of_a_forward_pass_without_padding(recipe):
    package = PACKAGES["sfa" if recipe.startswith(("sfa", "updown")) else "tcic"]
    config = package.get_config(recipe)
    model = package.FAMILY.outline(config, COCO_SCHEMA)
    batch = coco_batch(2, 36, 20, 16)._replace(captions=np.full((2, 3, 16), 5))
    traced = jax.make_jaxpr(lambda weights: with_weights(model, weights)(batch))(weights_of(model))
    expected = product_flops(traced.jaxpr)
    assert needed_flops("beam", model, config, batch) == pytest.approx(expected, rel=2e-3)


def test_synthetic_captions_have_cocos_mean_length_and_survive_storing(tmp_path):
    dataset = write_dataset(tmp_path / "dataset", 700, 2, ragged=True)
    assert dataset.counts("token").mean() == pytest.approx(10.4, abs=0.05)
    assert np.array_equal(dataset[650].features, dataset[150].features)
    assert next(dataset.batches(batch_size=8, loader="numpy")).region_mask.sum(axis=1).min() >= 10


@pytest.mark.extras
def test_the_speed_benchmark_reports_json_and_refuses_a_wrong_peer(tmp_path):
    command = ["-m", "benchmarks.speed", "--images", 1, "--repeats", 1, "--table-images", 50]
    options = ["--only", "reward", "transformer_beam", "--json", "--profile", tmp_path]
    output, _ = finish(start_python(*command, *options))
    assert list(tmp_path.glob("reward/**/perfetto_trace.json.gz"))
    results = json.loads(output)["results"]
    assert list(results) == ["reward", "transformer_beam"]
    assert results["transformer_beam"]["parameters"] == pytest.approx(20.2e6, rel=0.01)
    assert {"per_second", "range", "compile_seconds", "peak_bytes"} <= results["reward"].keys()
    assert "captioning/models" in finish(start_python(*command, "--peer", tmp_path), status=2)[1]
