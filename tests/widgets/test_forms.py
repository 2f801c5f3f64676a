import numpy as np
import pandas as pd
import pytest

pytest.importorskip("qtpy.QtWidgets", exc_type=ImportError)

import tifffile
from qtpy.QtWidgets import QWidget

import napari_density as nd
from napari_density.layers.samples import sample_path
from napari_density.methods import MAIN_METHODS, METHODS
from napari_density.model.parameters import parameter
from napari_density.widgets.cluster_points import ClusterPoints
from napari_density.widgets.controls import Row
from napari_density.widgets.segment_image import SegmentImage

NUCLEI = tifffile.imread(sample_path("nuclei_2d"))[:160, :160]


def in_sight(form):
    return {name for name, field in form.fields.items() if field.native.isVisible()}


def basic_in_sight(form):
    return in_sight(form) - {each.name for each in form._kind.declarations() if each.advanced}


def test_each_method_shows_its_own_parameters_and_asks_for_its_defaults(opened, user):
    panel = opened(ClusterPoints, "rings")
    methods = panel.methods
    methods.choice.value = nd.DWGDPC
    assert in_sight(methods.form) == basic_in_sight(methods.form)
    user.click(methods.more.toggle)
    methods.choice.value = None
    assert methods.choice.choices == (None, *MAIN_METHODS, "More methods…")
    methods.choice.value = "More methods…"
    methods.choice.native.hidePopup()
    assert (methods.choice.choices, methods.choice.value) == ((None, *METHODS.values()), None)
    for kind in METHODS.values():
        methods.choice.value = kind
        visible = {each: in_sight(form) for each, form in methods.forms.items() if in_sight(form)}
        assert visible == {kind: set(kind.model_fields)}
        assert (panel.setup.request().method, panel.setup.request().options) == (kind(), {})


def test_a_new_method_needs_no_widget_code(opened, user, monkeypatch):
    class Novel(nd.DBSCAN):
        title = "Novel"
        halo: float | None = parameter(None, "Halo", "How wide.", quantity="length", gt=0)

    monkeypatch.setitem(METHODS, "novel", Novel)
    panel = opened(ClusterPoints, "localisations")
    panel.setup.choose_method(Novel)
    user.type(panel.methods.form.fields["halo"], "12,5")
    assert panel.setup.request().method == Novel(halo=12.5)


@pytest.mark.parametrize(
    ("kind", "sample"),
    [(SegmentImage, "colour"), (SegmentImage, "nuclei_3d"), (ClusterPoints, "localisations")],
)
def test_a_newcomer_faces_at_most_five_tabs_and_six_fields(kind, sample, opened):
    panel = opened(kind, sample)
    parts = [getattr(each, "_magic_widget", None) for each in panel.findChildren(QWidget)]
    assert 2 < sum(isinstance(part, Row) and part.visible for part in parts) <= 6
    assert sum(map(panel.tabs.isTabVisible, range(panel.tabs.count()))) <= 5


def test_only_the_options_that_the_layer_has_a_use_for_are_shown(opened, model, user):
    images, points = opened(SegmentImage, "nuclei_2d"), opened(ClusterPoints, "rings")
    for panel in images, points:
        user.click(panel.more.toggle)
    few = {"find", "diameter", "sensitivity", "splitting", "min_diameter", "exclude_border", "ring"}
    assert basic_in_sight(images.options) == few
    assert not in_sight(images.methods.form)
    assert basic_in_sight(points.options) == {"diameter", "chance_test", "pair_correlation"}
    opened(SegmentImage, "colour", "tracks")
    assert basic_in_sight(images.options) == few | {"channel", "stain", "spots"}
    assert basic_in_sight(points.options) == {
        "diameter",
        "chance_test",
        "pair_correlation",
        "time",
        "frame_interval",
    }
    images.options.fields["stain"].value = "dab"
    images.picker.layers.value = model.layers["nuclei_2d"]
    assert images.setup.request().options == {}


