"""A method that is only registered works in the docks, the flags, tiles and plots."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("qtpy.QtWidgets", exc_type=ImportError)

from point_sets import blobs
from scipy import ndimage
from synthetic_images import discs, softened

import napari_density as nd
from napari_density.cli import main
from napari_density.methods import METHODS, register_method
from napari_density.methods.base import Method
from napari_density.model.parameters import parameter
from napari_density.model.results import Fit
from napari_density.widgets.cluster_points import ClusterPoints

POINTS = blobs()[0]


class Chains(Method):
    """Points within reach of one another are one cluster."""

    name: ClassVar[str] = "chains"
    title: ClassVar[str] = "Chains"
    radius_parameter: ClassVar[str] = "reach"
    lattice_calls: ClassVar[list] = []

    reach: float | None = parameter(None, "Reach", "The longest link.", quantity="length", gt=0)

    def at_scale(self, scale):
        return self.filled(reach=scale.radius)

    @property
    def is_global(self):
        return False

    @property
    def has_lattice_path(self):
        return True

    def label_lattice(self, weights, spacing, colours):
        self.lattice_calls.append(weights.shape)
        return ndimage.label(weights > 0)[0]

    def _fit(self, rows):
        labels = nd.DBSCAN(self.reach, 1).fit(rows.points).labels
        return Fit(labels=rows.to_rows(labels), method=self)


@pytest.fixture(autouse=True)
def registered():
    register_method(Chains)
    yield
    del METHODS[Chains.name]


def test_it_is_offered_and_run_in_the_dock(opened, model, user):
    model.add_points(POINTS)
    dock = opened(ClusterPoints)
    methods = dock.methods
    methods.choice.value = "More methods…"
    methods.choice.native.hidePopup()
    methods.choice.value = Chains
    user.type(methods.form.fields["reach"], 4)
    user.press(dock)
    assert "reach 4" in dock.bar.status.toolTip()
    assert (dock.session.outcome.result.method, dock.session.outcome.result.n_clusters) == (
        Chains(4),
        3,
    )


def test_it_has_flags_and_its_settings_run_again(tmp_path):
    table = tmp_path / "cells.csv"
    pd.DataFrame(POINTS, columns=["y", "x"]).to_csv(table, index=False)
    assert (
        main(["cluster", str(table), "-o", str(tmp_path / "out"), "-m", "chains", "--reach=4"]) == 0
    )
    again = nd.cluster(POINTS, settings=next(tmp_path.glob("out/*settings.json")))
    assert (again.method, again.n_clusters) == (Chains(4), 3)


def test_it_runs_tile_by_tile_on_its_own_lattice_path():
    centres = [(y, x) for y in range(30, 300, 60) for x in range(30, 300, 60)]
    image = softened(discs((300, 300), centres, 9) > 0)
    Chains.lattice_calls.clear()
    assert nd.segment(image, "chains", diameter=18, tile_size=160).n_clusters == len(centres)
    assert len(Chains.lattice_calls) >= 4


def test_its_chart_is_drawn_and_a_click_sets_its_parameter():
    explanation = nd.explain(POINTS, Chains(2))
    (axes,) = explanation.figure().axes
    assert explanation.click(axes, 3.0, 1.0) == {"reach": 3.0}
    assert np.min(axes.lines[0].get_ydata()) == 3


def test_a_name_that_is_taken_or_cannot_be_typed_is_refused():
    for name, cause in [("dbscan", "already"), ("My method", "lower-case")]:
        with pytest.raises(nd.InputError, match=cause):
            register_method(type("Other", (Chains,), {"name": name, "__module__": __name__}))
