import numpy as np
import pytest

pytest.importorskip("qtpy.QtWidgets", exc_type=ImportError)

from point_fields import packed

import napari_density as nd
from napari_density.widgets.cluster_points import ClusterPoints


def test_each_stable_width_is_one_click_away(opened, model, user):
    points = packed(7, "disc", "pairs")[0]
    model.add_points(points, name="pairs")
    panel = opened(ClusterPoints)
    assert not panel.widths.native.isVisible()
    user.press(panel)
    widths = panel.session.outcome.result.stable_diameters
    assert len(panel.widths) == len(widths) > 1
    user.click(panel.widths[-1].native)
    user.wait(panel)
    assert panel.options.fields["diameter"].value == widths[-1]
    wanted = nd.cluster(points, diameter=widths[-1])
    assert np.array_equal(panel.session.outcome.result.labels, wanted.labels)
    assert len(panel.widths) == len(widths)
    panel.picker.layers.value = model.add_points(points / 2, name="others")
    assert not panel.widths.native.isVisible()
