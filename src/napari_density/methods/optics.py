"""OPTICS (Ankerst, Breunig, Kriegel and Sander, 1999).

The walk goes always on to the point that is easiest to reach. Its plot is cut at a level, or at
steep walls by the paper's ξ method, with the predecessor check of Schubert and Gertz (2018).
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from napari_density.methods.base import ChartName, Method, chosen
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.scale import Scale
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.balls import radius_holding
from napari_density.neighbours.intrinsics import pop_lane
from napari_density.neighbours.jit import inlined, loop
from napari_density.neighbours.kdtree import (
    KDTree,
    Scratch,
    box_gap,
    is_leaf,
    leaf_of,
    leaf_within,
    search_scratch,
)
from napari_density.neighbours.threads import run_in_order

_HEADROOM = 3  # of the plot above the cut, for a largest radius that is unset


@dataclass(frozen=True, kw_only=True, eq=False)
class OPTICSFit(Fit):
    ordering: np.ndarray
    """The rows in the order of their visits. `reachability[ordering]` is the reachability plot."""
    reachability: np.ndarray
    core_distances: np.ndarray
    """Infinite beyond `max_eps`."""


class OPTICS(Method):
    """Orders the points so that clusters of every density show as valleys, then cuts them out.

    Examples
    --------
    >>> nd.OPTICS(eps=1.5, min_samples=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "optics"
    title: ClassVar[str] = "OPTICS"
    citation: ClassVar[str] = (
        "Ankerst, Breunig, Kriegel and Sander (1999). OPTICS: ordering points to identify the "
        "clustering structure."
    )
    radius_parameter: ClassVar[str] = "eps"
    count_parameter: ClassVar[str] = "min_samples"
    charts: ClassVar[tuple[ChartName, ...]] = ("reachability",)

    eps: float | None = parameter(
        None, "Radius (eps)", "The height at which the plot is cut.", quantity="length", gt=0
    )
    min_samples: int | None = parameter(
        None,
        "Min samples",
        "Density is judged by the radius that holds this many points, the point itself included.",
        quantity="count",
        ge=1,
    )
    max_eps: float | None = parameter(
        None,
        "Largest radius",
        "Points farther apart never reach one another. Smaller is faster.",
        quantity="length",
        gt=0,
    )
    xi: float | None = parameter(
        None,
        "Steepness (ξ)",
        "If set, clusters are the valleys whose walls rise by this share in a step, "
        "and the plot is not cut at eps.",
        advanced=True,
        gt=0,
        lt=1,
    )

    @model_validator(mode="after")
    def _cut_lies_in_plot(self) -> Self:
        if self.eps and self.max_eps and self.eps > self.max_eps:
            raise ValueError("eps must not exceed max_eps. Raise max_eps, or leave it unset.")
        return self

    def at_scale(self, scale: Scale) -> Self:
        eps = self.eps or min(scale.radius, self.max_eps or np.inf)
        return self.filled(eps=eps, min_samples=max(1, round(scale.count)), max_eps=_HEADROOM * eps)

    def _fit(self, rows: Rows) -> OPTICSFit:
        eps, min_samples = chosen(self.eps), chosen(self.min_samples)
        with stage("Ordering points", 0.0, 0.95):
            cloud = rows.cloud
            walk, core = order_by_reachability(cloud, min_samples, chosen(self.max_eps))
        # A point's copies are visited after it, together. Give each of them a place in the plot.
        is_first = np.zeros(len(walk.points), bool)
        is_first[np.unique(walk.points, return_index=True)[1]] = True
        repeats = np.where(is_first, 1, cloud.copies[walk.points] - 1)
        points, reach, source, is_first = (np.repeat(c, repeats) for c in (*walk, is_first))
        if self.xi:
            found = cut_by_steepness(points, reach, source, self.xi, max(2, min_samples))
        else:
            far = reach > eps
            found = np.where(far & (core[points] > eps), -1, np.cumsum(far))
        groups = np.empty(len(cloud), np.int64)
        groups[points[is_first]] = found[is_first]

        usable = np.flatnonzero(cloud.point_of_row >= 0)
        ordering = np.empty(len(usable), np.int64)
        by_point = usable[np.argsort(cloud.point_of_row[usable], kind="stable")]
        ordering[np.argsort(points, kind="stable")] = by_point
        reachability = np.full(len(cloud.point_of_row), np.nan)
        reachability[ordering] = reach
        return OPTICSFit(
            labels=cloud.labels(groups),
            method=self,
            ordering=ordering,
            reachability=reachability,
            core_distances=cloud.to_rows(core),
        )


class Walk(NamedTuple):
    """One entry for each visit. A point with copies is visited twice: for itself, then for them."""

    points: np.ndarray
    reach: np.ndarray
    source: np.ndarray
    """The point from which it was reached, or -1."""


class _Frontier(NamedTuple):
    """The k-d tree doubles as the priority queue: every node knows its best waiting point."""

    core: np.ndarray
    bound: float
    visits_left: np.ndarray
    reach: np.ndarray
    source: np.ndarray
    best: np.ndarray
    """Of each node; -1 where none waits."""
    worst_reach: np.ndarray
    """Of each node's waiting points. A node that a visit cannot improve is skipped."""


def order_by_reachability(
    cloud: Cloud, min_samples: int, max_eps: float
) -> tuple[Walk, np.ndarray]:
    """The walk, in which ties go to the lexicographically first point, and the core distances."""
    core = radius_holding(cloud.tree, cloud.weights, min_samples)
    core[core > max_eps] = np.inf
    visits, nodes = np.minimum(cloud.copies, 2), len(cloud.tree.runs)
    total = int(visits.sum())
    walk = Walk(np.empty(total, np.int32), np.empty(total), np.empty(total, np.int32))
    frontier = _Frontier(
        core,
        max_eps * max_eps,
        visits,
        np.full(len(cloud), np.inf),
        np.full(len(cloud), -1, np.int32),
        np.full(nodes, -1, np.int32),
        np.empty(nodes),
    )
    run_in_order(_walk, total, cloud.tree, frontier, walk, scratch=search_scratch(cloud.tree))
    return walk, core


@loop
def _walk(
    start: int, stop: int, tree: KDTree, frontier: _Frontier, walk: Walk, scratch: Scratch
) -> None:
    for leaf in range(len(tree.axes), 2 * len(tree.axes) if start == 0 else 0):
        _refresh(tree, frontier, leaf)
    for step in range(start, stop):
        i = walk.points[step] = frontier.best[1]
        walk.reach[step], walk.source[step] = frontier.reach[i], frontier.source[i]
        frontier.visits_left[i] -= 1
        _refresh(tree, frontier, leaf_of(tree, i))
        _reach_out(i, tree, frontier, scratch)


@inlined
def _reach_out(i: int, tree: KDTree, frontier: _Frontier, scratch: Scratch) -> None:
    core, bound, stack, gaps = frontier.core[i], frontier.bound, scratch.stack, scratch.gaps
    query, top, stack[0] = tree.points[i], 1, 1
    while top:
        top -= 1
        node = stack[top]
        gap = box_gap(tree.boxes[node], query)
        if gap > bound or max(core, np.sqrt(gap)) >= frontier.worst_reach[node]:
            continue
        if not is_leaf(tree, node):
            stack[top], stack[top + 1], top = 2 * node, 2 * node + 1, top + 2
            continue
        hits, improved = leaf_within(tree, node, query, bound, gaps), False
        while hits:
            lane, hits = pop_lane(hits)
            j, reach = tree.runs[node, 0] + lane, max(core, np.sqrt(gaps[lane]))
            if frontier.visits_left[j] and reach < frontier.reach[j]:
                frontier.reach[j], frontier.source[j], improved = reach, i, True
        if improved:
            _refresh(tree, frontier, node)


@inlined
def _refresh(tree: KDTree, frontier: _Frontier, leaf: int) -> None:
    """Work out `best` and `worst_reach` anew, from a leaf up to the root."""
    best, worst = -1, -1.0
    for j in range(tree.runs[leaf, 0], tree.runs[leaf, 1]):
        if frontier.visits_left[j]:
            best, worst = _earlier(tree, frontier, best, j), max(worst, frontier.reach[j])
    node = leaf
    while node:
        frontier.best[node], frontier.worst_reach[node] = best, worst
        if node > 1 and frontier.best[node ^ 1] >= 0:
            best = _earlier(tree, frontier, best, frontier.best[node ^ 1])
            worst = max(worst, frontier.worst_reach[node ^ 1])
        node >>= 1


@inlined
def _earlier(tree: KDTree, frontier: _Frontier, one: int, other: int) -> int:
    """Which of two points is due first; `one` may be -1 for none."""
    if one < 0 or frontier.reach[other] < frontier.reach[one]:
        return other
    tied = frontier.reach[other] == frontier.reach[one]
    return other if tied and tree.order[other] < tree.order[one] else one


def cut_by_steepness(
    points: np.ndarray, reach: np.ndarray, source: np.ndarray, xi: float, min_samples: int
) -> np.ndarray:
    """The innermost valley of each place in the plot; -1 outside them all."""
    from sklearn.cluster import cluster_optics_xi

    if len(points) < min_samples:
        return np.full(len(points), -1)
    earlier = np.append(np.unique(points, return_index=True)[1], -1)[source]
    plot = {"reachability": reach, "predecessor": earlier, "ordering": np.arange(len(reach))}
    with np.errstate(divide="ignore"):  # coincident points
        return cluster_optics_xi(**plot, min_samples=min_samples, xi=xi)[0]
