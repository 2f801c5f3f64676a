import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from point_fields import clustered
from scipy.ndimage import binary_closing
from scipy.spatial import ConvexHull, QhullError

import napari_density as nd
from napari_density.points.measurements import measure_hulls, measure_outlines
from napari_density.points.significance import estimate_background

SQUARE = np.array([[0, 0], [0, 10], [10, 0], [10, 10], [5, 5.0]])


def test_a_square_and_a_line_are_measured():
    line = np.outer(np.arange(4), [0.1, 0.3]) + 100
    points = np.vstack([SQUARE, line, [[900, 900]]])
    frames = [1, 2, 3, 4, 10, 7, 8, 9, 10, 0]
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
    found = measure_hulls(points - points.mean(axis=0), np.array([0, size]))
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


def test_the_outline_follows_bays_and_holes_where_the_hull_does_not():
    grid = np.indices((401, 401)).reshape(2, -1).T - 200.0
    distance = np.hypot(*grid.T)
    ring = grid[(distance >= 150) & (distance <= 200)]
    corner = grid[grid.min(axis=1) <= -100] + 1000
    table = nd.cluster(np.vstack([ring, corner]), nd.DBSCAN(8, 4), chance_test=False).table
    drawn = [np.pi * (200**2 - 150**2), 400**2 - 300**2]
    assert table["outline_area"].tolist() == pytest.approx(drawn, rel=0.03)
    assert table["area"].tolist() == pytest.approx([np.pi * 200**2, 400**2 - 300**2 / 2], rel=0.01)


@given(st.integers(1, 60), st.floats(2, 150), st.integers(0))
def test_outlines_equal_a_closing_by_scipy(size, width, seed):
    points = np.random.default_rng(seed).uniform(0, [30, width], (size, 2))
    pixels = (points - points.min(axis=0) + 0.5).astype(int) + 20
    image = np.zeros(pixels.max(axis=0) + 21, bool)
    image[tuple(pixels.T)] = True
    closed = binary_closing(image, np.hypot(*np.indices((17, 17)) - 8) <= 8.5).astype(int)
    corners = closed[1:, 1:] + closed[1:, :-1] + closed[:-1, 1:] + closed[:-1, :-1]
    expected = np.sum(corners == 4) + np.sum(corners == 3) / 2
    assert measure_outlines(points, np.array([0, size]), 8.0).tolist() == [expected]


@pytest.mark.parametrize("spreads", [(10, 30), (5, 10, 30)])
def test_elongation_is_length_over_width_at_any_angle(spreads):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(len(spreads),) * 2))[0]
    points = rng.normal(0, spreads, (4000, len(spreads))) @ rotation
    table = nd.cluster(points, nd.DBSCAN(100, 3), chance_test=False).table
    assert table["elongation"].tolist() == pytest.approx([3], rel=0.05)


@pytest.mark.parametrize("width", [0.01, 50, 300])
def test_the_background_follows_a_step_in_density_however_narrow_the_least_square(width):
    rng = np.random.default_rng(0)
    dense, sparse = rng.uniform(0, 2000, (4000, 2)), rng.uniform(2000, 6000, (2000, 2))
    plane = np.vstack([dense, sparse, [[1e30, 0]]])
    found = estimate_background(plane, width, np.full(len(plane), 1e-5))
    assert np.quantile(found[:4000], [0.1, 0.9]) == pytest.approx([1e-3] * 2, rel=0.25)
    assert np.quantile(found[4000:], [0.1, 0.9]) == pytest.approx([1.25e-4] * 2, rel=0.3)
