import numpy as np
import pandas as pd
import pytest
import tifffile
from instrument_files import write_czi
from made_up import blobs, discs
from napari.layers import Image, Layer
from napari.layers._source import layer_source
from npe2 import PluginManager, PluginManifest

import napari_density as nd
from napari_density.layers.reader import get_reader
from napari_density.widgets.cluster_points import ClusterPoints
from napari_density.widgets.segment_image import SegmentImage

IMAGE = discs(72)[0]


@pytest.fixture
def segmented(model, opened, user):
    model.add_image(IMAGE, name="cells")
    panel = opened(SegmentImage)
    user.press(panel)
    return panel, model.layers["cells objects"]


def open_as_napari_does(model, path):
    with layer_source(path=str(path)):
        return model.add_image(tifffile.imread(path), name=path.stem)


def saved(user, panel, folder):
    user.tab(panel, "Files")
    user.picks(folder)
    user.until(lambda: not panel.painting.isActive() and not panel.bar.busy)
    user.press(panel, panel.files.save_results)
    return tifffile.imread(folder / "cells_labels.tif"), pd.read_csv(folder / "cells_table.csv")


def test_painting_and_erasing_are_saved(segmented, user, tmp_path):
    panel, layer = segmented
    erased = int(layer.data[12, 12])
    layer.fill((12, 12), 0)
    user.until(
        lambda: panel.session.outcome.result.n_clusters == 8 and not panel.painting.isActive()
    )
    layer.data[:2, :3] = 50  # as from the console, which napari does not announce
    labels, table = saved(user, panel, tmp_path)
    assert np.array_equal(labels, layer.data) and erased not in labels
    assert set(table["label"]) == set(np.unique(labels)) - {0}
    assert table.set_index("label")["area"][50] == 6


def test_the_table_follows_an_edit_and_its_undoing(segmented, user):
    panel, layer = segmented
    layer.fill((12, 12), 0)
    user.until(lambda: panel.session.outcome.result.n_clusters == 8)
    assert len(layer.metadata["table"]) == 8
    layer.undo()
    user.until(lambda: panel.session.outcome.result.n_clusters == 9)


def test_objects_that_a_filter_hides_are_not_taken_as_erased(segmented, user, model, tmp_path):
    panel, layer = segmented
    hidden = layer.data[[36, 60], [36, 60]].copy()
    panel.session.outcome.output.hide_clusters(model, hidden, np.arange(1, 10))
    layer.fill((12, 12), 0)
    assert set(hidden) < set(saved(user, panel, tmp_path)[1]["label"])
    assert panel.session.outcome.result.n_clusters == 8


def test_a_result_that_is_the_region_is_not_replaced(segmented, user, model):
    panel, layer = segmented
    before = layer.data.copy()
    panel.picker.region.value = layer
    panel.options.set_values({"exclude_border": True})
    user.press(panel)
    assert len(model.layers) == 3 and layer.visible and np.array_equal(layer.data, before)
    assert layer.contour == model.layers[-1].contour > 0


def test_edited_clusters_of_points_are_not_saved_as_if_unedited(model, opened, user, tmp_path):
    model.add_points(blobs()[["y", "x"]].to_numpy())
    panel = opened(ClusterPoints)
    user.press(panel)
    model.layers[-1].remove([0])
    user.tab(panel, "Files")
    user.picks(tmp_path)
    assert "were edited" in user.press(panel, panel.files.save_results)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "matrix", [[[0.25, 0], [0, 0.25]], [[0, -0.25], [0.25, 0]], [[0.25, 0], [0.1, 0.25]]]
)
def test_a_layers_affine_sets_its_areas(matrix):
    affine = np.eye(3)
    affine[:2, :2] = matrix
    metadata = nd.run(Image(IMAGE, affine=affine, scale=(2, 2)))[0][1]["metadata"]
    in_pixels = nd.segment(IMAGE).table["area"].sum()
    assert metadata["table"]["area"].sum() == pytest.approx(in_pixels / 4, rel=0.03)


def test_a_typed_pixel_size_scales_the_image_and_what_lies_on_it(model, opened, user):
    image, other = model.add_image(IMAGE), model.add_image(IMAGE[:30], name="other")
    shapes = model.add_shapes([[(0, 0), (40, 40)]])
    panel = opened(SegmentImage)
    panel.picker.layers.value = image
    user.type(panel.picker.pixel_size.across, 0.5)
    user.press(panel)
    assert (panel.session.outcome.result.spacing, panel.session.outcome.result.unit) == (
        (0.5, 0.5),
        "µm",
    )
    assert [each.scale[0] for each in (image, shapes, other)] == [0.5, 0.5, 1]


@pytest.mark.parametrize("z_step", [2.0, None])
def test_a_stack_gets_its_files_voxel_size_or_asks_for_it(model, opened, user, tmp_path, z_step):
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    sizes |= {"PhysicalSizeZ": z_step} if z_step else {}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.stack([IMAGE] * 6), metadata=sizes)
    panel = opened(SegmentImage)
    layer = open_as_napari_does(model, tmp_path / "a.ome.tif")
    if z_step is None:
        assert "under Pixel size" in user.press(panel)
        user.type(panel.picker.pixel_size.depth, 2)
    assert panel.picker.read_source().image.spacing == (2, 0.5, 0.5)
    assert layer.scale.tolist() == [2, 0.5, 0.5]
    assert panel.picker.read_source().reading.get("spacing") == (None if z_step else (2, 0.5, 0.5))
    assert model.add_labels(np.zeros(layer.data.shape, int)).scale.tolist() == [2, 0.5, 0.5]


