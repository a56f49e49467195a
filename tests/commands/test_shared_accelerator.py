"""Commands beside a live run. JAX's start is mocked: no accelerator is touched."""

import os

import jax
import pytest

import tcic_jax
from input_pipeline import UserError

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


@pytest.fixture
def busy_tpu(monkeypatch):
    """The setting of PREALLOCATE at each attempt to start JAX."""
    settings = []

    def refuse():
        settings.append(os.environ.get(PREALLOCATE))
        raise RuntimeError("Unable to initialize backend 'tpu': ABORTED: in use by pid 7")

    monkeypatch.setattr(jax, "devices", refuse)
    monkeypatch.setenv(PREALLOCATE, "")  # so that it is put back afterwards
    monkeypatch.delenv(PREALLOCATE)
    return settings


@pytest.mark.parametrize(
    ("arguments", "preallocate"),
    [
        (["evaluate"], "false"),
        (["caption", "dog.jpg"], "false"),
        (["train", "--config", "tcic_demo"], None),
    ],
)
def test_only_training_reserves_a_gpu_and_a_busy_tpu_is_explained(
    busy_tpu, command, tmp_path, arguments, preallocate
):
    error = command("tcic", *arguments, "--workdir", tmp_path, status=2)
    assert "pid 7" in error
    assert "JAX_PLATFORMS=cpu" in error
    assert busy_tpu == [preallocate]


def test_the_users_own_setting_wins(busy_tpu, command, tmp_path, monkeypatch):
    monkeypatch.setenv(PREALLOCATE, "true")
    command("tcic", "evaluate", "--workdir", tmp_path, status=2)
    assert busy_tpu == ["true"]


def test_load_explains_a_busy_tpu_before_it_reads_the_run(busy_tpu, tmp_path):
    with pytest.raises(UserError, match="JAX_PLATFORMS=cpu"):
        tcic_jax.load(tmp_path)
