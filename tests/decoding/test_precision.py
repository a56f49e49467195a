import jax
import pytest

import sfa_jax
from sfa_jax import SFA
from tests.support import tiny_config


@pytest.mark.parametrize(("setting", "wanted"), [("float32", "float32"), ("", None)])
def test_float32_is_asked_of_every_product(tiny_dataset, tmp_path, monkeypatch, setting, wanted):
    encode, found = SFA.encode, []

    def noting(*arguments, **options):
        found.append(jax.default_matmul_precision.value)
        return encode(*arguments, **options)

    config = tiny_config("sfa", tiny_dataset, matmul_precision=setting, xe__steps=1, rl__steps=0)
    monkeypatch.setattr(SFA, "encode", noting)
    captioner, examples = sfa_jax.train(config, tmp_path), tiny_dataset.examples("val")[:1]
    assert set(found) == {wanted}  # in training and in validation
    found.clear()
    captioner.sample(examples, count=2)
    captioner.log_probability(examples, ["a dog"])
    captioner.caption(examples, beam_size=4)
    assert found == [wanted] * 3
