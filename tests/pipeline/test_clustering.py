import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from point_fields import blinked, clustered, uniform
from skimage.measure import points_in_poly

import napari_density as nd
from napari_density.methods import METHODS
from napari_density.model import memory
from napari_density.points.clustering import choose_point_settings
from napari_density.points.clustering.labelling import rescale_point_settings
from napari_density.points.window import find_window, in_region

POINTS = clustered(0)[0]
MAIN_METHODS = ["dbscan", "hdbscan", "meanshift", "dwgdpc"]


@pytest.mark.parametrize(
    "method", [nd.DBSCAN(40, 6), nd.HDBSCAN(10, 5), nd.MeanShift(25), nd.DWGDPC(20, 10)]
)
def test_given_parameters_give_the_methods_own_labels(method):
    fit = method.fit(POINTS)
    result = nd.cluster(POINTS, fit.method)
    assert np.array_equal(result.labels, fit.labels)
    assert np.array_equal(result.table["count"], np.bincount(result.labels)[1:])


@pytest.mark.parametrize("method", [nd.HDBSCAN(40, 5), nd.MeanShift(1, min_cluster_size=3)])
def test_a_method_given_in_full_has_nothing_chosen_for_it(method):
    blob = np.random.default_rng(0).normal(size=(200, 2))
    assert np.array_equal(nd.cluster(blob, method).labels, method.fit(blob).labels)


@pytest.mark.parametrize("method", METHODS)
def test_saved_settings_repeat_a_run(method, tmp_path):
    points, frames, _ = blinked(clustered(0, clusters=8, loose=100)[0], 0)
    first = nd.cluster(points, method, frames=frames, unit="nm", chance_test=False)
    first.settings.save(tmp_path / "settings.json")
    again = nd.cluster(points, frames=frames, unit="nm", settings=tmp_path / "settings.json")
    assert first.n_clusters and np.array_equal(again.labels, first.labels)


@pytest.mark.parametrize("size", [1, 20])
def test_the_order_of_the_rows_changes_nothing(size):
    molecules = clustered(0, 20 * size, loose=400 * size, sides=(2000, 2000 * size))[0]
    points, frames, _ = blinked(molecules, 0)
    order = np.random.default_rng(0).permutation(len(points))
    first, second = (nd.cluster(points[rows], frames=frames[rows]) for rows in (slice(None), order))
    assert np.array_equal(first.labels[order], second.labels)
    pd.testing.assert_frame_equal(first.table, second.table)


def test_rows_that_are_not_finite_are_counted_noise_and_shift_nothing():
    spoilt = np.insert(POINTS, [0, 50], [[np.nan, 1], [2, np.inf]], axis=0)
    result = nd.cluster(spoilt)
    assert np.array_equal(result.labels, np.insert(nd.cluster(POINTS).labels, [0, 50], 0))
    assert result.invalid == 2 and "2 NaN or infinite" in result.summary


@pytest.mark.parametrize("method", MAIN_METHODS)
@pytest.mark.parametrize(
    "points", [[], [[1, 2]], [[1, 2], [3, 5]], [[np.nan, 0]], uniform(4, 0, 3)]
)
def test_too_few_points_are_no_clusters(method, points):
    result = nd.cluster(points, method)
    assert result.labels.tolist() == [0] * len(points) and result.table.empty


@pytest.mark.parametrize("method", MAIN_METHODS)
@pytest.mark.parametrize("size", [50, 30_000])
def test_a_pile_is_one_cluster(method, size):
    assert nd.cluster(np.full((size, 2), 0.1), method).labels.tolist() == [1] * size


