"""The three usual experiments, from the sample's file to the answers that it was drawn with."""

import gc
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_density as nd

SAMPLE = Path(__file__).parents[2] / "sample_images" / "markers.tif"
GATES = "nuclear: ring_ratio_p65 > 1.2; positive: mean_above_background_Ki67 > 120"


@pytest.fixture(scope="module")
def nuclei():
    return nd.segment(SAMPLE, channel="DAPI", spots="gH2AX", ring=2, gate=GATES)


def test_foci_translocation_and_positive_cells_are_counted(nuclei):
    assert nuclei.n_clusters == 32
    assert nuclei.totals["spot_count"] == pytest.approx(140, abs=2)
    assert (nuclei.totals["nuclear_count"], nuclei.totals["positive_count"]) == (12, 7)


def test_measure_repeats_what_segment_measured_from_its_settings(nuclei):
    again = nd.measure(nuclei.labels, SAMPLE, settings=nuclei.settings)
    pd.testing.assert_frame_equal(again.table, nuclei.table)
    pd.testing.assert_frame_equal(again.spots, nuclei.spots)


def test_cells_have_their_nuclei_in_memory_and_in_stores(tmp_path, monkeypatch):
    asked = {"find": "cells", "channel": "p65", "nuclei": "DAPI"}
    whole = nd.segment(SAMPLE, **asked)
    inside = whole.nuclei > 0
    assert whole.labels.min() == 0 and np.array_equal(whole.nuclei[inside], whole.labels[inside])
    assert (whole.table["nucleus_cytoplasm_ratio_p65"] > 1.2).sum() == 12

    tiled = nd.segment(SAMPLE, output=tmp_path / "a.ome.zarr", tile_size=224, **asked)
    assert np.array_equal(nd.read_image(tmp_path / "a_nuclei.ome.zarr").data[:] > 0, inside)
    pd.testing.assert_frame_equal(nd.measure(tiled, SAMPLE).table, tiled.table)

    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.setattr("napari_density.images.tiling.labels_fit_in_memory", lambda _: False)
    lazy = nd.segment(SAMPLE, settings=whole.settings).nuclei
    gc.collect()
    assert np.array_equal(lazy.compute(), whole.nuclei)
    del lazy
    gc.collect()
    assert not any((tmp_path / "scratch").iterdir())


def test_a_mistyped_gate_is_refused_before_any_tile_is_labelled(monkeypatch):
    monkeypatch.delattr("napari_density.images.segment.label_tiles")
    with pytest.raises(nd.InputError, match="most similar are: mean_intensity_Ki67"):
        nd.segment(SAMPLE, channel=0, diameter=10, gate="a: mean_intensity_ki67 > 1")
