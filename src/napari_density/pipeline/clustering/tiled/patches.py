"""Settling on a few patches of the field what the caller left open."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from napari_density.io.tables.columns import RawTable
from napari_density.io.tables.reading import frames_in
from napari_density.methods.dbscan import DBSCAN
from napari_density.model.errors import InputError
from napari_density.model.point_table import PointTable
from napari_density.model.progress import report, stage
from napari_density.pipeline.clustering.tiled.source import TableParts
from napari_density.points.tiling import Box, plan_tiling

_PATCHES, _PATCH_ROWS = 5, 100_000


def choose_on_patches(
    pieces: TableParts,
    sample: np.ndarray,
    share: float,
    method: DBSCAN,
    blinking: str | None,
    in_memory: Callable[..., Any],
) -> DBSCAN | None:
    """The method with all parameters set, or None if no patch has clusters.

    `in_memory` is `cluster`. The patch with the median radius decides, so one bead does not.
    """
    is_tracked = "track" in pieces.roles
    if is_tracked and not method.is_complete:
        raise InputError(
            "Choosing parameters for tracks needs all rows at once. Give eps and min_samples, or "
            "use no track column (tracks='')."
        )
    may_blink = "frame" in pieces.roles and blinking is None and not is_tracked
    if method.is_complete and not may_blink:
        return method
    boxes = plan_tiling(sample, _PATCH_ROWS * share, 0.0).tiles()
    if len(boxes) <= _PATCHES // 2:
        boxes = plan_tiling(sample, np.inf, 0.0).tiles()  # all the points, as in memory
    picked = np.unique(np.linspace(0, len(boxes), 2 * _PATCHES + 1)[1::2].astype(int))
    with stage("Reading patches", 0, 0.3):
        patches = _read_patches(pieces, [boxes[place] for place in picked], may_blink)
    found, blinks = [], 0
    for place, patch in enumerate(patches):
        with stage(
            "Choosing parameters", *(0.3 + 0.7 * np.array([place, place + 1]) / len(patches))
        ):
            result = in_memory(patch, method, chance_test=False, blinking=blinking)
        blinks += result.settings.resolved["blinking"] == "merge"
        found += [result.method] * bool(result.n_clusters)
    if 2 * blinks >= len(patches):
        raise InputError(
            "The frames show blinking, and merging it (blinking='merge') needs all rows at once. "
            "Merge the blinks first, or count every row (blinking='keep')."
        )
    if method.is_complete:
        return method
    return sorted(found, key=lambda each: each.eps)[len(found) // 2] if found else None


def _read_patches(pieces: TableParts, boxes: list[Box], with_frames: bool) -> list[PointTable]:
    parts: list[list[np.ndarray]] = [[] for _ in boxes]
    for piece in range(len(pieces.sizes)):
        report(piece / len(pieces.sizes))
        points = pieces.positions(piece).T
        rows = np.column_stack([points, pieces.frames(piece)]) if with_frames else points
        for box, own in zip(boxes, parts, strict=True):
            own.append(rows[box.holds(points)])
    patches = []
    for rows in map(np.concatenate, parts):
        frames, name = None, pieces.roles.get("frame", "")
        if with_frames:
            frames = frames_in(RawTable(pd.DataFrame({name: rows[:, -1]})), name, insisted=False)[0]
        patches.append(PointTable(rows[:, : len(pieces.axes)], frames=frames, unit=pieces.unit))
    return patches
