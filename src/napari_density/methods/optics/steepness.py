"""Clusters as the valleys of the reachability plot, between a steep fall and a steep rise.

This is the ξ method of the OPTICS paper, with the predecessor check of Schubert and Gertz (2018).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_density.model.progress import report


@dataclass
class _Fall:
    start: int
    end: int
    highest_since: float = 0.0


def cut_by_steepness(
    points: np.ndarray, reach: np.ndarray, source: np.ndarray, xi: float, min_samples: int
) -> np.ndarray:
    """The innermost valley of each place in the plot; -1 outside them all."""
    groups = np.full(len(points), -1)
    plot = np.append(reach, np.inf)
    for number, (start, end) in enumerate(_valleys(plot, 1 - xi, min_samples)):
        # A point at the end that was reached from outside the valley does not belong to it.
        while start < end and plot[start] <= plot[end] and source[end] not in points[start:end]:
            end -= 1
        if end - start + 1 >= min_samples and (groups[start : end + 1] < 0).all():
            groups[start : end + 1] = number
    return groups


def _valleys(plot: np.ndarray, factor: float, patience: int) -> Iterator[tuple[int, int]]:
    """The first and last place of each valley, inner ones before those around them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = plot[:-1] / plot[1:]
    steep_up, steep_down = ratio <= factor, ratio >= 1 / factor
    falls: list[_Fall] = []
    place = 0
    for start in np.flatnonzero(steep_up | steep_down).tolist():
        if start < place:
            continue
        report(start / len(plot))
        highest = plot[place : start + 1].max()
        falls = [
            fall for fall in falls if highest < np.inf and highest <= plot[fall.start] * factor
        ]
        for fall in falls:
            fall.highest_since = max(fall.highest_since, highest)
        if steep_down[start]:
            end = _end_of_slope(steep_down, ratio, -1, start, patience)
            falls.append(_Fall(start, end))
        else:
            end = _end_of_slope(steep_up, ratio, 1, start, patience)
            for fall in reversed(falls):
                if plot[end + 1] * factor >= fall.highest_since:
                    yield _levelled(plot, factor, fall, start, end)
        place = end + 1


def _end_of_slope(
    steep: np.ndarray, ratio: np.ndarray, sign: int, start: int, patience: int
) -> int:
    """A slope never turns back, and has at most `patience` gentle steps in a row."""
    end = start
    for place in range(start, len(steep)):
        if steep[place]:
            end = place
        elif sign * (ratio[place] - 1) > 0 or place - end > patience:
            break
    return end


def _levelled(plot: np.ndarray, factor: float, fall: _Fall, rise: int, end: int) -> tuple[int, int]:
    """Trim the higher wall of a valley to about the height of the lower."""
    start, left, right = fall.start, plot[fall.start], plot[end + 1]
    if left * factor >= right:
        while plot[start + 1] > right and start < fall.end:
            start += 1
    elif right * factor >= left:
        while plot[end - 1] > left and end > rise:
            end -= 1
    return start, end