@given(
    st.integers(0, 40),
    st.integers(1, 5),
    st.sampled_from([1, 3, 1000]),
    st.integers(0),
    st.sampled_from(["pool", "frame", "window"]),
    st.booleans(),
)
def test_odd_little_tables_get_a_consistent_answer(size, dims, values, seed, time, tracked):
    rng = np.random.default_rng(seed)
    points, frames = rng.integers(values, size=(size, dims)), rng.integers(3, size=size)
    tracks = rng.integers(-1, 3, size=size) if tracked else None
    if tracked:  # a track is in one place at a time
        tracks[pd.DataFrame([tracks, frames]).T.duplicated()] = -1
    for method in [None, nd.DBSCAN(1, 2), nd.DBSCAN(eps=1), nd.DBSCAN(min_samples=3)]:
        result = nd.cluster(points, method, frames=frames, tracks=tracks, time=time, time_window=1)
        assert np.array_equal(result.table["count"], np.bincount(result.labels, minlength=1)[1:])
        assert result.table["p_value"].between(0, 1).all()


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"frames": [1, 2]}, "one value for each"),
        ({"frames": np.full(800, 0.5)}, "whole numbers"),
        ({"time": "frame"}, "needs frames"),
        ({"time": "window", "frames": np.zeros(800)}, "needs time_window"),
        ({"by_channel": True}, "needs channels"),
        ({"z_radius": 5}, "3-D"),
        ({"feature_scales": {"photons": 1}}, "no column 'photons'"),
        ({"region": [[0, 0], [1, 1]]}, "3 or more corners"),
        ({"eps": 5}, "no parameter 'eps'"),
    ],
)
def test_a_bad_argument_is_named(keywords, cause):
    with pytest.raises(nd.InputError, match=cause):
        nd.cluster(POINTS, **keywords)


def test_a_job_that_cannot_fit_is_refused_with_its_estimate(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 2**27)
    with pytest.raises(nd.InputError, match=r"1,000,000 points needs about 0\.2 GiB"):
        nd.cluster(np.zeros((10**6, 2)))


def test_progress_rises_to_one_and_can_cancel_anywhere():
    shares = []
    nd.cluster(POINTS, progress=lambda share, _: shares.append(share))
    assert shares == sorted(shares) and shares[-1] == pytest.approx(1)
    for stop in (0.2, 0.5, 0.9):
        with pytest.raises(nd.Cancelled):
            nd.cluster(POINTS, progress=lambda share, _, stop=stop: share < stop)


def spots(*places):
    """Five points around each (frame, x): coordinates and frames."""
    frames, x = np.repeat(places, 5, axis=0).T
    return np.column_stack([np.tile(np.arange(5) / 10, len(places)), x]), frames


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 1, 2, 1, 1]),
        ({"time": "frame"}, [1, 1, 2, 1, 3]),
        ({"time": "window", "time_window": 6}, [1, 1, 3, 1, 2]),
        ({"time": "window", "time_window": 7}, [1, 1, 2, 1, 1]),
    ],
)
def test_frames_are_pooled_taken_alone_or_linked(options, expected):
    points, frames = spots((0, 0), (1, 0.5), (8, 50), (2, 1), (9, 1))
    labels = nd.cluster(points, nd.DBSCAN(2, 4), frames=frames, **options).labels
    assert labels.tolist() == np.repeat(expected, 5).tolist()


def test_of_two_heirs_only_one_keeps_the_id():
    points, frames = spots((0, 0), (1, -1.5), (1, 1.5))
    labels = nd.cluster(points, nd.DBSCAN(2, 4), frames=frames, time="frame").labels
    assert labels[::5].tolist() == [1, 1, 2]


@pytest.mark.parametrize("options", [{"time": "frame"}, {"time": "window", "time_window": 2}])
def test_parameters_are_chosen_for_what_a_frame_holds(options):
    rng = np.random.default_rng(0)
    sites = np.repeat([[300, 300], [1000, 1500], [1600, 500]], 15, axis=0)
    fields = [np.vstack([rng.normal(sites + 10 * t, 20), uniform(40, t)]) for t in range(12)]
    result = nd.cluster(np.vstack(fields), frames=np.repeat(np.arange(12), 85), **options)
    lasting = result.table.query("first_frame == 0 and last_frame == 11")
    assert len(lasting) == 3 and result.n_clusters <= 5


