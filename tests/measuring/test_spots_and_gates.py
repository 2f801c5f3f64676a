"""Spots are given to the objects that they lie in, and gates name classes."""

import numpy as np
import pandas as pd
import pytest
from label_images import discs
from scipy import ndimage

import napari_density as nd
from napari_density.model.gates import rename_channels

LABELS = discs()
POINTS = np.array([[20, 18], [22, 24], [45, 70], [5, 80]])


def test_points_labels_and_tables_of_spots_give_the_same_counts(tmp_path):
    image = np.full(LABELS.shape, 10.0)
    image[*POINTS.T] = 100, 300, 50, 70
    spots = np.zeros_like(LABELS)
    spots[*POINTS.T] = 1, 2, 3, 4
    np.save(tmp_path / "spots.npy", spots)
    table = pd.DataFrame(POINTS / 2, columns=["y", "x"])
    for given in (POINTS, POINTS.tolist(), spots, str(tmp_path / "spots.npy"), table):
        result = nd.measure(LABELS, image, spots=given, spacing=0.5)
        assert result.table["spot_count"].tolist() == [2, 0, 1]
        assert result.table["spot_total_intensity"].tolist() == [400, 0, 50]
        np.testing.assert_array_equal(result.table["spot_mean_intensity"], [200, np.nan, 50])
        assert result.spots["label"].tolist() == [1, 1, 3, 0]
        assert result.spots["centroid_x"].tolist() == [9, 12, 35, 40]
        assert result.totals == {"spot_count": 3, "mean_spot_count": 1}


def test_points_beyond_the_image_or_without_a_place_belong_to_nothing():
    result = nd.measure(LABELS, LABELS, spots=[[-40, 20], [20, 900], [np.nan, 20], [20, 20]])
    assert result.spots["label"].tolist() == [0, 0, 0, 1]
    assert nd.measure(LABELS, LABELS, spots=[]).table["spot_count"].tolist() == [0, 0, 0]


def test_a_spot_counts_in_its_own_frame_and_plane():
    labels = np.zeros((2, 3, *LABELS.shape), int)
    labels[:, 1] = LABELS
    spots = [[1, 1, 20, 20], [0, 1, 45, 70], [0, 2, 45, 70]]
    table = nd.measure(labels, labels, axes="TZYX", spots=spots).table
    assert table["spot_count"].tolist() == [0, 0, 1, 1, 0, 0]


@pytest.mark.parametrize("spots", [np.ones((4, 3)), LABELS[1:], [1, 2], pd.DataFrame({"x": [1]})])
def test_spots_of_another_shape_are_refused(spots):
    with pytest.raises(nd.InputError, match="spots must be a channel, labels of shape"):
        nd.measure(LABELS, LABELS, spots=spots)


def test_gates_become_columns_and_shares_and_travel_with_the_settings(tmp_path):
    gate = "Ki-67 positive: mean_intensity >= 2; both: Ki-67 positive > 0; dim: max_intensity<1.5"
    result = nd.measure(LABELS, LABELS, gate=gate)
    assert result.table[["Ki-67 positive", "both", "dim"]].sum().tolist() == [2, 2, 1]
    assert result.totals["Ki-67 positive_share"] == 2 / 3 and "33.3% dim" in result.summary
    result.settings.save(tmp_path / "settings.json")
    brighter = nd.measure(LABELS, 2 * LABELS, settings=tmp_path / "settings.json")
    assert brighter.totals["Ki-67 positive_count"] == 3


def test_a_result_is_gated_anew_and_stays_as_it_was():
    first = nd.measure(LABELS, LABELS, gate="a: mean_intensity > 1")
    second = first.gated("b: mean_intensity > 2")
    assert "a" not in second.table and second.table["b"].tolist() == [False, False, True]
    assert second.settings.requested["gate"] == "b: mean_intensity > 2"
    assert "b" not in first.table and first.gated("").totals == {}


def test_a_gate_with_a_unit_holds_in_another_unit():
    labels = LABELS + 4 * discs(centres=[(50, 10)], radius=3)
    gate = "large: area > 100 µm²"
    for size, unit in ((1, "um"), (1000, "nm")):
        assert (
            nd.measure(labels, labels, spacing=size, unit=unit, gate=gate).totals["large_count"]
            == 3
        )
    with pytest.raises(nd.InputError, match="cannot be used on data in pixels"):
        nd.measure(labels, labels, gate=gate)


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        ("area > 3", "cannot be read"),
        ("=cmd: area > 3", "cannot be read"),
        ("a: aera > 3", "most similar are: area"),
        ("area: solidity > 0.5", "already"),
        ("a: solidity > 0.5 µm", "no unit"),
    ],
)
def test_a_gate_that_cannot_be_met_is_refused(gate, cause):
    with pytest.raises(nd.InputError, match=cause):
        nd.measure(LABELS, LABELS, gate=gate)


def test_a_gate_follows_its_channel_to_another_name():
    renamed = rename_channels("a: ring_ratio_x [1] > 2; b: area < 3", {"x [1]": "GFP", "x": "0"})
    assert renamed == "a: ring_ratio_GFP > 2; b: area < 3"


def test_a_bump_on_the_outline_of_a_bright_nucleus_is_no_spot():
    labels = discs((80, 80), [(40, 40)], 24) | discs((80, 80), [(40, 65)], 2)
    light = 60.0 * labels + 150 * discs((80, 80), [(30, 35)], 1.5)
    counts = np.random.default_rng(0).poisson(10 + ndimage.gaussian_filter(light, 1))
    assert nd.measure(labels, counts, spots=0).table["spot_count"].tolist() == [1]
