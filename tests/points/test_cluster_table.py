import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from point_fields import clustered
from scipy.spatial import ConvexHull, QhullError

import napari_density as nd
from napari_density.points.hulls import hull_measures

SQUARE = np.array([[0, 0], [0, 10], [10, 0], [10, 10], [5, 5.0]])


def test_a_square_and_a_line_are_measured():
    line = np.outer(np.arange(4), [0.1, 0.3]) + 100
    points = np.vstack([SQUARE, line, [[900, 900]]])
    frames = [1, 2, 3, 4, 10, 7, 7, 7, 7, 0]
    tracks = ["a", "a", "b", None, "b", "c", "c", "c", "c", "d"]
    table = nd.cluster(points, nd.DBSCAN(15, 3), frames=frames, tracks=tracks).table
    square = {
        **{"label": 1, "count": 5, "centre_y": 5, "centre_x": 5, "spread_x": 20**0.5},
        **{"radius_of_gyration": 40**0.5, "area": 100, "density": 0.05, "tracks": 2},
        **{"first_frame": 1, "last_frame": 10, "mean_frame": 4, "std_frame": 10**0.5},
        "nearest_cluster_distance": np.linalg.norm(line.mean(axis=0) - 5),
    }
    assert table.iloc[0][list(square)].to_dict() == pytest.approx(square)
    assert table["area"][1] == 0 and np.isnan(table["density"][1])


@given(st.sampled_from([2, 3]), st.integers(1, 80), st.sampled_from([1, 3, 1e6]), st.integers(0))
def test_hulls_equal_qhulls_on_lattices_too(dims, size, steps, seed):
    points = np.round(np.random.default_rng(seed).normal(size=(size, dims)) * steps) * 0.1 / steps
    try:
        expected = ConvexHull(points).volume
    except QhullError:
        expected = 0
    found = hull_measures(points - points.mean(axis=0), np.array([0, size]))
    assert found[0] == pytest.approx(expected, rel=1e-7, abs=1e-14)


def test_a_large_cluster_has_its_volume_and_a_constant_z_is_no_dimension():
    cube = np.indices((13, 13, 13)).reshape(3, -1).T
    assert nd.cluster(cube, nd.DBSCAN(1, 2)).table["volume"].tolist() == pytest.approx([12**3])
    flat = np.column_stack([np.full(5, 7), SQUARE])
    assert nd.cluster(flat, nd.DBSCAN(15, 3)).table["area"].tolist() == [100]


def test_far_coordinates_lose_no_digits():
    points = clustered(0)[0].round(2)
    near, far = (nd.cluster(points + shift, nd.DBSCAN(40.001, 6)).table for shift in (0, 1e9))
    for column in ["spread_x", "area"]:
        np.testing.assert_allclose(far[column], near[column], rtol=1e-6)


def test_only_clusters_at_the_regions_edge_touch_it():
    points = np.vstack([SQUARE + np.array([45, 1]), SQUARE + 45])
    region = [[0, 0], [0, 100], [100, 100], [100, 0]]
    table = nd.cluster(points, nd.DBSCAN(11, 3), region=region).table
    assert table["touches_edge"].tolist() == [True, False]


def test_a_visit_ends_where_the_track_leaves_and_not_at_a_gap():
    x = [50, 0, 0, 0, 60, 0, 0, 0]
    frames, tracks = [0, 1, 2, 5, 6, 7, 3, 4], [1, 1, 1, 1, 1, 1, 2, -1]
    points = np.column_stack([np.zeros(8), x])
    result = nd.cluster(points, nd.DBSCAN(1, 3), frames=frames, tracks=tracks, frame_interval=0.5)
    assert result.visits.to_dict("list") == {
        "track": [1, 1, 2],
        "label": [1, 1, 1],
        "first_frame": [1, 7, 3],
        "last_frame": [5, 7, 3],
        "count": [3, 1, 1],
        "dwell_frames": [5, 1, 1],
        "dwell_seconds": [2.5, 0.5, 0.5],
        "complete": [True, False, False],
    }
