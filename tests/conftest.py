import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

NO_DATA = "NAPARI_DENSITY_DATA names no folder"

# Workers fill the cores already, and idle threads of BLAS and OpenMP would spin on them.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    threadpool_limits(1)  # pytest's plugins have loaded NumPy already

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=5000
)
settings.load_profile("seeded")

try:
    import napari.layers  # noqa: F401

    WHY_NO_NAPARI = ""
except (ImportError, OSError) as error:  # it needs the system's fontconfig, even without a window
    WHY_NO_NAPARI = f"napari cannot load here ({error})"
    collect_ignore = ["layers", "widgets"]


def pytest_report_header():
    return [f"{WHY_NO_NAPARI}, so layers and widgets are not tested"] if WHY_NO_NAPARI else []


@pytest.fixture
def needs_napari():
    if WHY_NO_NAPARI:
        pytest.skip(WHY_NO_NAPARI)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public data with known answers."""
    folder = os.environ.get("NAPARI_DENSITY_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip(NO_DATA)
    return Path(folder)


def pytest_addoption(parser):
    parser.addoption(
        "--require-viewer", action="store_true", help="fail if the viewer tests cannot run"
    )


def pytest_sessionfinish(session):
    config = session.config
    if not config.getoption("require_viewer") or hasattr(config, "workerinput"):
        return
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    passed, skipped = (
        [
            r
            for r in terminal.stats.get(outcome, [])
            if "viewer" in r.keywords or r.when == "collect"
        ]
        for outcome in ("passed", "skipped")
    )
    # The public data are optional, with a display or without.
    if not passed or any(NO_DATA not in str(report.longrepr) for report in skipped):
        terminal.write_line("\nThe viewer tests were skipped, and --require-viewer needs them.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
