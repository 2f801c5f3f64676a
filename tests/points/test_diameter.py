import numpy as np
import pandas as pd
import pytest
from point_fields import clustered, packed, uniform
from point_recordings import cluster_f1, recording
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.points.diameters import part_clusters
from napari_density.points.rings import find_ring_diameter

SEEN = ["frame", "x [nm]", "y [nm]"]
PORES, ORIGAMI = "recordings/pores.csv", "tables/picasso_locs.hdf5"


def run(points, method=None, **keywords):
    return nd.cluster(points, method, chance_test=False, **keywords)


def ring(y, x, size=40):
    angles = np.arange(size) * 2 * np.pi / size
    return np.column_stack([y + 50 * np.sin(angles), x + 50 * np.cos(angles)])


def test_only_a_cluster_too_wide_is_parted_and_its_far_strays_are_noise():
    points = np.vstack([ring(0, 0), ring(0, 125), [[0, 300]], ring(500, 0), [[900, 900]]])
    labels = np.repeat([1, 2, 0], [81, 40, 1])
    parted = part_clusters(points, labels, 100)
    assert adjusted_rand_score(np.repeat([1, 2, 0, 3, 0], [40, 40, 1, 40, 1]), parted) == 1
    assert parted[80] == 0 and parted.max() == 3


@pytest.mark.parametrize(
    ("shape", "layout", "width"),
    [
        ("ring", "sparse", 115),
        ("ring", "grid", 115),
        ("disc", "scattered", 93),
        ("gaussian", "grid", 93),
    ],
)
def test_clusters_that_touch_are_parted_at_the_width_that_they_show(shape, layout, width):
    points, truth = packed(7, shape, layout)
    result = run(points, unit="nm")
    assert cluster_f1(truth, result.labels) > 0.95
    assert result.settings.resolved["diameter"] == pytest.approx(width, rel=0.1)
    assert result.settings.resolved["diameter"] in result.stable_diameters
    assert np.array_equal(run(points[::-1], unit="nm").labels[::-1], result.labels)
    assert np.array_equal(run(points, unit="nm", settings=result.settings).labels, result.labels)


@pytest.mark.parametrize(
    ("diameter", "z_radius"), [(None, None), (100, None), (125, None), (115, 70)]
)
def test_packed_rings_are_found_in_depth_too(diameter, z_radius):
    points, truth = packed(7, "ring", "scattered", members=30)
    depth = np.random.default_rng(0).normal(0, 20, len(points))
    result = run(np.column_stack([depth, points]), unit="nm", diameter=diameter, z_radius=z_radius)
    assert cluster_f1(truth, result.labels) > 0.88


def test_a_failed_fit_in_depth_hides_no_rings():
    points, truth = packed(7, "ring", "scattered", members=30)
    depth = np.r_[np.random.default_rng(0).normal(0, 20, len(points) - 1), 5000]
    assert cluster_f1(truth, run(np.column_stack([depth, points]), unit="nm").labels) > 0.88


@pytest.mark.parametrize("diameter", [None, 115])
def test_the_rings_of_two_channels_are_parted_each_alone(diameter):
    (red, truth), (green, other) = (packed(seed, "ring", "grid") for seed in (7, 8))
    channels = np.repeat(["red", "green"], [len(red), len(green)])
    given = {"unit": "nm", "channels": channels, "by_channel": True, "diameter": diameter}
    labels = run(np.vstack([red, green]), **given).labels
    assert cluster_f1(np.r_[truth, (other + 64) * (other > 0)], labels) > 0.95


def test_blobs_around_a_gap_are_no_ring():
    points = packed(7, "gaussian", "grid", apart=3)[0]
    assert find_ring_diameter(points, np.geomspace(30, 900, 20)) is None


