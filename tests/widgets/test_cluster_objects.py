"""The Cluster Objects widget."""

import numpy as np
import pandas as pd

import napari_density as nd
from napari_density.widgets.cluster_features import ClusterFeatures

RNG = np.random.default_rng(0)
KINDS = RNG.integers(0, 2, 200)
# Unscaled, the noise in the area would drown the difference in shape.
FEATURES = pd.DataFrame({"area": RNG.normal(900, 50, 200), "shape": RNG.normal(KINDS / 2, 0.02)})


def test_labels_get_the_classes_that_python_gives_as_colours_and_a_column(opened, model, user):
    ids = 3 * np.arange(1, 201)
    features = pd.concat([pd.DataFrame({"index": [0]}), FEATURES.assign(index=ids)])
    layer = model.add_labels(ids.reshape(10, 20), features=features)
    before, panel = layer.colormap.map(ids), opened(ClusterFeatures)
    assert "Tick the columns" in user.press(panel)
    user.tick(panel.picker.columns, ["area", "shape"])
    user.press(panel)
    classes = nd.cluster(FEATURES, columns=["area", "shape"]).labels
    assert layer.features["class"].tolist() == [0, *classes]
    assert len({*zip(classes[classes > 0], KINDS[classes > 0], strict=True)}) == 2
    pairs = {*zip(classes, map(tuple, layer.colormap.map(ids)), strict=True)}
    assert len(pairs) == len(set(classes)) == len({colour for _, colour in pairs})
    assert panel.plot.canvas.figure.axes[0].get_xlabel() == "area"
    layer.features = features  # as when the image is segmented again
    assert panel.result is None and np.array_equal(layer.colormap.map(ids), before)


def test_points_take_any_method_and_keep_a_class_column_of_their_own(opened, model, user, tmp_path):
    features = FEATURES.assign(**{"class": "mine"})
    layer = model.add_points(RNG.random((200, 2)), features=features, face_color="red")
    panel = opened(ClusterFeatures)
    user.tick(panel.picker.columns, ["shape"])
    panel.methods.choice.value = nd.DWGDPC
    user.type(panel.methods.form.fields["n_clusters"], 2)
    for _ in range(2):
        user.press(panel)
    assert list(layer.features) == [*features, "new class"] and set(layer.features["class"]) == {
        "mine"
    }
    assert (
        len({*zip(layer.features["new class"], KINDS, map(tuple, layer.face_color), strict=True)})
        == 2
    )
    user.tab(panel, "Classes")
    user.picks(tmp_path / "classes.csv")
    user.press(panel, panel.export)
    assert len(pd.read_csv(tmp_path / "classes.csv")) == 200
    panel.close()
    assert np.array_equal(np.unique(layer.face_color, axis=0), [[1, 0, 0, 1]])


def test_columns_are_ticked_by_a_search_and_classes_are_named(opened, model, user, tmp_path):
    features = FEATURES.assign(mean_CD3=KINDS * 9.0, mean_CD8=-9.0 * KINDS, max_CD3=1.0)
    layer = model.add_points(
        RNG.random((200, 2)), features=features + RNG.normal(0, 0.1, features.shape)
    )
    panel = opened(ClusterFeatures)
    panel.picker.search.value = "cd MEAN"
    panel.picker.tick_found.native.click()
    assert panel.picker.columns.value == ["mean_CD3", "mean_CD8"]
    assert sum(not tick.native.isHidden() for tick in panel.picker.columns) == 2
    user.press(panel)
    user.tab(panel, "Classes")
    panel.classes.selectRow(1)
    panel.class_name.value = name = "=T $cells^$"
    panel.class_name.native.returnPressed.emit()
    assert (layer.features["class_name"] == name).equals(layer.features["class"] == 2)
    user.picks(tmp_path / "classes.csv")
    user.press(panel, panel.export)
    saved = pd.read_csv(tmp_path / "classes.csv")
    assert (saved["class_name"] == f"'{name}").equals(saved["class"] == 2)

    axes = panel.heat_map.drawing(nd.Theme(), None).axes[0]
    axes.figure.draw_without_rendering()  # which fails if the name is read as a formula
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", name]
    high = saved.groupby("class")[["mean_CD3", "mean_CD8"]].mean().to_numpy().argmax(axis=0)
    assert axes.images[0].get_array().argmax(axis=1).tolist() == high.tolist()
    panel.plot.drawing(nd.Theme(), None).draw_without_rendering()
    user.press(panel)
    assert "class_name" not in layer.features  # the new classes have other numbers


def test_a_table_without_positions_is_imported_and_classed(opened, model, user, tmp_path):
    FEATURES.to_csv(tmp_path / "cells.csv", index=False)
    user.picks(tmp_path / "cells.csv")
    user.press(panel := opened(ClusterFeatures), panel.importer)
    dialog = user.dialog(panel)
    dialog.roles["x"].value, dialog.roles["y"].value = FEATURES
    user.press(panel, dialog.confirm)
    user.click(panel.picker.tick_found)
    user.press(panel)
    classes = nd.cluster(tmp_path / "cells.csv", columns=list(FEATURES)).labels
    assert model.layers["cells"].features["class"].tolist() == classes.tolist()
