"""The tabs of Cluster Points that appear when they apply: Cells and Curves."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd
from qtpy.QtWidgets import QWidget

from napari_density.io.figures import Theme
from napari_density.model.point_result import Dwell, PointResult
from napari_density.points.curves import survival_figure
from napari_density.reports.pairs import PairReport
from napari_density.widgets.controls.layout import column, plain
from napari_density.widgets.controls.table_view import FrameView
from napari_density.widgets.panel import Panel
from napari_density.widgets.panel.plot import Plot, scrolled

_MOST_SIDE_BY_SIDE = 6


class CellsTab(QWidget):
    """The table of regions. A few cells stand side by side, which suits a narrow dock."""

    def __init__(self) -> None:
        super().__init__()
        self.view = FrameView("Each shape or label of the Region layer is one region.")
        column(self.view, plain("Export these figures under Table."), into=self, margin=4)

    def show_result(self, result: PointResult | None) -> bool:
        """Whether there is anything to show."""
        if result is None or result.regions is None:
            return False
        regions, units = result.regions, result.units
        if units.get("area") == "nm²" and "area" in regions:  # a cell is µm wide
            per_area = regions["clusters_per_area"] * 1e6
            regions = regions.assign(area=regions["area"] / 1e6, clusters_per_area=per_area)
            units |= {"area": "µm²", "clusters_per_area": "1/µm²"}
        if len(regions) > _MOST_SIDE_BY_SIDE:
            self.view.show_frame(regions, units)
            return True
        names = regions.columns.drop("region")
        titles = [n.replace("_", " ") + (f" ({units[n]})" if n in units else "") for n in names]
        cells = {
            f"region {number}": pd.Series([regions[name].iloc[row] for name in names], dtype=object)
            for row, number in enumerate(regions["region"])
        }
        self.view.show_frame(pd.DataFrame({"": titles, **cells}))
        return True


@dataclass(frozen=True)
class _Survival:
    panels: ClassVar[int] = 2  # one plot, and room for its legend
    dwell: Dwell

    def figure(self, theme: Theme | None = None, figure: Any = None) -> Any:
        return survival_figure(self.dwell, theme or Theme(), figure)


class CurvesTab(QWidget):
    """The survival curve of visits, and the pair correlation."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.survival, self.pairs = Plot(panel, "survival"), Plot(panel, "pair_correlation")
        self.verdict = plain()
        above = self.survival, self.survival.save, self.verdict
        column(scrolled(self.pairs, *above, below=(self.pairs.save,)), into=self)

    def show_result(self, result: PointResult | None) -> bool:
        """Whether there is anything to show."""
        survival = _Survival(result.dwell) if result and result.dwell else None
        pairs = None
        if result and result.pair_correlation is not None:
            pairs = PairReport(result.pair_correlation, result.settings.unit)
        self.verdict.setText(pairs.summary if pairs else "")
        for plot, report in ((self.survival, survival), (self.pairs, pairs)):
            plot.show_report(report)
            for part in (plot, plot.save):
                part.setVisible(report is not None)
        return bool(survival or pairs)
