"""Saved outlines enclose exactly the pixels of their objects."""

import json
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from label_images import discs, ragged
from roifile import roiread
from skimage.draw import polygon2mask

import napari_density as nd
from napari_density.images.measure import measure
from napari_density.images.measuring import windows
from napari_density.images.outlines import save_outlines


def filled(rings, shape):
    """The pixels whose centres lie within an odd number of the rings."""
    masks = [polygon2mask(shape, np.array(ring)[:, ::-1] - 0.5) for ring in rings]
    return np.logical_xor.reduce(masks)


def features(result, folder):
    return json.loads(save_outlines(result, folder / "a.geojson").read_text())["features"]


@pytest.mark.parametrize("tiled", [False, True])
def test_geojson_gives_back_the_labels_in_rings_that_never_touch_themselves(
    tiled, tmp_path, monkeypatch
):
    labels = ragged((70, 90), 0)
    labels[:20, :20] = 500 * (np.random.default_rng(0).random((20, 20)) < 0.65)
    if tiled:
        monkeypatch.setattr(windows, "TILE_PIXELS", 24**2)
    result = measure(da.from_array(labels, 31) if tiled else labels, labels)
    found = features(result, tmp_path)
    assert sorted(int(each["properties"]["name"]) for each in found) == [*result.table["label"]]
    for feature in found:
        geometry, own = feature["geometry"], labels == int(feature["properties"]["name"])
        is_one = geometry["type"] == "Polygon"
        polygons = [geometry["coordinates"]] if is_one else geometry["coordinates"]
        for shell, *holes in polygons:
            assert not (
                filled(holes or [shell], labels.shape) & ~filled([shell], labels.shape)
            ).any()
        rings = [ring for polygon in polygons for ring in polygon]
        assert all(r[0] == r[-1] and len(set(map(tuple, r))) == len(r) - 1 for r in rings)
        assert np.array_equal(filled(rings, labels.shape), own)
        assert feature["properties"]["measurements"]["area"] == own.sum()


def test_imagej_rois_give_back_the_labels_plane_by_plane(tmp_path):
    labels = np.stack([ragged((3, 30, 40), seed) for seed in (1, 2)])
    rois = roiread(save_outlines(measure(labels, labels, axes="TZYX"), tmp_path / "rois.zip"))
    painted = np.zeros_like(labels)
    for roi in rois:
        inside = filled(roi.coordinates(multi=True), labels.shape[2:])
        label = int(roi.name.split("_")[0].removeprefix("label"))
        painted[roi.t_position - 1, roi.z_position - 1][inside] = label
    assert {roi.composite for roi in rois} == {False, True}
    assert np.array_equal(painted, labels)


@pytest.mark.parametrize("axes", ["TYX", "ZYX"])
def test_imagej_rois_of_a_plain_stack_give_only_their_slice(tmp_path, axes):
    labels = np.stack([0 * discs(), discs()])
    rois = roiread(save_outlines(measure(labels, labels, axes=axes), tmp_path / "rois.zip"))
    assert {(r.position, r.c_position, r.z_position, r.t_position) for r in rois} == {(2, 0, 0, 0)}


def test_qupath_gets_classes_nuclei_and_planes(tmp_path):
    cells = np.stack([0 * discs(), discs()])
    nuclei = cells * (discs(centres=[(20, 20)], radius=3) > 0)
    result = measure(cells, cells, axes="TYX", nuclei=nuclei, gate="Ki-67: mean_intensity > 2")
    found = features(result, tmp_path)
    assert [f["properties"].get("classification") for f in found] == [None, None, "Ki-67"]
    assert [f["properties"]["objectType"] for f in found] == ["cell", "detection", "detection"]
    assert filled(found[0]["nucleusGeometry"]["coordinates"], cells.shape[1:]).sum() == 29
    assert found[0]["geometry"]["plane"] == {"c": -1, "z": 0, "t": 1}
    assert "NaN" not in (tmp_path / "a.geojson").read_text()


def test_only_the_rows_of_the_table_are_saved(tmp_path):
    result = measure(discs(), discs())
    kept = features(replace(result, table=result.table[1:2]), tmp_path)
    assert [feature["properties"]["name"] for feature in kept] == ["2"]


def test_nothing_is_overwritten_or_left_half_written(tmp_path):
    empty = measure(0 * discs(), discs())
    assert features(empty, tmp_path) == []
    with pytest.raises(nd.InputError, match="exists already"):
        features(empty, tmp_path)
    with pytest.raises(nd.InputError, match="for ImageJ"):
        save_outlines(empty, tmp_path / "a.txt")
    wide = np.pad([[1], [1]], ((0, 0), (70_000, 0)))
    with pytest.raises(nd.InputError, match="as GeoJSON"):
        save_outlines(measure(wide, wide), tmp_path / "a.zip")
    assert [path.name for path in tmp_path.iterdir()] == ["a.geojson"]
