import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from point_fields import blinked, clustered, uniform
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.points.blinking import Blinking, estimate_blinking, link_blinks


@given(st.integers(1, 80), st.floats(0.5, 6), st.integers(0, 40), st.integers(0))
def test_a_row_joins_the_nearest_molecule_that_is_still_awake(size, distance, dark, seed):
    rng = np.random.default_rng(seed)
    points, frames = rng.uniform(-10, 10, (size, 2)), rng.permutation(2 * size)[:size]
    molecules, expected = [], np.empty(size, int)
    for row in np.argsort(frames):
        awake = [
            (np.linalg.norm(points[rows].mean(axis=0) - points[row]), number)
            for number, rows in enumerate(molecules)
            if frames[row] - frames[rows[-1]] - 1 <= dark
        ]
        gap, expected[row] = min(awake, default=(np.inf, 0))
        if gap > distance:
            expected[row] = len(molecules)
            molecules.append([])
        molecules[expected[row]].append(row)
    assert np.array_equal(link_blinks(points, frames, Blinking(distance, dark)), expected)


@pytest.mark.parametrize("kinetics", [{}, {"blinks": 15}, {"dark": 80}, {"precision": 2}])
def test_molecules_are_recovered_with_nothing_given(kinetics):
    points, frames, molecule = blinked(uniform(400, 1), 1, **kinetics)
    found = link_blinks(points, frames, estimate_blinking(points, frames))
    assert adjusted_rand_score(molecule, found) > 0.9


def test_clusters_at_unrelated_times_are_not_blinking():
    points = clustered(0)[0]
    assert estimate_blinking(points, np.random.default_rng(1).integers(500, size=800)) is None


def test_clusters_that_come_and_go_are_not_blinking():
    points, truth = clustered(0, clusters=6, members=150, loose=0)
    frames = 5 * truth + np.random.default_rng(1).integers(5, size=len(truth))
    assert estimate_blinking(points, frames) is None


def test_merged_rows_count_once_and_each_keeps_a_label():
    burst = np.column_stack([np.zeros(6), np.arange(6) / 10])
    points = np.vstack([burst, burst + 100])
    frames = [1, 2, 3, 4, 5, 6, 1, 2, 50, 51, 90, 91]
    result = nd.cluster(points, nd.DBSCAN(5, 3), frames=frames, blink_distance=1, dark_time=2)
    assert result.labels.tolist() == [0] * 6 + [1] * 6
    assert result.table[["count", "molecules"]].to_numpy().tolist() == [[6, 3]]


def test_blinks_are_merged_until_radius_and_count_are_both_given():
    points, frames, _ = blinked(clustered(0)[0], 0)
    assert "molecules" in nd.cluster(points, nd.DBSCAN(eps=45), frames=frames).table
    result = nd.cluster(points, nd.DBSCAN(30, 20), frames=frames)
    assert np.array_equal(result.labels, nd.DBSCAN(30, 20).fit(points).labels)
    assert "every row was counted" in result.summary


def test_clusters_no_wider_than_a_molecules_blinks_are_found():
    molecules, truth = clustered(0, clusters=30, members=4, spread=15, loose=300)
    points, frames, molecule = blinked(molecules, 0)
    assert adjusted_rand_score(truth[molecule], nd.cluster(points, frames=frames).labels) > 0.6
