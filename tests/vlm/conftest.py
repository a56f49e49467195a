import dataclasses

import pytest

import vlm_jax
from caption_core.testing.synthetic import schema_for
from tests.vlm.tiny import write_smolvlm


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return write_smolvlm(tmp_path_factory.mktemp("base") / "tiny")


@pytest.fixture(scope="session")
def family(base):
    return dataclasses.replace(vlm_jax.FAMILY, encoder=str(base))


@pytest.fixture(scope="session")
def subwords(family):
    return schema_for(family).vocabulary
