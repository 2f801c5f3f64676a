"""Drift of the sample: the path whose removal brings the most events together.

It is that of a bead, if one helps, plus a path in the plane that is straight between a few moments.
"""

from typing import NamedTuple

import numpy as np

from napari_density.model.progress import report
from napari_density.neighbours.balls import count_within
from napari_density.points.sampling import draw_lots, nearest_rows

_KNOTS = 9
_STUDIED, _FEWEST = 30_000, 200  # events
_PARTS = 4  # of the field, each of which gives a path of its own
_QUERIES, _PAIRS = 1500, 8000
# The stiffness of the path, and the kernel's width in errors for each round. A nearly straight
# path is found from few events, and a supple one then starts from it.
_STAGES = (1.0, (6, 6, 4)), (1e-3, (4, 2))
_STEPS = 10  # in a round
_MOMENTUM = 0.7  # unrelated pairs hold the path where it is, so plain steps are short
_LEAST_DRIFT = 1.5  # errors
_AGREEMENT = 5.0  # standard errors
_BEADS_TRIED, _TOGETHER = 5, 2.0  # the latter in errors


class Drift(NamedTuple):
    frames: np.ndarray
    path: np.ndarray
    """Where the sample is, at each of the frames."""

    def at(self, frames: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(frames, self.frames, along) for along in self.path.T])


def extent(path: np.ndarray) -> float:
    """The distance between the two places of a path that are farthest apart."""
    return float(np.linalg.norm(path[:, None] - path, axis=-1).max())


def estimate_drift(
    centres: np.ndarray, frames: np.ndarray, errors: np.ndarray, beads: list[Drift]
) -> Drift | None:
    """Of events, with the localisation error along each axis. None if they show no drift.

    Only beads tell the drift in depth, since events alone would take a scan of the focus for it.
    """
    plane = np.ascontiguousarray(centres[:, -2:])
    rows = nearest_rows(plane, _STUDIED, plane[draw_lots(plane).argmin()])
    centres, times = centres[rows], frames[rows]
    still = Drift(np.linspace(frames.min(), frames.max(), _KNOTS), np.zeros((_KNOTS, len(errors))))

    def together(drift: Drift) -> float:
        return count_within((centres - drift.at(times)) / errors, _TOGETHER).sum()

    best = max([still, *beads[:_BEADS_TRIED]], key=together) if beads else still
    rest = _from_events((centres - best.at(times))[:, -2:], times, errors[-1])
    if rest is None:
        return None if best is still else best
    moments = np.union1d(best.frames, rest.frames)
    path = best.at(moments)
    path[:, -2:] += rest.at(moments)
    return Drift(moments, path)


def _from_events(plane: np.ndarray, frames: np.ndarray, error: float) -> Drift | None:
    """None unless the parts of the field agree on a drift beyond the localisation error."""
    if len(plane) < _FEWEST or plane.shape[1] != 2 or np.ptp(frames) < _KNOTS:
        return None
    knots = np.linspace(frames.min(), frames.max(), _KNOTS)
    parts = np.array_split(np.argsort(plane[:, 1], kind="stable"), _PARTS)
    drift, paths = None, np.zeros((_PARTS, _KNOTS, 2))
    for stiffness, widths in _STAGES:
        for rows, path in zip(parts, paths, strict=True):
            for width in widths:
                path[:] = _shifted(plane[rows] / error, frames[rows], knots, path, width, stiffness)
        path = paths.mean(axis=0)
        doubt = np.sqrt(paths.var(axis=0, ddof=1).sum() / _PARTS)
        if extent(path) > _LEAST_DRIFT and np.linalg.norm(path) > _AGREEMENT * doubt:
            drift, paths[:] = Drift(knots, path * error), path
    return drift


def _shifted(
    plane: np.ndarray,
    frames: np.ndarray,
    knots: np.ndarray,
    path: np.ndarray,
    width: float,
    stiffness: float,
) -> np.ndarray:
    """The path after mean shift on the differences between events. Lengths are in errors."""
    from scipy.spatial import KDTree

    report()
    steady = plane - Drift(knots, path).at(frames)
    tree, asked = KDTree(steady), np.arange(0, len(plane), len(plane) // _QUERIES + 1)
    around = tree.query_ball_point(steady[asked[::16]], 3 * width, return_length=True).mean()
    asked = asked[:: int(around * len(asked) / _PAIRS) + 1]
    pairs = KDTree(steady[asked]).sparse_distance_matrix(tree, 3 * width, output_type="ndarray")
    first, second = asked[pairs["i"]], pairs["j"]
    # The path at any frame is a blend of its knots, so a pair's drift is linear in the path.
    blend = np.array([np.interp(frames, knots, alone) for alone in np.eye(_KNOTS)])
    shares = blend.take(first, axis=1) - blend.take(second, axis=1)
    apart = (plane[first] - plane[second]).T.copy()
    bends, before = np.diff(np.eye(_KNOTS), 2, axis=0), path
    for _ in range(_STEPS):  # least squares, each pair weighted by how close the path brings it
        left_y, left_x = apart - path.T @ shares
        weighted = shares * np.exp(-(left_y**2 + left_x**2) / (2 * width**2))
        normal, pull = weighted @ shares.T, weighted @ apart.T
        # Pairs say nothing of a shift that is common to all frames, nor of empty stretches.
        held = (np.trace(normal) + 1) * (stiffness * bends.T @ bends + 1 + 1e-9 * np.eye(_KNOTS))
        path, before = np.linalg.solve(normal + held, pull) + _MOMENTUM * (path - before), path
    return path
