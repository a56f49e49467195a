"""How often a run compiles."""

import re

from tests.support import finish, start_python, train_arguments, write_dataset


def test_ragged_data_compiles_eight_steps_a_stage_and_a_restart_nothing(tmp_path):
    dataset = write_dataset(tmp_path / "ragged", train=96, regions=(10, 101), relations=(0, 101))
    small = {"model__concepts": 0, "model__scenes": "none", "model__dropout": 0.0}

    def start(workdir):
        steps = {"xe__steps": 32, "rl__steps": 16, "checkpoint_every": 100}  # an epoch is 16
        arguments = train_arguments("sfa", dataset, tmp_path / workdir, **small, **steps)
        logging = {"JAX_LOG_COMPILES": 1, "JAX_COMPILATION_CACHE_DIR": tmp_path / "cache"}
        return start_python("-m", "sfa_jax.main", *arguments, **logging)

    def kept():
        return sorted((tmp_path / "cache").iterdir())

    stages = finish(start("first"))[1].split("rl: 16 steps")
    counts = [len(re.findall(r"Finished XLA compilation of jit\(step\)", log)) for log in stages]
    assert len(counts) == 2
    assert all(1 < count <= 8 for count in counts), counts

    before = kept()
    with start("second") as second:
        assert any("xe step 16: validation" in line for line in second.stderr)
        second.kill()
    log = finish(start("second"))[1]
    assert "Resuming from" in log
    assert "cache hit for 'jit_step'" in log
    assert kept() == before
