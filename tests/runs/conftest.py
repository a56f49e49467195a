import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "formats" / "v1"


@pytest.fixture
def old_run(tmp_path):
    """A copy of the first release's TCIC run."""
    return shutil.copytree(STORED / "tcic", tmp_path / "run")
