import shutil

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("qtpy.QtWidgets", exc_type=ImportError)

import tifffile
from qtpy.QtCore import Qt

import napari_density as nd
from napari_density.layers.samples import sample_path
from napari_density.widgets.cluster_points import ClusterPoints
from napari_density.widgets.segment_image import SegmentImage
from napari_density.widgets.table_view import FrameView

NUCLEI = tifffile.imread(sample_path("nuclei_2d"))[:160, :160]


def test_the_table_sorts_filters_and_exports_what_it_shows(opened, model, user, tmp_path):
    panel = opened(ClusterPoints, "localisations")
    user.click(panel.options.fields["chance_test"].native)
    user.press(panel)
    result, table = panel.session.outcome.result, panel.table
    user.tab(panel, "Table")
    header = table.view.horizontalHeader()
    user.click(header.viewport(), (header.sectionViewportPosition(1) + 20, 8))
    least = result.table["count"].median()
    table.measure.value = "count"
    user.type(table.least, least)
    user.until(lambda: not table.typing.isActive())
    kept = result.table[result.table["count"] >= least].sort_values("molecules", kind="stable")
    points, prints = (
        model.layers["localisations clusters"],
        model.layers["localisations footprints"],
    )
    in_sight = prints.data * (prints.colormap.map(prints.data)[..., 3] > 0)
    assert set(result.labels[points.shown]) == set(np.unique(in_sight)) == {0, *kept["label"]}
    user.click(panel.hide_noise)
    assert set(result.labels[points.shown]) == set(kept["label"])
    user.picks(tmp_path / "kept.csv")
    user.press(panel, table.export)
    assert pd.read_csv(tmp_path / "kept.csv")["label"].tolist() == kept["label"].tolist()
    before = list(model.layers)
    user.press(panel)
    assert set(result.labels[points.shown]) == set(kept["label"])
    assert list(model.layers) == before
    assert panel.tabs.tabText(panel.tabs.indexOf(table)) == "Table •"
    panel.close()
    assert set(np.unique(prints.data)) == set(result.labels[points.shown]) == set(result.labels)


def test_a_long_table_formats_only_the_cells_in_sight(user, monkeypatch):
    formatted = []
    monkeypatch.setattr("napari_density.widgets.table_view._cell", formatted.append)
    view = FrameView("")
    view.show()
    view.show_frame(pd.DataFrame(np.random.default_rng(0).random((100_000, 8))))
    view.sortByColumn(3, Qt.SortOrder.DescendingOrder)
    view.selectRow(90_000)
    view.grab()
    assert view.model().frame[3].iloc[view.model().rows].is_monotonic_decreasing
    assert 0 < len(formatted) < 5000
    view.deleteLater()


def test_import_finds_the_columns_or_lets_the_user_pick_them(opened, model, user, tmp_path):
    panel = opened(ClusterPoints)
    user.picks(sample_path("tracks"))
    user.press(panel, panel.importer)
    user.press(panel, user.dialog(panel).confirm)
    assert [type(layer).__name__ for layer in model.layers] == ["Tracks", "Points"]
    assert panel.picker.about.value.endswith("2-D in µm, frames, tracks")

    panel.picker.region.value = model.add_shapes([[(0, 0, 0), (0, 9, 0), (0, 9, 9), (0, 0, 9)]])
    assert panel.picker.region.value is not None
    (tmp_path / "odd.csv").write_text("east,north,when\n1,2,7\n3,4,8\n")
    user.picks(tmp_path / "odd.csv")
    user.press(panel, panel.importer)
    dialog = user.dialog(panel)
    user.click(dialog.confirm)
    assert dialog.problem.value == "Pick the columns of x and y."
    for role, name in {"x": "east", "y": "north", "frame": "when"}.items():
        dialog.roles[role].value = name
    user.type(dialog.pixel_size, 100)
    user.press(panel, dialog.confirm)
    assert panel.picker.region.value is None
    table = panel.picker.read_source().table
    assert (table.coordinates.tolist(), table.unit) == ([[200, 100], [400, 300]], "nm")
    assert table.frames.tolist() == [7, 8]


