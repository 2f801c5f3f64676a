from pathlib import Path

import numpy as np
import pytest
from point_fields import blinked, clustered, curves, uniform
from point_quality import mean_ari
from shape_sets import simulated_sets
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.points.choice.mixture import Memberships
from napari_density.points.choice.scale import agreement

SAMPLES = Path(nd.__file__).with_name("sample_images")


def labels_of(points, method=None, **keywords):
    return nd.cluster(points, method, chance_test=False, **keywords).labels


@pytest.mark.parametrize(("kind", "target"), [("molecules", 0.68), ("blinking", 0.52)])
def test_the_standard_benchmark_is_met(reference_data, kind, target):
    assert mean_ari((reference_data / "localisations" / kind).glob("*.csv")) >= target


@pytest.mark.parametrize(("size", "dims"), [(40, 2), (300, 2), (2000, 2), (500, 3), (300, 20)])
def test_random_points_hold_no_clusters(size, dims):
    assert sum(labels_of(uniform(size, seed, dims)).any() for seed in range(10)) <= 1


@pytest.mark.parametrize("method", ["hdbscan", "meanshift", "dwgdpc"])
def test_no_method_finds_clusters_in_random_points(method):
    assert not labels_of(uniform(300, 0), method).any()


def test_rounded_coordinates_are_no_sign_of_clustering():
    assert not labels_of(uniform(3000, 0, side=100).round()).any()


def test_randomly_placed_blinking_molecules_hold_no_clusters():
    fields = (blinked(uniform(400, seed), seed) for seed in range(10))
    assert sum(labels_of(points, frames=frames).any() for points, frames, _ in fields) <= 1


@pytest.mark.parametrize("length", [10_000, 500])
def test_clusters_of_blinking_molecules_are_found(length):
    molecules, truth = clustered(3)
    points, frames, molecule = blinked(molecules, 3, frames=length)
    assert adjusted_rand_score(truth[molecule], labels_of(points, frames=frames)) > 0.65


@pytest.mark.parametrize(
    ("method", "least"), [("dbscan", 0.8), ("meanshift", 0.75), ("hdbscan", 0.75)]
)
@pytest.mark.parametrize("sides", [(2000, 2000), (500, 2000, 2000)])
def test_clusters_are_told_from_a_background(method, least, sides):
    points, truth = clustered(0, sides=sides)
    assert adjusted_rand_score(truth, labels_of(points, method)) > least


@pytest.mark.parametrize("method", ["dbscan", "hdbscan", "meanshift", "dwgdpc"])
@pytest.mark.parametrize("dims", [1, 2, 3, 20])
def test_blobs_without_a_background_are_found(method, dims):
    points, truth = make_blobs(
        [200, 100, 60], centers=np.outer([0, 12, 30], np.ones(dims)), random_state=0
    )
    assert adjusted_rand_score(truth, labels_of(points, method)) > 0.95


@pytest.mark.parametrize("method", ["dbscan", "hdbscan"])
@pytest.mark.parametrize(
    "shapes",
    [
        make_circles(300, noise=0.03, factor=0.5, random_state=0),
        make_circles(1500, noise=0.05, factor=0.5, random_state=0),
        make_moons(400, noise=0.06, random_state=0),
    ],
)
def test_two_rings_stay_two_clusters(method, shapes):
    assert adjusted_rand_score(shapes[1], labels_of(shapes[0], method)) > 0.98


def squares(gap):
    points = uniform(600, 0, side=1)
    points[300:, 0] += 1 + gap
    return points, np.arange(600) // 300


@pytest.mark.parametrize(
    "drawn",
    [
        make_blobs(30, centers=[[0, 0], [7, 0]], random_state=0),
        make_blobs(400, centers=[[0, 0], [5, 0]], random_state=0),
        make_blobs(90, centers=7 * np.eye(3), random_state=0),
        make_blobs(300, centers=6 * np.eye(16)[:3], random_state=0),
        squares(0.25),
    ],
)
def test_clusters_without_a_background_keep_their_outskirts(drawn):
    labels = labels_of(drawn[0])
    assert adjusted_rand_score(drawn[1], labels) > 0.9 and np.mean(labels == 0) < 0.03


@pytest.mark.parametrize(("name", "least"), [("S2", 0.8), ("Flame", 0.9), ("R15", 0.95)])
def test_the_papers_plane_sets_are_found(reference_data, name, least):
    *coordinates, truth = np.loadtxt(reference_data / "paper" / f"{name}.csv", delimiter=",").T
    assert adjusted_rand_score(truth, labels_of(np.transpose(coordinates))) > least


def test_the_gap_between_two_regions_or_channels_is_no_valley():
    points, side = squares(0.25)
    cell = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
    assert not labels_of(points, region=[cell, cell + np.array([1.25, 0])]).any()
    assert not labels_of(squares(-1)[0], channels=side, by_channel=True).any()


def test_the_clumps_of_a_real_dstorm_measurement_are_single_molecules(reference_data):
    points = nd.read_points(reference_data / "localisations" / "fgfr1_real.csv")
    without_frames = nd.cluster(points.coordinates, nd.DBSCAN(25, 10))
    assert without_frames.totals["significant"] > 10
    result = nd.cluster(points)
    assert result.n_clusters == 0 and 4 < len(points) / result.totals["molecules"] < 10


