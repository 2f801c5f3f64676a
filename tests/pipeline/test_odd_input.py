"""Odd but honest input gets an answer that holds together, or a refusal in plain words."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import napari_density as nd
from napari_density.methods import METHODS

METHOD_NAMES = st.sampled_from(list(METHODS))
DTYPES = "?", "u1", ">u2", "i2", "i8", "f2", "f4", "f8"
LENGTHS = {
    "T": (1, 2),
    "C": (1, 2),
    "S": (3, 4),
    "Z": (1, 2, 7),
    "Y": (1, 2, 9, 40),
    "X": (1, 5, 48),
}


def some_of(**options):
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in options.items()})


@st.composite
def images(draw):
    axes = draw(st.sampled_from(["YX", "YX", "ZYX", "TYX", "CYX", "YXS", "XY", "TZCYX"]))
    shape = [draw(st.sampled_from(LENGTHS[axis])) for axis in axes]
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    blobs = ndimage.gaussian_filter(rng.normal(size=shape), [2 * (axis in "ZYX") for axis in axes])
    scenes = [blobs > blobs.std(), blobs, rng.random(shape), rng.random(shape) > 0.99, 0 * blobs]
    scene, dtype = draw(st.sampled_from(scenes)) * 1.0, np.dtype(draw(st.sampled_from(DTYPES)))
    data = (100 * (scene - scene.min()) / (np.ptp(scene) or 1)).astype(dtype)
    if dtype.kind == "f":
        data[rng.random(shape) < draw(st.sampled_from([0, 0.02, 1]))] = np.nan
        data *= draw(st.sampled_from([1, -1] + [1e-12, 1e20] * (dtype.itemsize > 2)))
    spacing = [draw(st.sampled_from([1, 1, 0.3, 5])) for axis in axes if axis in "ZYX"]
    return nd.Picture(data, axes, tuple(spacing))


@st.composite
def tables(draw):
    size, dims = (
        draw(st.sampled_from([0, 1, 2, 3, 12, 150])),
        draw(st.sampled_from([1, 2, 2, 3, 6])),
    )
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    noise = rng.normal(size=(size, dims))
    shapes = [noise + 12 * rng.integers(3, size=(size, 1)), noise, noise.round(), 0 * noise]
    shapes += [noise[:, :1] * np.arange(1, dims + 1), noise / rng.normal(size=(size, 1)) ** 3]
    points = draw(st.sampled_from(shapes)) * draw(st.sampled_from([1, 1, 1e-9, 1e9]))
    points[rng.random(size) < draw(st.sampled_from([0, 0, 0.1, 1]))] = np.nan
    columns = {
        role: rng.integers(draw(st.sampled_from([1, 4, 1000])), size=size)
        for role in draw(st.sets(st.sampled_from(["frames", "tracks", "channels"])))
    }
    if {"frames", "tracks"} <= columns.keys():  # a track is in one place at a time
        columns["frames"] = pd.Series(columns["frames"] + 1).groupby(columns["tracks"]).cumsum()
    return nd.PointTable(points, **columns)


IMAGE_OPTIONS = some_of(
    find=["regions"],
    diameter=[0.5, 6, 500],
    sensitivity=[0, 1],
    splitting=[0, 1],
    exclude_border=[True],
    polarity=["dark"],
)
POINT_OPTIONS = some_of(
    time=["frame", "window"],
    time_window=[3],
    by_channel=[True],
    blinking=["merge", "keep"],
    z_radius=[2],
)


pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def unmet_needs(table, options):
    """A pattern for the refusal that is due because an option needs what the table lacks."""
    timed = "time" in options or (options.get("blinking") == "merge" and table.tracks is None)
    unmet = {
        "needs frames": timed and table.frames is None,
        "needs channels": "by_channel" in options and table.channels is None,
        "needs 3-D": "z_radius" in options and len(table.axes) != 3,
        "time_window": options.get("time") == "window" and "time_window" not in options,
    }
    return "|".join(need for need, is_unmet in unmet.items() if is_unmet)


def assert_holds_together(result, again):
    ids = np.arange(1, result.n_clusters + 1)
    assert np.array_equal(np.setdiff1d(result.labels, 0), ids)
    assert np.array_equal(result.table["label"], ids)
    assert "nan" not in result.summary.split() and 0 <= result.noise_share <= 1
    saved = nd.Settings.model_validate_json(result.settings.model_dump_json())
    assert np.array_equal(again(saved).labels, result.labels)


@given(images(), METHOD_NAMES, IMAGE_OPTIONS)
def test_any_image_is_segmented(image, method, options):
    before = image.data.tobytes()
    try:
        result = nd.segment(image, method, **options)
    except nd.InputError as error:
        assert method == "agnes" and "10,000" in str(error)  # a stack can pass its limit
        return
    assert result.labels.shape == image.label_shape
    assert_holds_together(result, lambda saved: nd.segment(image, settings=saved))
    assert image.data.tobytes() == before


@given(tables(), METHOD_NAMES, POINT_OPTIONS)
def test_any_table_is_clustered_unless_an_option_needs_what_it_lacks(table, method, options):
    if refusal := unmet_needs(table, options):
        with pytest.raises(nd.InputError, match=refusal):
            nd.cluster(table, method, **options)
        return
    before = table.coordinates.tobytes()
    result = nd.cluster(table, method, **options)
    assert result.table["count"].sum() == np.count_nonzero(result.labels)
    assert result.table["p_value"].between(0, 1).all()
    assert_holds_together(result, lambda saved: nd.cluster(table, settings=saved))
    assert table.coordinates.tobytes() == before


@given(
    images() | tables(),
    METHOD_NAMES,
    st.sampled_from([nd.explain, nd.resolution_report, nd.compare]),
)
def test_any_data_that_hold_something_are_reported_on(data, method, question):
    try:
        figure = question(data, method).figure()
    except nd.InputError:
        run = nd.segment if isinstance(data, nd.Picture) else nd.cluster
        first = data.cut(0) if isinstance(data, nd.Picture) else data
        assert run(first, method).n_clusters == 0
        return
    figure.draw_without_rendering()
    assert all(np.isfinite([*axes.get_xlim(), *axes.get_ylim()]).all() for axes in figure.axes)
