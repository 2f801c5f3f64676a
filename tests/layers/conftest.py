import pytest
from npe2 import PluginManager


@pytest.fixture(scope="session")
def plugins():
    """napari looks for plugins when it opens a window, and these tests open none."""
    PluginManager.instance().discover()
