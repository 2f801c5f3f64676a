"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996), on a grid, a tree, blocks or a pixel lattice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np

from napari_density.methods.base import Method, chosen
from napari_density.methods.cloud import Rows
from napari_density.methods.dbscan.on_lattice import dbscan_by_stencil, dbscan_in_colour
from napari_density.methods.dbscan.on_points import (
    Renumber,
    Rules,
    dbscan_in_blocks,
    dbscan_on_grid,
    dbscan_on_tree,
)
from napari_density.methods.scale import Scale
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.arrays import LIGHT_CHUNK
from napari_density.neighbours.balls import UNWEIGHTED, at_least
from napari_density.neighbours.blocks import MOST_TREE_DIMS, Blocks
from napari_density.neighbours.disjoint_sets import singletons
from napari_density.neighbours.grid import MOST_GRID_DIMS, build_grid
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.threads import run_chunks

EPS = parameter(
    None, "Radius (eps)", "Points this close or closer are neighbours.", quantity="length", gt=0
)


@dataclass(frozen=True, kw_only=True, eq=False)
class DBSCANFit(Fit):
    core: np.ndarray
    """Whether each row is a core point."""


class DBSCAN(Method):
    """Clusters are connected stretches in which a radius holds enough points; the rest is noise.

    Examples
    --------
    >>> nd.DBSCAN(eps=1.5, min_samples=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "dbscan"
    title: ClassVar[str] = "DBSCAN"
    citation: ClassVar[str] = (
        "Ester, Kriegel, Sander and Xu (1996). A density-based algorithm for discovering "
        "clusters in large spatial databases with noise."
    )
    radius_parameter: ClassVar[str] = "eps"
    count_parameter: ClassVar[str] = "min_samples"
    on_pixels: ClassVar[dict[str, Any]] = {"border": "nearest"}  # favours no side of an object
    is_global: ClassVar[bool] = False
    takes_metric: ClassVar[bool] = True

    eps: float | None = EPS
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
    def has_lattice_path(self) -> bool:
        return self.border == "nearest"

    def label_lattice(
        self, weights: np.ndarray, spacing: Sequence[float], colours: np.ndarray | None
    ) -> np.ndarray:
        if colours is not None and len(spacing):
            return self.label_colours(weights, spacing, colours)[0]
        if colours is not None or not self.has_lattice_path:
            return super().label_lattice(weights, spacing, colours)
        return dbscan_by_stencil(weights, spacing, chosen(self.eps), chosen(self.min_samples))

    def label_colours(
        self, weights: np.ndarray, spacing: Sequence[float], colours: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `label_lattice` by position and colour, and which pixels are core."""
        eps, count, nearest = chosen(self.eps), chosen(self.min_samples), self.border == "nearest"
        return dbscan_in_colour(weights, spacing, colours, eps, count, nearest)

    def _fit(self, rows: Rows) -> DBSCANFit:
        return self.fit_renumbered(rows, None)

    def fit_renumbered(self, rows: Rows, renumber: Renumber | None) -> DBSCANFit:
        """With ids that the caller gives as it goes, since they decide who takes a border point."""
        eps, enough = chosen(self.eps), at_least(chosen(self.min_samples))
        with stage("Sorting points", 0.0, 0.2):
            dims = np.inf if rows.metric else rows.points.shape[1]
            gridded = build_grid(rows.points, eps) if dims <= MOST_GRID_DIMS else None
            if gridded:
                run, order = partial(dbscan_on_grid, gridded[0]), gridded[1]
            elif dims > MOST_TREE_DIMS:
                blocks = Blocks(rows.points, rows.metric)
                run, order = partial(dbscan_in_blocks, blocks), singletons(len(rows.points))
            else:
                tree = build_tree(rows.points)
                run, order = partial(dbscan_on_tree, tree), tree.order
        weights = UNWEIGHTED if rows.weights is None else rows.weights[order]
        by_row = renumber and (lambda labels, is_core: renumber(labels, order[is_core]))
        found, is_core = run(Rules(weights, eps, enough, self.border == "nearest"), by_row)
        labels, core = np.empty_like(found), np.empty_like(is_core)

        def restore_input_order(start: int, stop: int) -> None:
            own = order[start:stop].astype(np.intp)
            labels[own], core[own] = found[start:stop], is_core[start:stop]

        run_chunks(restore_input_order, len(order), first=LIGHT_CHUNK)
        return DBSCANFit(labels=rows.to_rows(labels), core=rows.to_rows(core), method=self)
