"""Files that a release wrote must keep working. Add to them, and never write them anew."""

import json
from pathlib import Path

import pytest

import napari_density as nd

SAVED = Path(__file__).parent / "format_1"
SAMPLES = Path(__file__).parents[2] / "sample_images"


@pytest.mark.parametrize(
    ("run", "sample"), [(nd.segment, "nuclei_2d.tif"), (nd.cluster, "localisations.csv")]
)
def test_settings_of_format_1_are_used_whole(run, sample):
    path = (SAVED / sample).with_suffix(".json")
    saved = json.loads(path.read_text(encoding="utf-8"))["resolved"]
    result = run(SAMPLES / sample, settings=nd.Settings.load(path).reusing("all"))
    assert {name: result.settings.resolved[name] for name in saved} == saved
    assert result.n_clusters > 10
