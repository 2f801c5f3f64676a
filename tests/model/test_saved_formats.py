"""Files that a release wrote must keep working. Add to them, and never write them anew."""

import json
from pathlib import Path

import pytest

import napari_density as nd

SAVED = Path(__file__).parent / "format_1"
SAMPLES = Path(__file__).parents[2] / "sample_images"


@pytest.mark.parametrize(
    ("name", "run", "sample"),
    [
        ("nuclei_2d.json", nd.segment, "nuclei_2d.tif"),
        ("localisations.json", nd.cluster, "localisations.csv"),
        ("localisations_hdbscan.json", nd.cluster, "localisations.csv"),
    ],
)
def test_settings_of_format_1_are_used_whole(name, run, sample):
    path = SAVED / name
    saved = json.loads(path.read_text(encoding="utf-8"))["resolved"]
    result = run(SAMPLES / sample, settings=nd.Settings.load(path).reusing("all"))
    assert {name: result.settings.resolved[name] for name in saved} == saved
    assert result.n_clusters > 10
