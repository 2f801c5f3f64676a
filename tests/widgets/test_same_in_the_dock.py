"""The same data and choices give the same labels in the dock, `nd.run`, Python and a folder."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import tifffile
from napari.layers import Layer
from napari.layers._source import layer_source
from point_fields import clustered
from skimage import data

import napari_density as nd
from napari_density.cli import main
from napari_density.layers.reader import import_points
from napari_density.layers.samples import sample_path
from napari_density.widgets.cluster_points import ClusterPoints
from napari_density.widgets.segment_image import SegmentImage

NUCLEI = tifffile.imread(sample_path("nuclei_2d"))[:128, :128]
LEFT = np.broadcast_to(np.arange(128) < 70, NUCLEI.shape)
CELLS = [
    np.array([[0, 0], [0, 900.25], [2000, 900.25], [2000, 0]]),
    np.array([[0, 1100], [0, 2000], [1000 / 3, 2000]]),
]


@dataclass
class Job:
    """What is typed in the dock and picked in it, and the result of Python for the same."""

    expected: nd.ImageResult | nd.PointResult
    options: dict = field(default_factory=dict)
    region: Layer | None = None
    channels: list = field(default_factory=list)
    pixel_size: float | None = None
    pattern: str = ""


def open_tiff(model, path, pixels, **keywords):
    tifffile.imwrite(path, pixels, **keywords)
    with layer_source(path=str(path)):
        return model.add_image(tifffile.imread(path), name=path.stem)


def open_table(model, path, table):
    table.to_csv(path, index=False)
    return model.add_layer(Layer.create(*import_points(path)[-1]))


def nuclei_with_a_region(model, folder):
    layer = open_tiff(model, folder / "a.tif", NUCLEI)
    expected = nd.segment(NUCLEI, mask=LEFT)
    assert expected.n_clusters < nd.segment(NUCLEI).n_clusters
    return layer, Job(expected, region=model.add_shapes([[(-0.5, -0.5), (127.5, 69.5)]]))


def other_channels(model, folder):
    other = open_tiff(model, folder / "a_w1.tif", NUCLEI.T)
    layer = open_tiff(model, folder / "a_w2.tif", NUCLEI)
    expected = nd.segment(np.stack([NUCLEI.T, NUCLEI]), axes="CYX", channel=1)
    return layer, Job(expected, channels=[other], pattern="{well}_w{channel}.tif")


def a_typed_pixel_size(model, folder):
    expected = nd.segment(NUCLEI, spacing=0.25, unit="µm", min_diameter=6)
    assert 0 < expected.n_clusters < nd.segment(NUCLEI, min_diameter=6).n_clusters
    layer = open_tiff(model, folder / "a.tif", NUCLEI)
    return layer, Job(expected, {"min_diameter": 6}, pixel_size=0.25)


def pixels(model, folder):
    tissue = data.immunohistochemistry()[200:270, 60:140]
    expected = nd.segment(tissue, find="pixels")
    return open_tiff(model, folder / "a.tif", tissue), Job(expected, {"find": "pixels"})


def values_that_imagej_calibrated(model, folder):
    signed = {"imagej": True, "metadata": {"cf": 0, "c0": -32768, "c1": 1}}
    layer = open_tiff(model, folder / "a.tif", NUCLEI.astype(np.uint16) + 32768, **signed)
    level = {"threshold": float(NUCLEI.mean())}
    return layer, Job(nd.segment(NUCLEI, **level), level)


def points_with_nothing_set(model, folder):
    rng = np.random.default_rng(0)
    places = rng.normal(np.repeat([[0, 0], [0, 9], [9, 3]], 150, axis=0))
    layer = open_table(model, folder / "a.csv", pd.DataFrame(places, columns=["y", "x"]))
    expected = nd.cluster(folder / "a.csv")
    assert (type(expected.method), expected.n_clusters) == (nd.DWGDPC, 3)
    return layer, Job(expected)


def localise(model, folder):
    table = pd.DataFrame(clustered(0)[0], columns=["y [nm]", "x [nm]"])
    return open_table(model, folder / "a.csv", table)


def points_with_drawn_regions(model, folder):
    layer, shapes = (
        localise(model, folder),
        model.add_shapes(CELLS, shape_type="polygon", units="nm"),
    )
    expected = nd.cluster(folder / "a.csv", region=shapes.data)
    assert expected.n_clusters < nd.cluster(folder / "a.csv").n_clusters
    return layer, Job(expected, region=shapes)


def points_with_painted_regions(model, folder):
    layer, painted = localise(model, folder), np.array([[3, 0], [0, 8]])
    region = nd.Region.from_mask(painted, [[900, 0, 300], [0, 900, 400], [0, 0, 1]])
    labels = model.add_labels(painted, scale=(900, 900), translate=(300, 400), units="nm")
    return layer, Job(nd.cluster(folder / "a.csv", region=region), region=labels)


def run_folder(user, panel, inputs, output, pattern=""):
    files = panel.files
    user.tab(panel, "Files")
    files.inputs.value, files.output.value, files.pattern.value = inputs, output, pattern
    return user.press(panel, files.run)


def read_labels(folder, name="a"):
    if (path := folder / f"{name}_labels.tif").exists():
        return tifffile.imread(path)
    return pd.read_csv(folder / f"{name}_points.csv")["label"]


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.mark.parametrize(
    "prepare",
    [
        nuclei_with_a_region,
        other_channels,
        a_typed_pixel_size,
        pixels,
        values_that_imagej_calibrated,
        points_with_nothing_set,
        points_with_drawn_regions,
        points_with_painted_regions,
    ],
)
def test_every_way_in_gives_the_labels_of_python(prepare, opened, model, user, inputs, tmp_path):
    layer, job = prepare(model, inputs)
    is_image, saved = job.expected.settings.task == "segment", tmp_path / "saved"
    panel = opened(SegmentImage if is_image else ClusterPoints)
    picker = panel.picker
    picker.layers.value, picker.region.value = layer, job.region
    user.tick(picker.channels, job.channels)
    if job.pixel_size:
        user.type(picker.pixel_size.across, job.pixel_size)
        picker.pixel_size.across.box.editingFinished.emit()
    panel.options.set_values(job.options)
    user.press(panel)
    found = {"the dock": panel.session.outcome.result.labels}
    assert panel.methods.choice.current_choice == f"Automatic: {job.expected.method.title}"

    made = nd.run(layer, region=job.region, channels=job.channels, **job.options)[-1]
    found["nd.run"] = made[0] if is_image else made[1]["features"]["label"]

    assert "1 done" in run_folder(user, panel, inputs, tmp_path / "out", job.pattern)
    found["a folder"] = read_labels(tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "a_table.csv")
    assert table.shape[1] >= panel.session.outcome.result.table.shape[1]

    user.picks(saved)
    user.press(panel, panel.files.save_results)
    settings = saved / f"{layer.name}_settings.json"
    if is_image:
        mask = saved / "a_mask.tif" if job.region else None
        size = {"spacing": job.pixel_size, "unit": job.pixel_size and "µm"}
        again = nd.segment(layer.source.path, settings=settings, mask=mask, **size)
    else:
        again = nd.cluster(inputs / "a.csv", settings=settings)
    found["the saved files"] = again.labels

    assert job.expected.n_clusters
    for way, labels in found.items():
        np.testing.assert_array_equal(labels, job.expected.labels, way)


@pytest.mark.parametrize("typed", [{"splitting": 0.8}, {"min_diameter": 9}])
def test_a_folder_shares_sizes_only_if_asked_and_then_as_saved_settings_do(
    typed, opened, model, user, inputs, tmp_path
):
    tifffile.imwrite(inputs / "b.tif", NUCLEI[::2, ::2])
    open_tiff(model, inputs / "a.tif", NUCLEI)
    panel = opened(SegmentImage)
    panel.options.set_values(typed)
    run_folder(user, panel, inputs, tmp_path / "dock")
    user.click(panel.files.share)
    run_folder(user, panel, inputs, tmp_path / "dock shared")
    user.picks(tmp_path / "tuned.json")
    user.press(panel, panel.files.save)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in typed.items()]
    for name, more in (
        ("line", flags),
        ("line shared", ["--settings", str(tmp_path / "tuned.json")]),
    ):
        assert (
            main(["segment", str(inputs / "b.tif"), "-q", "-o", str(tmp_path / name), *more]) == 0
        )
    used = {
        name: nd.Settings.load(tmp_path / name / "b_settings.json").resolved
        for name in ("dock", "line", "dock shared", "line shared")
    }
    assert used["dock"] == used["line"] != used["line shared"] == used["dock shared"]


def test_a_folder_refuses_other_channels_that_its_files_lack(opened, model, user, inputs, tmp_path):
    layer, job = other_channels(model, inputs)
    panel = opened(SegmentImage)
    panel.picker.layers.value = layer
    user.tick(panel.picker.channels, job.channels)
    assert "Other channels would be missing" in run_folder(user, panel, inputs, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("method", [None, nd.DBSCAN])
def test_a_typed_length_keeps_its_unit_in_a_folder(method, opened, model, user, inputs, tmp_path):
    layer, typed = localise(model, inputs), {"pair_correlation": True, "pair_distance": 200}
    pd.DataFrame(layer.data / 1000, columns=["y [um]", "x [um]"]).to_csv(inputs / "a.csv")
    panel = opened(ClusterPoints)
    panel.methods.choice.value = method
    panel.options.set_values(typed | {"chance_test": False})
    run_folder(user, panel, inputs, tmp_path / "out")
    used = nd.Settings.load(tmp_path / "out" / "a_settings.json")
    assert (used.resolved["pair_distance"], used.unit) in [(200, "nm"), (0.2, "µm")]


def test_a_folder_refuses_a_coarser_level(opened, model, user, inputs, tmp_path):
    model.add_image([NUCLEI, NUCLEI[::2, ::2]])
    panel = opened(SegmentImage)
    panel.picker.level.value = 1
    assert "finest level" in run_folder(user, panel, inputs, tmp_path / "out")


def test_pixels_of_some_channels_are_not_run_on_more(opened, model, user, inputs, tmp_path):
    layer, job = other_channels(model, inputs)
    tifffile.imwrite(inputs / "a_w3.tif", NUCLEI)
    panel = opened(SegmentImage)
    panel.picker.layers.value = layer
    user.tick(panel.picker.channels, job.channels)
    panel.options.set_values({"find": "pixels"})
    assert "the files have more" in run_folder(user, panel, inputs, tmp_path / "out", job.pattern)


def test_a_mask_too_large_for_memory_is_saved_as_a_store(opened, model, user, inputs, monkeypatch):
    monkeypatch.setattr("napari_density.layers.image_source._LARGEST_EAGER_MASK", 0)
    job, panel = nuclei_with_a_region(model, inputs)[1], opened(SegmentImage)
    panel.picker.region.value, panel.overwrite.value = job.region, True
    user.press(panel)
    for _ in range(2):
        panel.session.outcome.save(inputs / "saved", "a", overwrite=True)
    again = nd.segment(NUCLEI, mask=inputs / "saved" / "a_mask.ome.zarr")
    np.testing.assert_array_equal(again.labels, job.expected.labels)


@pytest.mark.parametrize("name", ["plain_markers", "lesson_bacteria"])
def test_settings_of_a_release_give_in_the_dock_what_they_give_in_python(
    name, opened, user, reference_data
):
    path, sample = reference_data / "saved" / f"{name}.json", name.partition("_")[2]
    panel = opened(SegmentImage, sample)
    panel.setup.load(nd.Settings.load(path), path.name)
    user.press(panel)
    expected = nd.segment(sample_path(sample), settings=path)
    np.testing.assert_array_equal(panel.session.outcome.result.labels, expected.labels)