def test_the_estimate_is_shown_and_a_step_starts_from_it(opened, model, user):
    model.add_image(NUCLEI)
    panel = opened(SegmentImage)
    user.press(panel)
    field, estimate = panel.options.fields["diameter"], nd.segment(NUCLEI).settings.resolved
    assert field.box.lineEdit().placeholderText() == f"auto: {estimate['diameter']:.3g}"
    field.box.stepUp()
    assert field.value == pytest.approx(1.1 * estimate["diameter"], rel=0.01)
    panel.options.set_values({"find": "spots"})
    assert field.box.lineEdit().placeholderText() == "auto"


def test_a_comma_that_may_mark_thousands_is_refused(opened, user):
    panel = opened(ClusterPoints, "localisations")
    user.type(panel.methods.form.fields["eps"], "1,000")
    assert "could be 1000 or 1.000" in user.press(panel)


def test_a_reset_starts_on_the_nuclear_stain_again(opened):
    panel = opened(SegmentImage, "markers")
    setup = panel.setup
    panel.options.set_values({"find": "cells"})
    assert setup.request().options == {"find": "cells", "nuclei": "DAPI"}
    setup.forget()
    assert setup.request().options == {"channel": "DAPI"}


def test_all_channels_are_used_when_the_form_says_so_and_again_from_its_settings(opened, user):
    panel = opened(SegmentImage, "markers")
    panel.options.set_values({"channel": None})
    user.press(panel)
    settings = panel.session.outcome.result.settings
    assert settings.resolved["channel"] is None
    panel.options.set_values({"channel": 1})
    panel.setup.load(settings, "a file")
    assert panel.options.fields["channel"].value is None


def test_typed_lengths_convert_with_the_unit_and_never_pass_for_pixels(opened, model, user):
    model.add_image(NUCLEI, units="um")
    panel = opened(SegmentImage)
    user.type(panel.options.fields["diameter"], 8.5)
    model.add_image(NUCLEI, units="nm")
    assert panel.setup.request().options == {"diameter": 8500}
    model.add_image(NUCLEI[1:])
    assert panel.setup.request().options == {}
    assert "reset: Diameter" in panel.bar.status.toPlainText()


def test_the_user_sees_and_changes_axes_level_and_channels(opened, model, user):
    film = np.stack([NUCLEI] * 5)
    model.add_image([film, film[:, ::2, ::2]], name="dapi")
    panel = opened(SegmentImage)
    model.add_image([2 * film, 2 * film[:, ::2, ::2]], name="gfp")
    picker = panel.picker
    picker.layers.value = model.layers["dapi"]
    assert (picker.axes.native.placeholderText(), picker.level.current_choice) == (
        "ZYX",
        "0: 160 × 160",
    )
    user.type(picker.axes, "tyx")
    picker.level.value = 1
    user.click(picker.channels[0])
    user.press(panel)
    result = panel.session.outcome.result
    assert (result.axes, result.labels.shape) == ("TYX", (5, 80, 80))
    assert result.settings.requested["channel"] == "dapi"
    np.testing.assert_allclose(
        result.table["mean_intensity_gfp"], 2 * result.table["mean_intensity_dapi"]
    )
    user.type(picker.axes, "TTX")
    assert "a role of its own" in user.press(panel)


def test_a_parameter_tuned_on_merged_blinks_goes_on_counting_molecules(opened, user):
    panel = opened(ClusterPoints, "localisations")
    user.press(panel)
    first = panel.session.outcome.result
    assert first.settings.resolved["blinking"] == "merge"
    for name in ("eps", "min_samples"):
        user.type(panel.methods.form.fields[name], first.settings.resolved[name])
    user.press(panel)
    np.testing.assert_array_equal(panel.session.outcome.result.labels, first.labels)


def test_feature_columns_join_the_position_each_with_its_scale(opened, model, user):
    model.add_points(np.zeros((3, 2)), features=pd.DataFrame({"a": 1, "b": 2, "c": list("xyz")}))
    panel = opened(ClusterPoints)
    user.click(panel.more.toggle)
    field = panel.options.fields["feature_scales"]
    for name, scale in {"a": 5, "b": 0.5}.items():
        field.names.value = name
        user.type(field.numbers[0], scale)
    assert panel.setup.request().options == {"feature_scales": {"a": 5, "b": 0.5}}
    field.names.value = "a"
    user.type(field.numbers[0], "")
    assert panel.setup.request().options == {"feature_scales": {"b": 0.5}}
