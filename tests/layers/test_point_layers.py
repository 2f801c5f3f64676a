import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points, Shapes, Tracks
from npe2 import PluginManifest
from scipy.spatial.distance import cdist

import napari_density as nd
from napari_density.layers.axes import read_axes
from napari_density.layers.point_source import MOST_PIXELS, draw_footprints
from napari_density.layers.reader import import_points
from napari_density.layers.samples import sample_path

RNG = np.random.default_rng(0)
CENTRES = np.array([[20, 20], [20, 80], [80, 50]])
BLOBS = np.vstack([RNG.normal(CENTRES.repeat(40, axis=0), 1.5), [[50, 5], [5, 50]]])
DBSCAN = nd.DBSCAN(3, 5)


def run(layer, **keywords):
    keywords = {"method": DBSCAN, "chance_test": False} | keywords
    return [Layer.create(*made) for made in nd.run(layer, **keywords)]


def test_points_and_footprints_sit_on_their_source_with_one_id_and_colour():
    place = {"scale": (2, 2), "translate": (7, -30), "rotate": 40, "units": ("nm", "nm")}
    source = Points(BLOBS / 2, features={"note": np.arange(len(BLOBS))}, **place)
    prints, points = run(source)
    labels = nd.cluster(BLOBS, DBSCAN, chance_test=False).labels
    np.testing.assert_array_equal(points.features["label"], labels)
    np.testing.assert_array_equal(points.features["note"], source.features["note"])
    assert points.metadata["settings"].unit == "nm"
    assert points.units == prints.units == source.units
    for row, label in enumerate(labels):
        world = source.data_to_world(source.data[row])
        np.testing.assert_allclose(points.data_to_world(points.data[row]), world)
        if label:
            assert prints.data[tuple(np.rint(prints.world_to_data(world)).astype(int))] == label
            np.testing.assert_allclose(points.face_color[row], prints.get_color(label), atol=1e-6)


@given(st.integers(0, 1000), st.sampled_from([2, 3]))
def test_a_footprint_pixel_takes_the_nearest_clustered_point_within_reach(seed, ndim):
    rng = np.random.default_rng(seed)
    points, labels = rng.uniform(0, 12, (15, ndim)), rng.integers(0, 4, 15)
    found = draw_footprints(points, labels, np.full(ndim, 2.0))
    pixels = np.indices(found.labels.shape).reshape(ndim, -1).T * found.step + found.origin
    distances = cdist(pixels, points[labels > 0])
    nearest, slack = distances.min(axis=1), np.linalg.norm(found.step)
    painted = found.labels.ravel()
    assert painted[nearest < 2 - slack / 2].all()
    assert not painted[nearest > 2 + slack / 2].any()
    own = np.where(labels[labels > 0] == painted[:, None], distances, np.inf).min(axis=1)
    assert (own <= nearest + slack)[painted > 0].all()


@pytest.mark.parametrize("ndim", [2, 3])
def test_footprints_stay_bounded_however_far_the_clusters_lie(ndim):
    points = np.array([[0.0] * ndim, [1e9] * ndim])
    image = draw_footprints(points, np.array([1, 70_000]), np.full(ndim, 0.01)).labels
    assert image.size <= MOST_PIXELS
    assert set(image[image > 0]) == {1, 70_000}


def test_a_frame_axis_is_not_taken_for_depth():
    frames = RNG.integers(0, 500, len(BLOBS))
    film = Points(np.column_stack([frames, BLOBS]))
    assert read_axes(film).letters == "TYX"
    prints, points = run(film)
    assert (prints.ndim, points.ndim, len(points.metadata["table"])) == (2, 3, 3)
    assert points.metadata["table"]["last_frame"].max() == frames[:-2].max()
    assert read_axes(Points(film.data, units=("um",) * 3)).letters == "ZYX"
    assert read_axes(Points(film.data + 0.25)).letters == "ZYX"


