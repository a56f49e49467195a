import pytest

pytest.register_assert_rewrite("tests.prepare.files")

from tests.prepare.files import Workshop  # noqa: E402


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


@pytest.fixture(scope="session")
def new_shop(tmp_path_factory):
    """For property tests, each of whose examples needs a folder of its own."""
    return lambda: Workshop(tmp_path_factory.mktemp("example"))