def test_settings_give_the_same_labels_in_python_and_on_other_pixels(opened, model, user, tmp_path):
    model.add_image(NUCLEI, scale=(0.4, 0.4), units="um")
    first, path = opened(SegmentImage), tmp_path / "settings.json"
    first.methods.choice.value = nd.DBSCAN
    first.methods.form.set_values({"min_samples": 20})
    first.options.set_values({"sensitivity": 0.35})
    user.press(first)
    user.tab(first, "Files")
    user.picks(path)
    user.press(first, first.files.save)
    in_python = nd.segment(NUCLEI, spacing=0.4, unit="µm", settings=path)
    np.testing.assert_array_equal(first.session.outcome.result.labels, in_python.labels)

    second = opened(SegmentImage)
    user.tab(second, "Files")
    user.press(second, second.files.load)
    assert second.methods.form.fields["min_samples"].value == 20
    finer = NUCLEI.repeat(2, 0).repeat(2, 1)
    model.add_image(finer, scale=(200, 200), units="nm")
    assert "rescaled" in user.press(second)
    in_python = nd.segment(finer, spacing=200, unit="nm", settings=path)
    np.testing.assert_array_equal(second.session.outcome.result.labels, in_python.labels)

    second.methods.form.set_values({"min_samples": None})
    assert second.setup.request().settings.requested["min_samples"] is None
    model.add_image(NUCLEI)
    assert "cannot be used on data in pixels" in second.bar.status.toPlainText()
    assert second.setup.request().settings is None


def test_rescaling_is_offered_for_points_and_not_done_unasked(opened, user, tmp_path):
    half = nd.read_points(sample_path("rings")).take(slice(None, None, 2))
    nd.cluster(half, nd.DBSCAN(8, 5), chance_test=False).settings.save(tmp_path / "half.json")
    panel = opened(ClusterPoints, "rings")
    user.tab(panel, "Files")
    user.picks(tmp_path / "half.json")
    user.press(panel, panel.files.load)
    assert panel.methods.form.fields["min_samples"].value == 5
    user.tab(panel, "Set up")
    user.click(panel.rescale)
    user.press(panel)
    assert panel.session.outcome.result.settings.resolved["min_samples"] == 9


@pytest.mark.parametrize("on", ["an image file", "a table", "a region with settings"])
def test_the_copied_python_repeats_the_run(on, opened, model, user, tmp_path):
    if on == "a table":
        panel = opened(ClusterPoints, "rings")
        panel.methods.form.set_values({"eps": 4.5})
    else:
        tifffile.imwrite(tmp_path / "it's.tif", NUCLEI)
        from napari.layers._source import layer_source

        with layer_source(path=str(tmp_path / "it's.tif")):
            model.add_image(NUCLEI, name="it's", scale=(2, 2), units="um")
        panel = opened(SegmentImage)
        if "region" in on:
            panel.setup.load(nd.segment(NUCLEI, spacing=2, unit="µm", diameter=70).settings, "")
            panel.picker.region.value = model.add_shapes([[(0, 0), (200, 300)]], units="um")
        panel.options.set_values({"splitting": 0.8})
    user.press(panel)
    user.tab(panel, "Files")
    user.click(panel.files.copy)
    names = {"viewer": model}
    exec(user.application.clipboard().text(), names)
    labels = names["layers"][0][0] if "region" in on else names["result"].labels
    assert labels.any()
    np.testing.assert_array_equal(labels, panel.session.outcome.result.labels)


def test_results_are_saved_and_not_overwritten_unasked(opened, model, user, tmp_path):
    model.add_image(NUCLEI, name="well A/1")
    panel = opened(SegmentImage)
    user.press(panel)
    user.tab(panel, "Files")
    user.picks(tmp_path)
    user.press(panel, panel.files.save_results)
    saved = tifffile.imread(tmp_path / "well A_1_labels.tif")
    np.testing.assert_array_equal(saved, panel.session.outcome.result.labels)
    assert "Replace earlier files" in user.press(panel, panel.files.save_results)
    user.click(panel.overwrite)
    assert user.press(panel, panel.files.save_results).startswith("Wrote")
    assert panel.session.outcome.result.verdict in panel.bar.status.toPlainText()


