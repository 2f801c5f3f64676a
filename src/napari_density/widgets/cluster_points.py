"""The Cluster Points widget."""

from functools import partial

from napari.components import ViewerModel
from napari.layers import Points, Tracks

from napari_density.layers.setup import PointSetup
from napari_density.model.point_result import PointResult
from napari_density.model.units import format_length
from napari_density.points.figures import plot_survival
from napari_density.reports.pairs import PairReport
from napari_density.widgets.controls import Group, Row, button, page, plain, switch
from napari_density.widgets.import_dialog import add_importer
from napari_density.widgets.panel import Plot
from napari_density.widgets.picker import SourcePicker
from napari_density.widgets.workbench import Workbench


class ClusterPoints(Workbench[PointSetup]):
    """Find the clusters in a Points or Tracks layer."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(SourcePicker(napari_viewer, (Points, Tracks), "Points"), PointSetup)
        self.importer = add_importer(self)
        self.rescale = button("Rescale", "Adapt the counts to this many rows.", self.setup.rescale)
        self.banner[1].insert(0, self.rescale)
        self.hide_noise = switch("Hide noise", "Hide the points that belong to no cluster.")
        self.bar.switches.append(self.hide_noise)
        self.hide_noise.changed.connect(self.table.hide_noise)
        self.hide_noise.changed.connect(self.preview.hide_noise)
        self.filters = self.options.fields["filters"]
        self.options.more.remove(self.options.rows["filters"])
        self._filter_tab = page(self.options.rows["filters"])
        self.survival, self.pairs = Plot(self, "survival"), Plot(self, "pair_correlation")
        self._verdict, self.widths = plain(), Group(across=True)
        self.curves = page(self.survival, self._verdict, self.pairs, grow=self.pairs)
        self._widths_row = Row("Stable at", self.widths, "The widths at which clusters are stable.")
        self.options.append(self._widths_row)
        self.picker.picked.connect(self._offer_columns)
        self.session.outcome_changed.connect(self._offer_tabs)
        self.lay_out(self.methods, (self.curves, "Curves", "Dwell times and pair correlation."))
        self.tabs.insertTab(1, self._filter_tab, "Filter")
        self.tabs.setTabToolTip(1, "Keep only the rows within ranges, such as of precision.")
        self.refresh()

    def refresh(self) -> None:
        super().refresh()
        self.rescale.visible = bool(self.setup.loaded and self.setup.loaded.may_rescale)
        is_picked = self.session.outcome and self.session.outcome.layer is self.setup.picked.layer
        self._widths_row.visible = bool(is_picked and len(self.widths))
        held = bool(self.setup.held.filters)
        self.show_tab(self._filter_tab, held or len(self.filters.names) > 0)
        self.tabs.setTabText(self.tabs.indexOf(self._filter_tab), "Filter" + " •" * held)

    def _offer_columns(self) -> None:
        if source := self.setup.source:
            for name in ("filters", "feature_scales"):
                self.options.fields[name].offer(source.features)
            self.refresh()

    def _offer_tabs(self) -> None:
        result = self.session.outcome and self.session.outcome.result
        result = result if isinstance(result, PointResult) else None
        dwell, pairs = result and result.dwell, None
        if result and result.pair_correlation is not None:
            pairs = PairReport(result.pair_correlation, result.settings.unit)
        self._verdict.value = pairs.summary if pairs else ""
        self.survival.show_drawing(partial(plot_survival, dwell) if dwell else None, 2)
        self.pairs.show_drawing(pairs.figure if pairs else None, 2)
        self.show_tab(self.curves, bool(dwell or pairs))
        self.widths.clear()
        for width in result.stable_diameters if result else ():
            text = format_length(width, result.settings.unit if result else None)
            self.widths.append(button(text, "Run at this Diameter.", partial(self._run_at, width)))
        self.refresh()

    def _run_at(self, diameter: float) -> None:
        if not self.bar.busy:
            self.options.set_values({"diameter": diameter})
            self.bar.attempt(self.run)
