"""The decision graph, from which the centres of clusters are picked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from napari_density.methods.peaks import DecisionGraph
from napari_density.plots.parameter_charts import Values, mark_level, name_value
from napari_density.plots.theme import BLUE, GREY, ORANGE, Theme, plain_log_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DOTS = 5000
_WIDE_RANGE = 30  # times the median; past it, linear axes would crowd all dots into a corner
_NEAR_MISS = 0.97  # a click on a dot takes that dot
_FEWEST_RANKS = 25


@dataclass(frozen=True, eq=False)
class DecisionChart:
    graph: DecisionGraph
    found: int
    """How many candidates the fit took."""
    length_name: str | None
    """The parameter that cuts by distance alone. With None, n_clusters cuts by score."""

    @property
    def hint(self) -> str:
        name = self.length_name or "n_clusters"
        return f"Click in the gap below the dots that stand apart to set {name}."

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        x, y = self.graph.x, self.graph.y
        theme.style(axes, "Decision graph", self.graph.x_title, self.graph.y_title)
        if self.length_name:
            taken = max(1, int(np.count_nonzero(y > values[self.length_name])))
        else:
            taken = values["n_clusters"] or self.found
        rest = np.arange(taken, len(x))
        rest = np.r_[rest[:_MOST_DOTS], rest[_MOST_DOTS :: 1 + len(x) // _MOST_DOTS]]
        axes.plot(x[rest], y[rest], "o", color=GREY, ms=3, mew=0, alpha=0.7)
        axes.plot(x[:taken], y[:taken], "o", color=BLUE, ms=5 if taken < 200 else 3, mew=0)
        for measures, scale, axis in (
            (x, axes.set_xscale, axes.xaxis),
            (y, axes.set_yscale, axes.yaxis),
        ):
            positive = measures[: max(2 * taken, _FEWEST_RANKS)]
            positive = positive[positive > 0]
            if len(positive) and positive.max() > _WIDE_RANGE * np.median(positive):
                scale("log")
                plain_log_ticks(axis)
        if self.length_name:
            mark_level(axes, theme, self.length_name, values[self.length_name])
            return
        name_value(axes, theme, "n_clusters", int(taken))
        if taken < len(x) and x.max() > 0:
            axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
            level = np.sqrt(np.prod((x * y)[taken - 1 : taken + 1]))
            along = np.geomspace(x[x > 0].min() / 2, 2 * x.max(), 200)
            axes.plot(along, level / along, color=ORANGE, lw=1.2)

    def pick(self, x: float, y: float) -> Values:
        if self.length_name:
            return {self.length_name: y} if y > 0 else {}
        if x <= 0 or y <= 0:
            return {}
        above = np.count_nonzero(self.graph.x * self.graph.y >= _NEAR_MISS * x * y)
        return {"n_clusters": max(1, above)}


@dataclass(frozen=True, eq=False)
class ScoreChart:
    graph: DecisionGraph
    found: int

    @property
    def hint(self) -> str:
        return "Or click the last score before a drop."

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        theme.style(axes, "Candidates by score", "rank", "score (the product of both)")
        taken = values["n_clusters"] or self.found
        scores = (self.graph.x * self.graph.y)[: max(2 * self.found, taken + 5, _FEWEST_RANKS)]
        ranks, size = np.arange(1, len(scores) + 1), 4 if len(scores) < 200 else 2
        axes.plot(ranks[taken:], scores[taken:], "o", color=GREY, ms=size, mew=0)
        axes.plot(ranks[:taken], scores[:taken], "o", color=BLUE, ms=size, mew=0)
        axes.axvline(taken + 0.5, color=ORANGE, lw=1.2)
        axes.locator_params("x", integer=True)
        if scores.max() > 0:
            axes.set_yscale("log")
            plain_log_ticks(axes.yaxis)

    def pick(self, x: float, y: float) -> Values:
        return {"n_clusters": np.clip(round(x), 1, len(self.graph.x))}
