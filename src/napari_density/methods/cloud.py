"""The caller's rows, checked and put in a form on which no answer can depend on their order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_density.model.errors import InputError
from napari_density.neighbours.arrays import gather, invert, lexicographic_order
from napari_density.neighbours.balls import at_least, radius_holding
from napari_density.neighbours.blocks import FAR, MOST_TREE_DIMS, Blocks, Metric, cosine
from napari_density.neighbours.intrinsics import empty_columns
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.kdtree import KDTree, build_tree
from napari_density.neighbours.nearest import Neighbours, search_blocks

MAX_ROWS = 500_000_000
MAX_COORDINATE = 1e150  # squared distances stay finite
_ENTRIES_AT_ONCE = 2**24  # of a table of neighbours that is only read once
_OTHER_NAMES: dict[Any, str] = {"infinity": "chebyshev", "p": "minkowski"}  # of metrics


@dataclass(frozen=True, eq=False)
class Cloud:
    """Distinct points in the order of their k-d tree. Coincident rows are one heavier point."""

    tree: KDTree
    weights: np.ndarray
    copies: np.ndarray
    """How many rows each point stands for."""
    point_of_row: np.ndarray
    """For each of the caller's rows; -1 where the row was left out."""
    metric: Metric | None = None
    """None for the Euclidean. The tree knows no other."""

    @cached_property
    def blocks(self) -> Blocks | None:
        """None where the tree serves."""
        is_wide = len(self.points.T) > MOST_TREE_DIMS
        return Blocks(self.points, self.metric) if self.metric or is_wide else None

    def radii_holding(self, weight: float, among: np.ndarray, searched: int = 0) -> np.ndarray:
        """As `radius_holding`, by any metric. The `searched` nearest are known to hold less."""
        if not self.blocks or searched == len(self) - 1:
            return radius_holding(self.tree, self.weights, weight, among)
        width, radii = min(len(self) - 1, max(2 * searched, int(weight / self.row_weight) + 1)), []
        for own in np.array_split(among, len(among) * width // _ENTRIES_AT_ONCE + 1):
            near = search_blocks(self.blocks, self.rank, own, np.full((len(own), width), np.inf))
            radii.append(self.radii_from(near, weight, own))
        return np.concatenate(radii)

    def radii_from(self, near: Neighbours, weight: float, among: np.ndarray) -> np.ndarray:
        """`radii_holding`, with no search where the points' table of neighbours tells."""
        radii = _radii_in(near, self.weights[among], self.weights, at_least(weight))
        if len(beyond := np.flatnonzero(np.isinf(radii))):
            radii[beyond] = self.radii_holding(weight, among[beyond], near.points.shape[1])
        return radii

    @property
    def points(self) -> np.ndarray:
        return self.tree.points

    @property
    def rank(self) -> np.ndarray:
        """Each point's place in lexicographic order, which breaks ties."""
        return self.tree.order

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def row_weight(self) -> float:
        """The mean weight of a row."""
        return float(self.weights.sum() / self.copies.sum())

    def to_rows(self, values: np.ndarray, left_out: float = np.nan) -> np.ndarray:
        """A value for each point as a value for each of the caller's rows."""
        return gather(np.append(values, np.array(left_out, values.dtype)), self.point_of_row)

    def number(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Number the points' groups (-1 for noise) by their lexicographically smallest members.

        Returns each point's label, and the groups in the order of their labels.
        """
        smallest = np.full(groups.max() + 2, len(self), self.rank.dtype)
        np.minimum.at(smallest, groups, self.rank)
        present = np.flatnonzero(smallest[:-1] < len(self))
        in_order = present[np.argsort(smallest[present])]
        label_of_group = np.zeros(len(smallest), np.int32)
        label_of_group[in_order] = np.arange(1, len(in_order) + 1)
        return gather(label_of_group, groups), in_order

    def labels(self, groups: np.ndarray) -> np.ndarray:
        """The final label of each row, from each point's group."""
        return self.to_rows(self.number(groups)[0], 0)


@kernel
def _radii_in(near: Neighbours, own: np.ndarray, weights: np.ndarray, wanted: float) -> np.ndarray:
    """Infinite where a point's `own` weight and its row hold too little."""
    points, distances = near
    radii = np.empty(len(own))
    for i in range(len(own)):
        held, column = own[i], 0
        while held < wanted and column < points.shape[1]:
            held += weights[points[i, column]]
            column += 1
        radii[i] = np.inf if held < wanted else distances[i, column - 1] if column else 0.0
    return radii


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that take part: those that are finite and weigh something."""

    points: np.ndarray
    """C-ordered float64. It may be the caller's own array, so it is never written to."""
    weights: np.ndarray | None
    usable: np.ndarray | None
    """Which of the caller's rows these are; None for all."""
    metric: Metric | None = None

    def to_rows(self, values: np.ndarray, left_out: float = 0) -> np.ndarray:
        """A value for each usable row as a value for each of the caller's rows."""
        if self.usable is None:
            return values
        spread = np.full(len(self.usable), left_out, values.dtype)
        spread[self.usable] = values
        return spread

    def among(self, kept: np.ndarray) -> "Rows":
        """These rows without those that are not `kept`."""
        weights = None if self.weights is None else self.weights[kept]
        return Rows(self.points[kept], weights, self.to_rows(kept))

    @cached_property
    def cloud(self) -> Cloud:
        order, differs = lexicographic_order(self.points)
        weights = np.ones(len(order)) if self.weights is None else self.weights[order]
        if differs.all():
            distinct, rank_of_row, copies = order, invert(order), np.ones(len(order), np.int32)
        else:
            firsts, rank = np.flatnonzero(differs), np.cumsum(differs, dtype=np.int32) - 1
            distinct, rank_of_row = order[firsts], gather(rank, invert(order))
            copies = np.diff(firsts, append=len(order)).astype(np.int32)
            if self.weights is not None:  # a sum's rounding depends on its order
                weights = weights[np.lexsort((weights, rank))]
            weights = np.add.reduceat(weights, firsts)
        tree = build_tree(gather(self.points, distinct))
        point_of_row = self.to_rows(gather(invert(tree.order), rank_of_row), -1)
        weights, copies = gather(weights, tree.order), gather(copies, tree.order)
        return Cloud(tree, weights, copies, point_of_row, self.metric)


def usable_rows(
    X: ArrayLike, sample_weight: ArrayLike | None, metric: Metric | None = None
) -> Rows:
    """Check an (n, d) array and its weights. A flat array is n points in one dimension."""
    points, usable = _as_points(X), None
    if points.size and not -MAX_COORDINATE < points.min() <= points.max() < MAX_COORDINATE:
        usable = np.isfinite(points).all(axis=1)
        if np.abs(points[usable]).max(initial=0) >= MAX_COORDINATE:
            raise InputError(
                f"Coordinates beyond {MAX_COORDINATE:g} are too large to measure. Rescale them, "
                "or write NaN where a value is missing."
            )
    weights = None if sample_weight is None else _check_weights(sample_weight, len(points))
    if weights is not None and not weights.all():
        usable = weights > 0 if usable is None else usable & (weights > 0)
    if usable is None:
        return Rows(points, weights, None, metric)
    return Rows(points[usable], None if weights is None else weights[usable], usable, metric)


def by_metric(
    X: Any, name: str | Callable[..., float], **keywords: Any
) -> tuple[np.ndarray, Metric | None]:
    """The points and `Metric` for one of scikit-learn's metrics. A precomputed point is its row."""
    from scipy.sparse import issparse

    def compute(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS, pairwise_distances

        a, b = (a != 0, b != 0) if name in PAIRWISE_BOOLEAN_FUNCTIONS else (a, b)
        try:
            return pairwise_distances(a, b, _OTHER_NAMES.get(name, name), **keywords)
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot measure by the metric {name!r}. {error}") from None

    def look_up(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        block = X[np.ix_(a[:, 0].astype(int), b[:, 0].astype(int))]
        return np.where((block := block.toarray()) > 0, block, FAR) if issparse(X) else block

    if name == "precomputed":
        X = X.tocsr().astype(float) if issparse(X) else np.asarray(X)
        if np.isnan(least := X.min()):
            raise InputError("np.nan values found in precomputed-dense or sparse X. Use np.inf.")
        if X.shape != (X.shape[0],) * 2 or least < 0:
            raise InputError(
                f"The precomputed distance matrix has shape {X.shape}, and {least} as its least "
                "value. It must be square, with none below 0."
            )
        if issparse(X):  # a stored zero is a distance, and one direction stands for both
            X.data = np.maximum(X.data, 1 / FAR)
            X = X.maximum(X.T)
        elif not all(np.allclose(X[i : i + 256], X.T[i : i + 256]) for i in range(0, len(X), 256)):
            raise InputError(
                "The precomputed distance matrix has values that are not symmetric. Average it "
                "with its transpose."
            )
        return np.arange(X.shape[0], dtype=float)[:, None], look_up
    if name == "cosine":  # a row of zeros has no direction, and is noise
        with np.errstate(invalid="ignore"):
            return (X := _as_points(X)) / np.sqrt(np.einsum("ij,ij->i", X, X))[:, None], cosine
    is_plain = name in ("euclidean", "l2", "minkowski", "p") and keywords in ({}, {"p": 2})
    return X, None if is_plain else compute


def pixel_columns(
    weights: np.ndarray, spacing: Sequence[float], colours: np.ndarray | None = None
) -> np.ndarray:
    """The coordinates of a (Z, Y, X) lattice, laid out for `lanes_within`; NaN without weight.

    They are the place along the long axes, and then the last axis of `colours`. With no `spacing`
    the place is left out.
    """
    long = [axis for axis, length in enumerate(weights.shape) if length > 1] or [2]
    indices = np.indices(weights.shape, sparse=True)
    planes = [indices[axis] * float(spacing[axis]) for axis in long if len(spacing)]
    planes += [] if colours is None else [*np.moveaxis(colours, -1, 0)]
    columns = empty_columns(weights.size, len(planes))
    for column, plane in zip(columns, planes, strict=True):
        column[: weights.size].reshape(weights.shape)[:] = plane
    columns[:, np.flatnonzero(weights == 0)] = np.nan
    return columns


def pixel_rows(
    weights: np.ndarray, spacing: Sequence[float], colours: np.ndarray | None = None
) -> np.ndarray:
    """The `pixel_columns` as (n, d) rows, for the pixels that have weight."""
    return pixel_columns(weights, spacing, colours).T[np.flatnonzero(weights)]


def _as_points(X: ArrayLike) -> np.ndarray:
    points = _convert_to_numbers(X, "The points")
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or points.shape[1] == 0:
        raise InputError(f"The points must be an (n, d) array, not one of shape {points.shape}.")
    if len(points) > MAX_ROWS:
        raise InputError(f"{len(points):,} points are more than {MAX_ROWS:,}. Split the data.")
    return points


def _convert_to_numbers(values: ArrayLike, what: str) -> np.ndarray:
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(np.ma.asarray(values, np.float64), np.nan)
        return np.asarray(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of real numbers ({error}).") from None


def _check_weights(sample_weight: ArrayLike, size: int) -> np.ndarray:
    weights = _convert_to_numbers(sample_weight, "sample_weight")
    if weights.shape != (size,):
        raise InputError(
            f"sample_weight needs one number for each of the {size:,} points, "
            f"but has shape {weights.shape}."
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative.")
    return weights