@pytest.mark.parametrize(
    ("kind", "sample"), [(SegmentImage, "nuclei_2d"), (ClusterPoints, "rings")]
)
def test_a_folder_is_run_with_the_present_settings_and_a_bad_file_named(
    kind, sample, opened, user, tmp_path
):
    path, inputs, output = sample_path(sample), tmp_path / "in", tmp_path / "out"
    inputs.mkdir()
    for name in ("a", "b"):
        shutil.copy(path, inputs / f"{name}{path.suffix}")
    (inputs / f"broken{path.suffix}").write_text("nothing of use")
    panel = opened(kind, sample)
    user.press(panel)
    user.tab(panel, "Files")
    assert user.press(panel, panel.files.run).startswith("Choose the folder")
    user.type(panel.files.inputs.line_edit, inputs)
    user.type(panel.files.output.line_edit, output)
    assert f"\nbroken{path.suffix}: " in user.press(panel, panel.files.run)
    table = pd.read_csv(output / "b_table.csv")
    np.testing.assert_allclose(table["area"], panel.session.outcome.result.table["area"])


@pytest.mark.parametrize("layer", ["split out", "with the other ticked", "of no file"])
def test_a_folder_is_segmented_in_the_channel_that_the_layer_was_split_from(
    layer, opened, model, user, tmp_path
):
    inputs, output = tmp_path / "in", tmp_path / "out"
    inputs.mkdir()
    calibration = {"imagej": True, "resolution": (2, 2), "metadata": {"axes": "CYX", "unit": "um"}}
    tifffile.imwrite(inputs / "a.tif", np.stack([NUCLEI, NUCLEI[::-1]]), **calibration)
    tifffile.imwrite(inputs / "b.tif", np.stack([NUCLEI.T, NUCLEI]), **calibration)
    other = model.add_image(NUCLEI.T, name="b layer 0")
    model.add_image(NUCLEI // 2 if layer == "of no file" else NUCLEI, name="b layer 1")
    panel = opened(SegmentImage)
    if "ticked" in layer:
        user.tick(panel.picker.channels, [other])
    user.press(panel)
    user.tab(panel, "Files")
    panel.files.inputs.line_edit.value = str(inputs)
    panel.files.output.line_edit.value = str(output)
    said = user.press(panel, panel.files.run)
    if layer == "of no file":
        assert "choose its Channel" in said and not output.exists()
    else:
        assert said.startswith("2 files: 2 done.") and said.endswith(f"are in {output}.")
        labels = tifffile.imread(output / "b_labels.tif")
        np.testing.assert_array_equal(labels, panel.session.outcome.result.labels)
        table = pd.read_csv(output / "b_table.csv")
        assert set(table["length_unit"]) == {"um"}
        np.testing.assert_allclose(table["area"], panel.session.outcome.result.table["area"] / 4)


def test_settings_from_a_split_channel_never_segment_all_channels(opened, model, user, tmp_path):
    model.add_image(NUCLEI.T, name="GFP")
    model.add_image(NUCLEI, name="DAPI")
    panel = opened(SegmentImage)
    user.press(panel)
    tuned = panel.session.outcome.result
    user.tab(panel, "Files")
    user.picks(tmp_path / "tuned.json")
    user.press(panel, panel.files.save)
    both, saved = np.stack([NUCLEI.T, NUCLEI]), {"settings": tmp_path / "tuned.json"}

    named = nd.segment(nd.Picture(both, "CYX", channel_names=("GFP", "DAPI")), **saved)
    for result in (
        named,
        nd.segment(both, axes="CYX", channel=1, **saved),
        nd.segment(NUCLEI, **saved),
    ):
        np.testing.assert_array_equal(result.labels, tuned.labels)
    with pytest.raises(nd.InputError, match="no channel 'DAPI'"):
        nd.segment(both, axes="CYX", **saved)


def test_the_preview_of_a_split_channel_outlasts_its_renaming(opened, model, user):
    model.add_image(np.stack([NUCLEI.T, NUCLEI]), channel_axis=0)
    panel = opened(SegmentImage)
    user.click(panel.preview.switch)
    user.wait(panel)
    panel.picker.layer.name = "DAPI"
    panel.options.set_values({"sensitivity": 0.6})
    assert user.wait(panel).startswith("Preview.")


def test_a_cloud_shows_all_its_depths_in_the_flat_view(opened, model, user, tmp_path):
    (tmp_path / "cloud.csv").write_text("x,y,z\n0,0,-300.5\n50,70,0.5\n90,20,400.5\n")
    panel = opened(ClusterPoints)
    user.picks(tmp_path / "cloud.csv")
    user.press(panel, panel.importer)
    user.press(panel, user.dialog(panel).confirm)
    model.dims.ndisplay = 2
    assert len(model.layers[0]._view_data) == 3


def test_a_missing_time_window_is_asked_for_by_its_label(opened, user):
    panel = opened(ClusterPoints, "tracks")
    panel.options.set_values({"time": "window"})
    assert user.press(panel).startswith("Type a Time window")


def test_hide_noise_acts_on_the_preview(opened, model, user):
    panel = opened(ClusterPoints, "localisations")
    panel.methods.form.set_values({"eps": 30, "min_samples": 20})
    source = model.layers["localisations"]
    user.click(panel.preview.switch)
    user.wait(panel)
    preview = model.layers["localisations preview"]
    clustered = preview.face_color[:, -1] == 1
    assert preview.face_color[:, -1].all() and 0 < clustered.mean() < 1
    user.click(panel.hide_noise)
    user.wait(panel)
    np.testing.assert_array_equal(preview.face_color[:, -1] > 0, clustered)
    assert not source.visible
    user.click(panel.preview.switch)
    assert source.visible


def test_a_folder_is_run_by_the_names_of_channels_whatever_their_order(
    opened, model, user, tmp_path, monkeypatch
):
    from napari.layers._source import layer_source

    image = nd.read_image(sample_path("markers"))
    for name, order in ("a", [0, 1, 2]), ("b", [1, 2, 0]):
        names = {"axes": "CYX", "Channel": {"Name": [image.channel_names[n] for n in order]}}
        pixels, path = image.data[order, :200, :200], tmp_path / f"{name}.ome.tif"
        tifffile.imwrite(path, pixels, photometric="minisblack", metadata=names)
    panel = opened(SegmentImage, "markers")
    fields = panel.options.fields
    fields["spots"].value = image.channel_names.index("gH2AX")
    with layer_source(path=str(path)):
        model.add_image(pixels, rgb=False)
    assert [fields[name].current_choice for name in ("channel", "spots")] == ["DAPI", "gH2AX"]
    model.dims.set_point(0, 1)
    user.press(panel)
    assert model.dims.point[0] == fields["spots"].value

    user.tab(panel, "Files")
    user.type(panel.files.output.line_edit, tmp_path / "out")
    user.press(panel, panel.files.run)
    counts = pd.read_csv(tmp_path / "out" / "summary.csv")["spot_count"].tolist()
    assert counts == [panel.session.outcome.result.totals["spot_count"]] * 2 != [0, 0]
    urls = []
    monkeypatch.setattr("qtpy.QtGui.QDesktopServices.openUrl", urls.append)
    user.click(panel.files.report)
    assert urls[0].toString() == (tmp_path / "out" / "report.html").as_uri()


def test_nothing_is_exported_under_a_filter_that_cannot_be_read(opened, user, tmp_path):
    user.press(panel := opened(ClusterPoints, "rings"))
    user.tab(panel, "Table")
    panel.table.measure.value = "count"
    user.type(panel.table.least, "1,000")
    user.picks(tmp_path / "rows.csv")
    assert "could be 1000" in user.press(panel, panel.table.export)
    assert not (tmp_path / "rows.csv").exists()