def test_channels_features_and_z_can_keep_clusters_apart():
    points = np.column_stack([np.repeat([0, 30], 5), spots((0, 0), (0, 0))[0]])
    flat = pd.DataFrame(points[:, 1:], columns=["y", "x"]).assign(
        channel=np.repeat(["red", "green"], 5), photons=np.repeat([100, 400], 5)
    )

    def count(data, **options):
        return nd.cluster(data, nd.DBSCAN(2, 4), **options).n_clusters

    assert [count(flat), count(flat, by_channel=True)] == [1, 2]
    assert [count(flat, feature_scales={"photons": scale}) for scale in (301, 299)] == [1, 2]
    assert [count(points), count(points, z_radius=31), count(points, z_radius=29)] == [2, 1, 2]
    apart = nd.cluster(flat, nd.DBSCAN(2, 4), by_channel=True)
    assert apart.table["channel"].tolist() == ["green", "red"]


@given(st.integers(3, 12), st.integers(0))
def test_a_polygon_holds_the_points_that_scikit_image_puts_in_it(corners, seed):
    polygon = uniform(corners, seed)
    inside = in_region(nd.Region.from_polygons([polygon]), POINTS)
    assert np.array_equal(inside, points_in_poly(POINTS, polygon))


def test_a_placed_mask_and_overlapping_polygons_are_the_same_region():
    box = np.array([[0, 0], [0, 2000], [600, 2000], [600, 0]])
    mask = nd.Region.from_mask([[1, 1], [0, 0]], [[1000, 0, 500], [0, 1000, 500], [0, 0, 1]])
    inside = (POINTS >= 0).all(axis=1) & (POINTS < [1000, 2000]).all(axis=1)
    method = nd.DBSCAN(40, 6)
    for region in (mask, nd.Region.from_polygons([box, box + np.array([400, 0])])):
        labels = nd.cluster(POINTS, method, region=region).labels
        assert np.array_equal(labels[inside], method.fit(POINTS[inside]).labels)
        assert not labels[~inside].any()
        assert find_window(POINTS[inside], region).sides.prod() == pytest.approx(2e6, rel=0.01)


def test_choosing_apart_agrees_with_the_whole_call():
    points, frames, _ = blinked(POINTS, 0)
    result = nd.cluster(points, frames=frames)
    assert choose_point_settings(points, frames=frames) == result.settings


def test_settings_convert_units_and_refuse_pixels():
    first = nd.cluster(POINTS, unit="nm")
    again = nd.cluster(POINTS / 1000, unit="um", settings=first.settings)
    assert np.array_equal(again.labels, first.labels)
    with pytest.raises(nd.InputError, match="pixels"):
        nd.cluster(POINTS, settings=first.settings)


def test_rescaling_to_more_rows_is_offered_and_not_silent():
    settings, doubled = nd.cluster(POINTS, nd.DBSCAN(40, 6)).settings, np.tile(POINTS, (2, 1))
    offered = nd.cluster(doubled, settings=settings)
    assert offered.settings.resolved["min_samples"] == 6
    assert "rescale them for min_samples 11 in place of 6" in offered.summary
    taken = nd.cluster(doubled, settings=settings, rescale=True)
    assert "were rescaled" in taken.summary
    assert taken.settings == rescale_point_settings(settings, len(doubled))


def test_the_summary_says_when_blinking_could_not_be_allowed_for():
    assert "blinking could not be allowed for" in nd.cluster(POINTS).summary


@pytest.mark.parametrize("thickness", [0, 10])
def test_random_points_on_a_tilted_sheet_in_a_region_are_no_clusters(thickness):
    rng = np.random.default_rng(0)
    plane = rng.random((3000, 2)) * 3000
    sheet = np.c_[0.2 * plane[:, 1] + thickness * rng.random(3000), plane]
    region = [(0, 0), (0, 3000), (3000, 3000), (3000, 0)]
    assert nd.cluster(sheet, region=region).n_clusters == 0
    loose = nd.cluster(sheet, nd.DBSCAN(45, 6), region=region)
    assert loose.n_clusters > 10 and loose.table["p_value"].min() > 0.01


def test_a_region_file_in_another_unit_is_converted(tmp_path):
    (path := tmp_path / "cell.csv").write_text("x [um],y [um]\n0,0\n2,0\n2,1\n0,1\n")
    result = nd.cluster(clustered(0)[0], nd.DBSCAN(40, 6), unit="nm", region=path)
    assert result.regions["area"].tolist() == pytest.approx([2000 * 1000])
