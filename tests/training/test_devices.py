"""Simulated devices, and two real processes on loopback."""

import json
import shutil
import signal
import socket
import time

import numpy as np
import pytest

import sfa_jax
from tests.support import (
    PACKAGES,
    finish,
    read_log,
    relative_error,
    start_python,
    tiny_config,
    train_arguments,
)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def test_raw_gradients_agree_between_layouts(tiny_dataset, tmp_path):
    program, address = ["-m", "tests.training.gradients"], free_address()
    one, two = tmp_path / "one.npz", tmp_path / "two.npz"
    layouts = "jit-1,jit-8,pmap-4"
    finish(start_python(*program, one, tiny_dataset.path, layouts, JAX_NUM_CPU_DEVICES=8))
    hosts = [
        start_python(
            *program, two, tiny_dataset.path, "jit-4", address, host, JAX_NUM_CPU_DEVICES=2
        )
        for host in range(2)
    ]
    for host in hosts:
        finish(host)
    found = [*np.load(one).items(), *np.load(two).items()]
    assert len(found) == 16
    for name, gradient in found:
        expected = np.load(one)[name.rpartition(" ")[0] + " jit-1"]
        assert relative_error(gradient, expected) < 1e-5, name


@pytest.mark.parametrize(("family", "parallelism"), [("tcic", "pmap"), ("sfa", "jit")])
def test_a_run_moves_between_one_device_and_eight(
    finished_run, tiny_dataset, tmp_path, family, parallelism
):
    run = shutil.copytree(finished_run(family), tmp_path / "run")
    changes = {"rl__steps": 6, "parallelism": parallelism}
    arguments = train_arguments(family, tiny_dataset, run, **changes)
    _, errors = finish(start_python("-m", f"{family}_jax.main", *arguments, JAX_NUM_CPU_DEVICES=8))
    assert "on 8 x cpu" in errors
    assert "Resuming from rl step 4" in errors

    on_eight = {path: path.read_text() for path in (run / "eval").glob("val_[rs][ec]*.json")}
    assert len(on_eight) == 2
    PACKAGES[family].train(tiny_config(family, tiny_dataset, rl__steps=6), run)  # only evaluates
    assert {path: path.read_text() for path in on_eight} == on_eight
    PACKAGES[family].train(tiny_config(family, tiny_dataset, rl__steps=7), run)
    assert [r["step"] for r in read_log(run) if "CIDEr" in r] == [8, 12, 4, 6, 7]


def test_two_hosts_stop_together_and_resume(tiny_dataset, tmp_path):
    arguments = train_arguments("sfa", tiny_dataset, tmp_path, xe__steps=72, checkpoint_every=8)

    def start_hosts():
        cluster = ["--distributed", "--coordinator", free_address(), "--process-count", 2]
        return [
            start_python("-m", "sfa_jax.main", *arguments, *cluster, "--process-id", host)
            for host in range(2)
        ]

    def statuses_after(words, victim, number):
        hosts = start_hosts()
        try:
            assert any(words in line for line in hosts[0].stderr)
            hosts[victim].send_signal(number)
            began = time.monotonic()
            for host in hosts:
                host.communicate(timeout=600)
            print(f"{number.name} to host {victim}: all gone in {time.monotonic() - began:.0f} s")
        finally:
            for host in hosts:
                host.kill()
        return [host.returncode for host in hosts]

    assert statuses_after("xe step 8: validation", 1, signal.SIGTERM) == [143, 143]
    assert all(statuses_after("xe step 40: validation", 0, signal.SIGKILL))
    assert all(statuses_after("xe step 64: validation", 1, signal.SIGKILL))

    (lead_output, lead_errors), (other_output, _) = map(finish, start_hosts())
    assert "Resuming from" in lead_errors
    assert "CIDEr" in lead_output
    assert "CIDEr" not in other_output
    assert [r["step"] for r in read_log(tmp_path) if "loss" in r] == [*range(3, 73, 3), 3, 4]
    results = json.loads((tmp_path / "eval/val_results.json").read_text())
    on_one = sfa_jax.load(tmp_path).caption(tiny_dataset.examples("val"))
    assert [result["caption"] for result in results] == on_one


def test_the_example_loop_raises_its_own_reward(finished_run, tiny_dataset):
    program = ["examples/own_pmap_loop.py", finished_run("sfa"), tiny_dataset.path]
    output, _ = finish(start_python(*program, JAX_NUM_CPU_DEVICES=4))
    rewards = [float(line.split()[-1]) for line in output.splitlines()]
    assert rewards[-1] > rewards[0] + 0.3
