import os
from pathlib import Path

import jax
import pytest


def pytest_collection_modifyitems(items):
    if not os.environ.get("PIGJAX_SLOW"):
        for item in items:
            if "slow" in item.keywords:
                item.add_marker(pytest.mark.skip(reason="slow tier: set PIGJAX_SLOW=1"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public videos: fights/, overhead/ and video_formats/."""
    folder = os.environ.get("PIGJAX_REAL_DATA")
    if not folder:
        pytest.skip("set PIGJAX_REAL_DATA to the folder of real videos")
    return Path(folder)


@pytest.fixture
def exact_arithmetic():
    """Keeps a GPU from rounding float32 products to TF32."""
    with jax.default_matmul_precision("highest"):
        yield
