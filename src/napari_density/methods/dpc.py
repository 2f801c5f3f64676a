"""Clustering by density peaks (Rodriguez and Laio, 2014)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from napari_density.methods.base import ChartName, Method, chosen
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.peaks import (
    N_CLUSTERS,
    DecisionGraph,
    count_peaks,
    density_ranks,
    require_points,
    split_at_peaks,
    tree_roots,
)
from napari_density.methods.scale import KERNEL, Scale, density_at_points, smooth_scale
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.intrinsics import pop_lane
from napari_density.neighbours.jit import loop
from napari_density.neighbours.kdtree import (
    KDTree,
    Scratch,
    leaf_of,
    node_totals,
    open_node,
    search_scratch,
    start_search,
)
from napari_density.neighbours.nearest import nearest_denser, nearest_neighbours
from napari_density.neighbours.threads import run_chunks

_VALLEY_NEIGHBOURS = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class DPCFit(Fit):
    density: np.ndarray
    """Each row's ρ, its own weight included."""
    delta: np.ndarray
    """Each row's distance to the nearest denser point; the densest takes the largest."""
    decision_graph: DecisionGraph


class DPC(Method):
    """Centres are dense points far from any denser one, and labels flow down from them.

    Examples
    --------
    >>> nd.DPC(n_clusters=2, cutoff=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "dpc"
    title: ClassVar[str] = "Density peaks"
    citation: ClassVar[str] = (
        "Rodriguez and Laio (2014). Clustering by fast search and find of density peaks."
    )
    radius_parameter: ClassVar[str] = "cutoff"
    on_pixels: ClassVar[dict[str, Any]] = {"halo": False}  # an outline comes from the image
    charts: ClassVar[tuple[ChartName, ...]] = ("decision graph", "scores")

    n_clusters: int | None = N_CLUSTERS
    cutoff: float | None = parameter(
        None,
        "Cut-off",
        "The flat ball's radius, or the distance at which the Gaussian falls to 1/e.",
        quantity="length",
        gt=0,
    )
    kernel: Literal["gaussian", "flat"] = KERNEL
    halo: bool = parameter(
        True,
        "Halo is noise",
        "Drop a cluster's points that are less dense than its densest border with another.",
    )

    def at_scale(self, scale: Scale) -> Self:
        return self.filled(n_clusters=1 if scale.alone else None, cutoff=scale.radius)

    def _guess_scale(self, cloud: Cloud) -> Scale:
        smooth = smooth_scale(cloud)
        return smooth._replace(radius=smooth.radius / 2)

    def _fit(self, rows: Rows) -> DPCFit:
        cutoff = chosen(self.cutoff)
        with stage("Measuring density", 0.0, 0.6):
            cloud, flat = rows.cloud, self.kernel == "flat"
            require_points(cloud, self.n_clusters)
            bandwidth = cutoff if flat else cutoff / np.sqrt(2)
            density = density_at_points(cloud, bandwidth, flat)
        with stage("Finding peaks", 0.6, 0.8):
            ranks = density_ranks(density, cloud.rank)
            parent, delta = nearest_denser(cloud.tree, ranks)
            floor = float(np.median(density)) * cutoff / 2
            groups, graph = split_at_peaks(density, ranks, parent, delta, self.n_clusters, floor)
            delta[ranks == 0] = graph.y[0]
            if not self.n_clusters:
                near = nearest_neighbours(cloud.tree, min(_VALLEY_NEIGHBOURS, len(cloud) // 4))
                is_top = delta > near.distances.max(axis=1, initial=0)
                hills = tree_roots(np.where(is_top, np.arange(len(cloud)), parent))
                if count_peaks(cloud, near, hills) == 1:
                    groups[:] = ranks.argmin()
        if self.halo:
            with stage("Finding halos", 0.8, 1.0):
                border = _border_densities(cloud.tree, groups, density, cutoff)
                # A centre always stays, so that there are as many clusters as were asked for.
                in_halo = (density < border[groups]) & (groups != np.arange(len(cloud)))
                groups = np.where(in_halo, -1, groups)
        return DPCFit(
            labels=cloud.labels(groups),
            method=self,
            density=cloud.to_rows(density),
            delta=cloud.to_rows(delta),
            decision_graph=graph,
        )


class _Contacts(NamedTuple):
    groups: np.ndarray
    density: np.ndarray
    node_group: np.ndarray
    """The cluster that holds all of a node's points, or -1."""
    node_density: np.ndarray
    """The highest among a node's points."""
    known: np.ndarray
    """For each cluster, some contact's density, to save searches. Threads race to raise it."""
    found: np.ndarray
    """For each point."""


def _border_densities(
    tree: KDTree, groups: np.ndarray, density: np.ndarray, cutoff: float
) -> np.ndarray:
    """For each cluster, the highest mean density of a member and a neighbour from another."""
    least, most = (node_totals(tree, groups, extreme, 0) for extreme in (np.minimum, np.maximum))
    densest = node_totals(tree, density, np.maximum, 0.0)
    known, found, border = np.zeros((3, len(groups)))
    contacts = _Contacts(groups, density, np.where(least == most, least, -1), densest, known, found)
    room = search_scratch(tree)
    run_chunks(_find_contacts, len(groups), tree, cutoff**2, contacts, first=16, scratch=room)
    np.maximum.at(border, groups, found)
    return border


@loop
def _find_contacts(
    start: int, stop: int, tree: KDTree, bound: float, contacts: _Contacts, scratch: Scratch
) -> None:
    stack, gaps, _, _ = scratch
    groups, density, node_group, node_density, known, found = contacts
    for i in range(start, stop):
        query, own, top = tree.points[i], groups[i], start_search(leaf_of(tree, i), stack)
        while top:
            top -= 1
            node = stack[top]
            if node_group[node] == own or (density[i] + node_density[node]) / 2 <= known[own]:
                continue
            hits, top = open_node(tree, node, query, bound, stack, top, gaps)
            while hits:
                lane, hits = pop_lane(hits)
                j = tree.runs[node, 0] + lane
                if groups[j] != own:
                    found[i] = max(found[i], (density[i] + density[j]) / 2)
                    known[own] = max(known[own], found[i])