def test_small_groups_of_touching_clusters_are_not_taken_for_the_clusters():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(75), 20)
    centres = 900 * np.c_[divmod(truth // 3, 5)] + np.array([[0, 0], [0, 110], [110, 0]])[truth % 3]
    result = run(np.vstack([rng.normal(centres, 25), uniform(200, 0, side=3600)]), unit="nm")
    assert cluster_f1(truth + 1, result.labels[: len(truth)]) > 0.95


def test_a_filament_among_round_clusters_stays_whole():
    points, truth = clustered(0, clusters=40, members=30, sides=(3000, 3000))
    rng = np.random.default_rng(0)
    filament = rng.normal(np.c_[np.linspace(300, 2700, 500), np.full(500, 1500)], 8)
    result = run(np.vstack([filament, points]))
    assert result.settings.resolved["diameter"] < 120
    assert np.bincount(result.labels[:500])[1:].max() > 475
    assert cluster_f1(truth, result.labels[500:]) > 0.8


@pytest.mark.parametrize("method", ["dbscan", "hdbscan", "meanshift", "dwgdpc"])
def test_every_methods_parameters_follow_a_given_diameter(method):
    points, truth = packed(7, "disc", "pairs")
    assert cluster_f1(truth, run(points, method, diameter=100).labels) > 0.9
    pairs = run(points, method, diameter=220).labels
    assert cluster_f1((truth > 0) * ((truth - 1) % 32 + 1), pairs) > 0.9


def test_a_diameter_of_0_or_a_method_given_in_full_parts_nothing():
    points = packed(7, "disc", "pairs")[0]
    unparted = run(points, unit="nm", diameter=0)
    assert np.array_equal(unparted.labels, unparted.method.fit(points).labels)
    assert run(points, nd.DBSCAN(60, 10)).n_clusters == 32
    assert run(points, nd.DBSCAN(60, 10), diameter=100).n_clusters == 64


def test_tight_corners_are_gathered_into_their_pores_and_both_widths_are_offered():
    rng = np.random.default_rng(3)
    pore, angle = rng.integers(16, size=2400), rng.integers(8, size=2400) * np.pi / 4
    places = 400 * np.c_[divmod(pore, 4)] + 54 * np.c_[np.cos(angle), np.sin(angle)]
    points = rng.normal(places, 4)
    result = run(points, unit="nm")
    assert adjusted_rand_score(pore, result.labels) > 0.99
    corners, pores = result.stable_diameters[:2]
    assert pores == pytest.approx(120, rel=0.1)
    assert run(points, unit="nm", diameter=corners).n_clusters == pytest.approx(128, rel=0.1)


def test_real_pores_are_neither_fused_nor_halved(reference_data):
    table = run(reference_data / PORES).table
    radii = table["radius_of_gyration"]
    assert np.average(radii > 85, weights=table["count"]) < 0.08 and np.mean(radii < 38) < 0.08


def test_a_small_crop_of_real_pores_has_their_width(reference_data):
    table = nd.read_points(reference_data / PORES)
    offsets = table.coordinates - np.median(table.coordinates, axis=0)
    result = run(table.take(abs(offsets).max(axis=1) < 1000))
    assert result.table["radius_of_gyration"].max() < 85


def test_real_origami_are_not_bridged_by_stray_rows(reference_data):
    table = run(reference_data / ORIGAMI).table
    assert len(table) == 9 and table["radius_of_gyration"].max() < 38


@pytest.mark.parametrize("method", ["dbscan", "hdbscan", "meanshift", "dwgdpc"])
def test_ten_times_the_rows_give_the_same_clusters(method):
    points, truth = make_blobs(15_000, centers=12 * np.eye(3), random_state=0)
    for rows in (slice(1500), slice(None)):
        assert adjusted_rand_score(truth[rows], run(points[rows], method).labels) > 0.97


def test_a_close_up_of_one_large_cluster_does_not_set_the_scale():
    points, truth = make_blobs(300_000, centers=12 * np.eye(4)[:, :3], random_state=0)
    assert adjusted_rand_score(truth, run(points).labels) > 0.97


@pytest.fixture(params=["simulated", PORES, ORIGAMI])
def table(request):
    if request.param == "simulated":
        return nd.read_points(recording("clusters", "palm", 20)[SEEN])
    return nd.read_points(request.getfixturevalue("reference_data") / request.param)


def test_pose_and_unit_change_no_molecule_and_hardly_any_label(table):
    turn = np.array([[0.8, 0.6], [-0.6, 0.8]])
    moved = table.replace(coordinates=table.coordinates @ turn + 12_345).in_unit("µm")
    before, after = run(table), run(moved)
    assert np.array_equal(before.molecule_ids, after.molecule_ids)
    assert adjusted_rand_score(before.labels, after.labels) > 0.99


def test_more_frames_give_more_molecules_and_one_kind_of_dark_time(table):
    ends = table.frames.max() * np.array([0.1, 0.25, 0.5, 0.75, 1])
    results = [run(table.take(table.frames <= end), nd.DBSCAN(50, 5)) for end in ends]
    assert pd.Series([len(result.molecules) for result in results]).is_monotonic_increasing
    assert len({result.settings.resolved["dark_time"] is None for result in results}) == 1


@pytest.mark.parametrize("default", [{"time": "pool"}, {"pair_correlation": False}])
def test_an_option_at_its_default_changes_nothing(default):
    points = make_blobs(600, centers=12 * np.eye(3)[:, :2], random_state=0)[0]
    assert run(points, **default).method == run(points).method


def test_where_nothing_is_found_the_summary_says_what_could_have_been():
    points = uniform(500, 0)
    words = run(points).summary.split("would show alone has ")[1].split()
    size, radius = int(words[0]), float(words[3].rstrip("."))
    angles = np.arange(size) * 2 * np.pi / size
    planted = 1000 + radius / 2 * np.c_[np.sin(angles), np.cos(angles)]
    assert run(np.vstack([planted, points])).labels[:size].all()


def test_clusters_that_are_not_significant_are_compared_with_chance():
    result = nd.cluster(uniform(500, 0), nd.DBSCAN(60, 4))
    assert f"chance explains {result.expected_by_chance:.1f}" in result.verdict


def test_the_noise_share_counts_only_the_rows_in_the_region():
    points = clustered(0)[0]
    result = run(points, nd.DBSCAN(40, 8), region=[[0, 0], [0, 2000], [900, 2000], [900, 0]])
    assert result.noise_share == pytest.approx(np.mean(result.labels[result.region_ids > 0] == 0))


def test_a_laser_scan_gets_no_note_on_blinking_or_membranes():
    points = clustered(0, sides=(500, 2000, 2000))[0] / 100
    for unit in (None, "m"):
        summary = nd.cluster(points, nd.DBSCAN(0.5, 5), unit=unit).summary
        assert "blinking" not in summary and "membrane" not in summary
