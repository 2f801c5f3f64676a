import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public data with known answers."""
    folder = os.environ.get("NAPARI_DENSITY_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("NAPARI_DENSITY_DATA names no folder")
    return Path(folder)
