import pytest

from input_pipeline import UserError
from input_pipeline.encoders.pretrained import require_extra
from tests.conftest import skip_or_fail
from tests.encoders.tiny import write_siglip


@pytest.fixture
def tiny(tmp_path):
    return write_siglip(tmp_path / "tiny")


@pytest.fixture
def transformers():
    try:
        require_extra("This test")
    except UserError as error:
        skip_or_fail(str(error))
    return pytest.importorskip("transformers")