def test_a_microscopes_file_opens_by_scene_and_shows_the_channel_segmented(
    model, opened, user, tmp_path
):
    scenes = [[((0, 0), [0 * IMAGE, IMAGE])], [((900, 0), [IMAGE, 0 * IMAGE])]]
    path = str(write_czi(tmp_path / "a.czi", scenes))
    panel = opened(SegmentImage)
    for made in get_reader(path)(path):
        model.add_layer(Layer.create(*made))
    assert panel.picker.layer.name == "a [1]"
    panel.options.set_values({"channel": 1})
    model.dims.set_point(0, 0)
    user.press(panel)
    result = panel.session.outcome.result
    assert (result.n_clusters, result.unit, model.dims.point[0]) == (9, "µm", 1)
    assert "mean_intensity_DAPI" in result.table


def test_of_split_channels_the_nuclear_stain_is_picked(model, opened):
    panel = opened(SegmentImage)
    model.add_image(np.stack([IMAGE] * 3), channel_axis=0, name=["GFP", "Hoechst 33342", "RFP"])
    assert panel.picker.layer.name == "Hoechst 33342"


def test_a_plate_is_run_in_the_channel_of_the_open_file(model, opened, user, tmp_path):
    for name, image in {"A1_w1": 0 * IMAGE, "A1_w2": IMAGE}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", image)
    open_as_napari_does(model, tmp_path / "A1_w2.tif")
    panel = opened(SegmentImage)
    user.tab(panel, "Files")
    files = panel.files
    for field, text in (
        (files.inputs.line_edit, tmp_path),
        (files.output.line_edit, tmp_path / "out"),
    ):
        field.value = str(text)
    files.pattern.value = "{well}_w{channel}.tif"
    assert "1 done" in user.press(panel, files.run)
    assert nd.Settings.load(tmp_path / "out/A1_settings.json").resolved["channel"] == 1


def test_an_import_leaves_nothing_of_the_previous_file(opened, user, tmp_path):
    panel = opened(ClusterPoints)
    for name, count, unit in ("a", 4, "nm"), ("b", 2, "µm"):
        names = {axis: f"{axis} [{unit}]" for axis in "xy"}
        blobs(count).rename(columns=names).to_csv(tmp_path / f"{name}.csv", index=False)
        user.picks(tmp_path / f"{name}.csv")
        user.press(panel, panel.importer)
        user.press(panel, user.dialog(panel).confirm)
        about = panel.picker.about.value
        assert f"{80 * count} points" in about and unit in about
        fields = panel.methods.form.fields
        assert not any(map(str.isdigit, fields["min_samples"].box.lineEdit().placeholderText()))
        user.press(panel)


@pytest.mark.parametrize("name", ["slide.ome.tif", "slide.svs"])
def test_a_pyramid_opens_lazily_with_its_pixel_size(model, tmp_path, name):
    pixels = np.random.default_rng(0).integers(0, 255, (512, 768, 3), np.uint8)
    stored = {"tile": (128, 128), "compression": "zlib", "photometric": "rgb"}
    with tifffile.TiffWriter(path := str(tmp_path / name)) as file:
        if name.endswith("svs"):
            stored |= {"description": "Aperio Image Library\n768x512|MPP = 0.25", "metadata": None}
            file.write(pixels, **stored)
            file.write(pixels[::16, ::16], **stored | {"tile": None})
        else:
            sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
            file.write(pixels, subifds=2, metadata=sizes, **stored)
        for step in 2, 4:
            file.write(pixels[::step, ::step], subfiletype=int("ome" in name), **stored)
    layer = model.add_layer(Layer.create(*get_reader(path)(path)[0]))
    assert layer.rgb and layer.level_shapes.tolist() == [[512, 768], [256, 384], [128, 192]]
    assert (layer.scale.tolist(), str(layer.units[0])) == ([0.25, 0.25], "micrometer")
    assert not isinstance(layer.data[0], np.ndarray)
    assert np.array_equal(layer.data[1][100:150, 7:300], pixels[::2, ::2][100:150, 7:300])
    assert nd.run(layer, level=1, diameter=20)[0][1]["scale"].tolist() == [0.5, 0.5]


def test_any_ome_tiff_opens_with_our_reader_and_a_plain_tiff_is_left_to_napari(model, tmp_path):
    manifest, plugins = PluginManifest.from_distribution("napari-density"), PluginManager()
    plugins.register(manifest)
    assert not list(plugins.iter_compatible_readers("plain.tif"))
    path = str(tmp_path / "flat.ome.tif")
    assert list(plugins.iter_compatible_readers(path))
    tifffile.imwrite(path, IMAGE, metadata={"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25})
    layer = model.add_layer(Layer.create(*get_reader(path)(path)[0]))
    assert np.array_equal(layer.data, IMAGE) and layer.scale.tolist() == [0.25, 0.25]


def test_edits_that_were_saved_outlast_a_run_that_overwrites(segmented, user, tmp_path):
    panel, layer = segmented
    layer.fill((12, 12), 0)
    assert saved(user, panel, tmp_path)[1]["labels_corrected"].all()
    tifffile.imwrite(tmp_path / "cells.tif", IMAGE)
    panel.files.inputs.value = panel.files.output.value = tmp_path
    panel.overwrite.value = True
    for discard, count in (False, 8), (True, 9):
        panel.files.discard.value = discard
        user.press(panel, panel.files.run)
        assert pd.read_csv(tmp_path / "summary.csv")["count"].tolist() == [count]
    assert not panel.files.discard.value
