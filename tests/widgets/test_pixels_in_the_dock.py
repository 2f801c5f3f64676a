from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("qtpy.QtWidgets", exc_type=ImportError)

import workloads
from skimage import data

import napari_density as nd
from napari_density.widgets.report_pages import PlotPage
from napari_density.widgets.segment_image import SegmentImage

TISSUE = data.immunohistochemistry()[200:290, 60:170]


def choose_pixels(panel):
    panel.options.fields["find"].value = "pixels"


def in_sight(form):
    return {name for name, field in form.fields.items() if field.native.isVisible()}


def test_pixels_show_their_method_and_colour_radius_and_nothing_of_nuclei(opened, user):
    panel = opened(SegmentImage, "markers")
    choose_pixels(panel)
    assert (panel.setup.request().method, panel.mean_colours.visible) == (None, True)
    assert (
        panel.methods.choice.visible and panel.methods.choice.current_choice == "Automatic: DBSCAN"
    )
    assert in_sight(panel.methods.form) == {"eps", "min_samples"}
    assert {"colour_radius", "position"} <= in_sight(panel.options)
    user.click(panel.more.toggle)
    assert not {"nuclei", "ring", "spots", "splitting"} & in_sight(panel.options)
    assert panel.setup.request().options == {"find": "pixels"}
    panel.options.fields["find"].value = "objects"
    assert panel.methods.choice.current_choice == "Automatic: Mean shift"
    assert panel.setup.request().options == {"channel": "DAPI"}


def test_preview_and_run_give_the_labels_of_python_in_their_mean_colours(opened, model, user):
    layer = model.add_image(TISSUE, name="tissue")
    panel = opened(SegmentImage)
    choose_pixels(panel)
    panel.methods.form.set_values({"eps": 4})
    wanted = nd.segment(TISSUE, nd.DBSCAN(4), find="pixels").labels
    assert np.array_equal(nd.run(layer, method=nd.DBSCAN(4), find="pixels")[0][0], wanted)
    user.click(panel.mean_colours.native)
    user.click(panel.preview.switch)
    user.wait(panel)
    for name in ("tissue preview", "tissue clusters"):
        shown = model.layers[name]
        assert np.array_equal(shown.data, wanted)
        assert shown.contour == 0
        assert shown.get_color(1)[:3] * 255 == pytest.approx(TISSUE[wanted == 1].mean(0), abs=0.6)
        assert shown.colormap.map(np.zeros(1, shown.dtype))[0, 3] == 0
        user.press(panel)
    user.click(panel.mean_colours.native)
    assert shown.get_color(1)[:3] * 255 != pytest.approx(TISSUE[wanted == 1].mean(0), abs=20)


def test_layers_that_are_ticked_as_channels_all_count_as_colour(opened, model, user):
    image = workloads.mosaic(0, 3, 64)[0]
    layers = [model.add_image(image[..., n], name=f"c{n}") for n in range(3)]
    panel = opened(SegmentImage)
    panel.picker.layers.value = layers[0]
    user.tick(panel.picker.channels, layers[1:])
    choose_pixels(panel)
    user.press(panel)
    wanted = nd.segment(image, axes="YXC", find="pixels").labels
    assert np.array_equal(panel.session.outcome.result.labels, wanted)
    assert np.array_equal(nd.run(layers[0], channels=layers[1:], find="pixels")[0][0], wanted)


def test_a_click_on_the_plot_keeps_the_colour_radius_that_it_was_drawn_for(opened, model, user):
    model.add_image(TISSUE, name="tissue")
    panel = opened(SegmentImage)
    choose_pixels(panel)
    page = PlotPage(panel)
    page.show()
    page.run()
    user.wait(panel)
    drawn_for = page.report.settings.resolved["colour_radius"]
    page.plot.clicked.emit(
        SimpleNamespace(inaxes=page.plot.canvas.figure.axes[0], xdata=10, ydata=4)
    )
    assert panel.setup.request().options["colour_radius"] == drawn_for
