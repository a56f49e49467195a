import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["NO_GCE_CHECK"] = "true"  # TFDS must not look for a cloud

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real samples. Once it is named, a missing file fails its test."""
    if "CAPTION_TEST_DATA" not in os.environ:
        pytest.skip("set CAPTION_TEST_DATA to a folder of real samples to run this")
    return Path(os.environ["CAPTION_TEST_DATA"])
