"""Files that a release wrote must keep working. Add to them, and never write them anew."""

import json
from pathlib import Path

import pytest

import napari_density as nd

SAVED = Path(__file__).parent / "format_1"
SAMPLES = Path(__file__).parents[2] / "sample_images"


CASES = [
    ("nuclei_2d.json", nd.segment, "nuclei_2d.tif", "diameter"),
    ("localisations.json", nd.cluster, "localisations.csv", "eps"),
    ("localisations_hdbscan.json", nd.cluster, "localisations.csv", "min_cluster_size"),
]


@pytest.mark.parametrize(("name", "run", "sample", "size"), CASES)
def test_settings_of_format_1_are_used_whole(tmp_path, name, run, sample, size):
    saved = json.loads((SAVED / name).read_text(encoding="utf-8"))
    # A threshold that release 0.2.0 chose by itself is the one value that is not reused.
    saved["resolved"].pop("threshold", None)
    as_saved = run(SAMPLES / sample, settings=nd.Settings.load(SAVED / name).reusing("all"))
    assert {key: as_saved.settings.resolved[key] for key in saved["resolved"]} == saved["resolved"]
    assert {key: as_saved.settings.requested[key] for key in saved["requested"]} == saved[
        "requested"
    ]
    assert "from napari-density 0.2.0 or earlier" in as_saved.summary

    # The data alone might lead to the same values, so see that a changed one is followed.
    for part in ("requested", "resolved"):
        saved[part][size] = saved[part][size] and str(4 * saved[part][size])  # as typed by hand
    (tmp_path / name).write_text(json.dumps(saved))
    coarser = run(SAMPLES / sample, settings=tmp_path / name)
    assert coarser.settings.resolved[size] == float(saved["resolved"][size])
    assert 0 < coarser.n_clusters < as_saved.n_clusters
