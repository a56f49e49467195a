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


def test_tensorflow_says_nothing(monkeypatch):
    for name in [name for name in os.environ if name.startswith("TF_")]:
        monkeypatch.delenv(name)
    program = "from input_pipeline.data.loaders import *; print(*tf_data_loader(str, range(2)))"
    assert finish(start_python("-c", program)) == ("0 1\n", "")
