"""A run prints only what its user can act on."""

import os

from caption_core.training import trainer
from tests.support import finish, start_python, train_arguments


def test_only_the_users_own_idle_settings_are_named(
    tiny_dataset, tmp_path, monkeypatch, command, messages
):
    def stop(*_):
        raise SystemExit(0)

    monkeypatch.setattr(trainer, "first_weights", stop)
    arguments = train_arguments("sfa", tiny_dataset, tmp_path, rl__epochs=7)
    command("sfa", *arguments, "--config", "sfa_demo")  # whose xe.epochs is now idle too
    assert [line for line in messages.messages if "no effect" in line] == [
        "rl.epochs=7.0 has no effect while rl.steps is set; it can be set to None."
    ]


def test_tensorflow_says_nothing_and_exits_with_batches_unread(tiny_dataset, monkeypatch):
    for name in [name for name in os.environ if name.startswith("TF_")]:
        monkeypatch.delenv(name)
    program = f"""
import sys
import jax
from input_pipeline import Dataset
jax.devices()  # as in training, where JAX comes first and sets TensorFlow's log level
batches = Dataset({str(tiny_dataset.path)!r}).batches(batch_size=2, loader="tf.data")
print(len([next(batches) for _ in range(6)]), "tensorflow" in sys.modules)
"""
    assert finish(start_python("-c", program)) == ("6 True\n", "")