@pytest.mark.parametrize("name", ["filament", "filament on a background"])
def test_a_filament_stays_whole(name):
    assert np.bincount(labels_of(curves(0)[name][0])[:1000], minlength=2)[1:].max() > 950


@pytest.mark.parametrize("method", ["dbscan", "hdbscan", "meanshift"])
def test_one_blob_is_one_cluster(method):
    labels = labels_of(np.random.default_rng(0).normal(size=(300, 2)), method)
    assert labels.max() == 1 and labels.mean() > 0.9


@pytest.mark.parametrize(
    "spoiler", [[[1e9, 1e9]], np.random.default_rng(0).normal(900, 4, (1500, 2))]
)
@pytest.mark.parametrize("seed", [1, 2])
def test_a_stray_point_or_a_bead_does_not_set_the_scale(spoiler, seed):
    points, truth = clustered(seed)
    assert adjusted_rand_score(truth, labels_of(np.vstack([points, spoiler]))[:800]) > 0.75


def test_a_cells_outline_does_not_set_the_scale():
    points, truth = clustered(0, clusters=80, members=25, loose=8000, sides=(6000, 6000))
    y, x = (points - 3000).T
    inside = np.hypot(y, x) < 1800 + 1100 * np.cos(5 * np.arctan2(y, x))
    assert adjusted_rand_score(truth[inside], labels_of(points[inside])) > 0.7


def test_large_inputs_are_judged_close_up_or_from_afar_as_they_need():
    points, truth = clustered(0, clusters=1000, loose=20_000, sides=(14_000, 14_000))
    assert adjusted_rand_score(truth, labels_of(points)) > 0.75
    points, truth = make_blobs(60_000, centers=[[0, 0], [12, 0]], random_state=0)
    assert adjusted_rand_score(truth, labels_of(points)) > 0.95


@pytest.mark.parametrize("seed", [0, 3])
def test_two_clusters_in_a_large_random_field_are_all_that_is_found(seed):
    points, _ = clustered(seed, clusters=2, members=80, loose=60_000, sides=(14_000, 14_000))
    assert labels_of(points).max() == 2


@pytest.mark.parametrize("method", [nd.DBSCAN(eps=40), nd.DBSCAN(min_samples=8)])
def test_one_given_parameter_is_kept_and_the_other_suits_it(method):
    points, truth = clustered(0)
    result = nd.cluster(points, method)
    assert all(value in (None, result.settings.resolved[name]) for name, value in method)
    assert adjusted_rand_score(truth, result.labels) > 0.75


@pytest.mark.parametrize("name", ["localisations", "tracks", "rings"])
def test_the_samples_come_out_as_they_were_drawn(name):
    result = nd.cluster(SAMPLES / f"{name}.csv")
    assert adjusted_rand_score(result.points.features["truth"], result.labels) > 0.85


@pytest.mark.parametrize("single", [False, True])
def test_hdbscan_keeps_to_the_core_points_of_its_noise_distance(single):
    points = clustered(0, clusters=1 if single else 20, members=40)[0]
    labels = nd.HDBSCAN(5, 10, allow_single_cluster=single, noise_distance=35).fit(points).labels
    core = nd.DBSCAN(35, 10).fit(points).core
    assert not labels[~core].any() and np.mean(labels[core] > 0) > 0.95


def test_agreement_with_a_certain_reference_is_the_adjusted_rand_index():
    truth, found = np.random.default_rng(0).integers(4, size=(2, 2000))
    found[:1200] = truth[:1200]
    reference = Memberships(np.arange(2000), truth, np.ones(2000))
    imagined = np.zeros(200, int)
    expected = adjusted_rand_score(np.r_[truth, imagined], np.r_[found, imagined])
    assert agreement(reference, found) == pytest.approx(expected, abs=1e-3)


def test_sparse_spirals_are_clusters_though_no_spot_is_dense():
    points, truth = curves(0)["spirals"]
    assert adjusted_rand_score(truth, nd.cluster(points).labels) > 0.9


def test_the_outline_of_a_strip_does_not_set_the_scale(reference_data):
    table = np.loadtxt(reference_data / "shapes" / "other_chameleon_t5_8k.csv", delimiter=",")
    labels, truth = labels_of(table[:, :-1]), table[:, -1]
    assert adjusted_rand_score(truth[truth > 0], labels[truth > 0]) > 0.95


@pytest.mark.parametrize("seed", [1, 5, 6])
def test_the_chance_gaps_of_a_sparse_filament_do_not_part_it(seed):
    rng = np.random.default_rng(seed)
    along = rng.uniform(0, 2000, 200)
    points = rng.normal(np.c_[along, 300 * np.sin(along / 300)], 8)
    assert np.mean(labels_of(points, "dbscan") == 1) > 0.95


@pytest.mark.parametrize("seed", [1, 8])
def test_blurred_moons_are_neither_cut_nor_fused(seed):
    points, truth = next(drawn for name, *drawn in simulated_sets(seed) if name == "moons")
    assert adjusted_rand_score(truth, labels_of(points)) > 0.95