def test_frames_clustered_alone_get_footprints_of_their_own():
    film = np.vstack([np.insert(BLOBS[:40], 0, 0, axis=1), np.insert(BLOBS[40:80], 0, 1, axis=1)])
    prints, _ = run(Points(film), time="frame")
    assert [set(np.unique(plane)) for plane in prints.data[:2]] == [{0, 1}, {0, 2}]


def test_a_tracks_layer_gives_visits_with_dwell_times_in_its_unit_of_time():
    rows = np.column_stack([np.arange(120) // 20, np.arange(120) % 20, BLOBS[:120]])
    _, points = run(Tracks(rows, scale=(50, 1, 1), units=("ms", "um", "um")))
    assert points.metadata["table"]["tracks"].tolist() == [2, 2, 2]
    expected = nd.cluster(
        rows[:, 2:], DBSCAN, frames=rows[:, 1], tracks=rows[:, 0].astype(int), frame_interval=0.05
    )
    assert points.metadata["visits"].equals(expected.visits)


def test_a_constant_z_is_no_dimension():
    flat = Points(np.insert(BLOBS, 0, 2.5, axis=1))
    assert "area" in run(flat)[1].metadata["table"]


def test_shapes_or_labels_restrict_the_points():
    source = Points(BLOBS / 2, scale=(2, 2), translate=(100, 0))
    mask = np.zeros((10, 10), int)
    mask[:4] = 1
    regions = [
        Shapes([[(100, 0), (140, 100)]], shape_type="rectangle"),
        Labels(mask, scale=(10, 10), translate=(100, 0)),
    ]
    for region in regions:
        assert run(source, region=region)[1].metadata["table"]["centre_y"].round(-1).tolist() == [
            20,
            20,
        ]


def test_rows_that_lie_nowhere_are_noise_and_no_points_give_no_clusters():
    broken = BLOBS.copy()
    broken[0] = np.nan
    _, points = run(Points(broken))
    assert (points.features["label"][0], points.shown[0], points.shown[1]) == (0, False, True)
    assert "1 NaN" in points.metadata["summary"]
    assert "No clusters" in run(Points(ndim=2))[1].metadata["summary"]


def test_an_imported_file_clusters_as_the_file_does_and_follows_later_edits():
    path = sample_path("localisations")
    layer, method = Layer.create(*import_points(path)[-1]), nd.DBSCAN(40, 20)
    expected = nd.cluster(path, method, chance_test=False)
    points = run(layer, method=method)[1]
    assert points.features.equals(expected.labelled_points())
    layer.selected_data = set(range(1000))
    layer.remove_selected()
    rest = nd.cluster(expected.points.take(slice(1000, None)), method, chance_test=False)
    assert run(layer, method=method)[1].metadata["table"].equals(rest.table)


def test_imported_rows_that_lie_nowhere_stay_out_of_the_layer_and_in_the_result(tmp_path):
    (tmp_path / "holes.csv").write_text("x,y\n1,2\nnan,3\ninf,4\n" + "1.1,2\n" * 9)
    layer = Layer.create(*import_points(tmp_path / "holes.csv")[-1])
    assert layer.data.shape == (10, 2)
    assert run(layer)[1].features["label"].tolist() == [1, 0, 0, *[1] * 9]


def test_every_sample_in_the_menu_opens(plugins):
    samples = PluginManifest.from_distribution("napari-density").contributions.sample_data
    assert len(samples) > 6
    for sample in samples:
        layers = ViewerModel().open_sample("napari-density", sample.key)
        assert len(layers[-1].data) > 1


@pytest.mark.parametrize("eps", [1e-12, 1e12])
def test_footprints_keep_to_the_scale_of_the_points_whatever_the_radius(eps):
    points = Points([[0, 0], [0, 0], [900, 700]])
    draw_footprints = Layer.create(*nd.run(points, method=nd.DBSCAN(eps, 2))[0])
    assert draw_footprints.data.max() == 1
    assert draw_footprints.scale.min() > 1e-4 and np.abs(draw_footprints.extent.world).max() < 2000
