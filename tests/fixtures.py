"""Fixtures for all tests. Unlike conftest.py, this is imported once JAX's flags are set."""

import functools
import logging
import shutil

import jax
import pytest

from caption_core.commands.main import run_verb
from input_pipeline.errors import log
from tests.readers.files import Workshop
from tests.support import PACKAGES, tiny_config, write_dataset


@pytest.fixture(scope="session")
def tiny_dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("tiny") / "dataset")


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


@pytest.fixture(scope="session")
def new_shop(tmp_path_factory):
    """For property tests, each of whose examples needs a folder of its own."""
    return lambda: Workshop(tmp_path_factory.mktemp("example"))


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, tiny_dataset):
    """From a family's name to a run that was left alone. Tests only read it."""

    @functools.cache
    def run_of(family):
        workdir = tmp_path_factory.mktemp(family) / "run"
        PACKAGES[family].train(tiny_config(family, tiny_dataset), workdir)
        return workdir

    return run_of


@pytest.fixture
def sfa_run(finished_run, tmp_path):
    """A copy, to change."""
    return shutil.copytree(finished_run("sfa"), tmp_path / "copy")


@pytest.fixture
def messages(caplog, monkeypatch):
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    monkeypatch.setattr(log, "propagate", False)
    caplog.set_level(logging.INFO, log.name)
    return caplog


@pytest.fixture
def command(capsys):
    """Runs a family's command line; returns what it printed, which for a mistake is the error."""

    def run(family, *arguments, status=0):
        capsys.readouterr()
        try:
            run_verb("main", "", lambda: PACKAGES[family].FAMILY, list(map(str, arguments)))
            found = 0
        except SystemExit as stop:
            found = stop.code
        output, errors = capsys.readouterr()
        assert found == status, errors
        return errors if status else output

    return run


@pytest.fixture
def in_float32(monkeypatch):
    """For the encoder, in this process and those that it starts, whatever the processor has."""
    monkeypatch.setenv("JAX_DEFAULT_MATMUL_PRECISION", "float32")
    with jax.default_matmul_precision("float32"):
        yield
