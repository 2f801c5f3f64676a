"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996)."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.cloud import Rows
from napari_density.methods.dbscan.on_grid import dbscan_on_grid
from napari_density.methods.dbscan.on_tree import dbscan_on_tree
from napari_density.methods.scale import Scale
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.arrays import LIGHT_CHUNK
from napari_density.neighbours.balls import UNWEIGHTED, at_least
from napari_density.neighbours.grid import MOST_GRID_DIMS, build_grid
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.threads import run_chunks


@dataclass(frozen=True, kw_only=True, eq=False)
class DBSCANFit(Fit):
    core: np.ndarray
    """Whether each row is a core point."""


class DBSCAN(Method):
    """Clusters are connected stretches in which a radius holds enough points; the rest is noise."""

    name: ClassVar[str] = "dbscan"
    title: ClassVar[str] = "DBSCAN"
    radius_parameter: ClassVar[str] = "eps"
    count_parameter: ClassVar[str] = "min_samples"

    eps: float | None = parameter(
        None, "Radius (eps)", "Points this close or closer are neighbours.", quantity="length", gt=0
    )
    min_samples: int | None = parameter(
        None,
        "Min samples",
        "A point is core if its neighbourhood holds this many, itself included.",
        quantity="count",
        ge=1,
    )
    border: Literal["first", "nearest"] = parameter(
        "first",
        "Border points",
        "Which cluster takes a point on the border of two: the one with the smaller id, "
        "or the one with the nearest core point.",
        advanced=True,
    )

    def at_scale(self, scale: Scale) -> Self:
        return self.filled(eps=scale.radius, min_samples=max(1, round(scale.count)))

    @property
    def is_global(self) -> bool:
        return False

    def _fit(self, rows: Rows) -> DBSCANFit:
        assert self.eps and self.min_samples
        with stage("Sorting points", 0.0, 0.2):
            few_dims = rows.points.shape[1] <= MOST_GRID_DIMS
            gridded = build_grid(rows.points, self.eps) if few_dims else None
            if gridded:
                run, order = partial(dbscan_on_grid, gridded[0]), gridded[1]
            else:
                tree = build_tree(rows.points)
                run, order = partial(dbscan_on_tree, tree), tree.order
        weights = UNWEIGHTED if rows.weights is None else rows.weights[order]
        found, is_core = run(
            weights, self.eps, at_least(self.min_samples), self.border == "nearest"
        )
        labels, core = np.empty_like(found), np.empty_like(is_core)
        run_chunks(
            _to_input_order, len(order), order, found, is_core, labels, core, first=LIGHT_CHUNK
        )
        return DBSCANFit(labels=rows.to_rows(labels), core=rows.to_rows(core), method=self)


@kernel
def _to_input_order(
    start: int,
    stop: int,
    order: np.ndarray,
    found: np.ndarray,
    is_core: np.ndarray,
    labels: np.ndarray,
    core: np.ndarray,
) -> None:
    for i in range(start, stop):
        labels[order[i]], core[order[i]] = found[i], is_core[i]
