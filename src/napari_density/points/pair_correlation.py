"""The pair correlation function and Ripley's function, corrected for the edges of any domain.

Both are the pairs that there are over those that points placed at random in the same areas would
have. Those follow from how much of a shell around a place in an area still lies within that area.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.model.progress import report, stage
from napari_density.neighbours.balls import count_pairs
from napari_density.points.items import SPLIT_MOLECULES
from napari_density.points.window import Domain

BINS = 50
_PROBES = 4000, 16_000
_DIRECTIONS, _SHELLS = 12, 13
_ENVELOPE = 3.29  # deviations: chance leaves it in some bin of one curve in twenty


class Pattern(NamedTuple):
    positions: np.ndarray
    areas: np.ndarray
    """The area of the domain that each point lies in, numbered from 0."""


def tabulate_pairs(
    one: Pattern, other: Pattern | None, domain: Domain, reach: float, merged_within: float = 0.0
) -> pd.DataFrame:
    """A row for each bin of distance. Pairs are counted within each area, never across two.

    Where blinks were merged, pairs within that distance may be lost, or be parts of one molecule,
    and the envelope allows for both.
    """
    dims, sizes = one.positions.shape[1], domain.sizes()
    with stage("Counting pairs", 0, 0.8):
        apart = np.zeros(dims)
        apart[-1] = (domain.upper - domain.lower)[-1] + 2 * reach
        others = None if other is None else other.positions + other.areas[:, None] * apart
        pairs = count_pairs(one.positions + one.areas[:, None] * apart, others, reach, BINS)
    with stage("Correcting for edges", 0.8, 1):
        probes = int(np.clip(len(one.positions) // 2, *_PROBES))
        edges = np.linspace(0, reach, BINS + 1)
        inside, probe_areas = _shares_inside(domain, (edges[1:] + edges[:-1]) / 2, probes)

    first = np.bincount(one.areas, minlength=len(sizes)).astype(float)
    second = first - 1 if other is None else np.bincount(other.areas, minlength=len(sizes))
    sizes = np.where(sizes > 0, sizes, np.inf)
    possible = first * second / (2 if other is None else 1)
    # A point near an edge has fewer partners, so where the points happen to fall adds variance.
    leverage = first * second * (second if other is None else first + second) / sizes**2
    # So do the probes, which only estimate the shares of the shells.
    leverage += (possible / sizes) ** 2 / np.maximum(
        np.bincount(probe_areas, minlength=len(sizes)), 1
    )
    blurred = (
        np.diff(np.minimum(edges / merged_within, 1) ** 2) if merged_within else np.zeros(BINS)
    )
    parts = blurred * SPLIT_MOLECULES * len(one.positions) / 2
    shells = np.diff(edges**dims) * math.pi ** (dims / 2) / math.gamma(dims / 2 + 1)

    def ratios(cumulative: bool) -> list[np.ndarray]:
        """The pairs, and the two ends of chance's envelope, over the pairs expected."""
        summed = np.triu(np.ones((BINS, BINS))) if cumulative else np.eye(BINS)
        volumes = inside * shells @ summed
        by_area = pd.DataFrame(volumes).groupby(probe_areas)
        mean, variance = (
            own.reindex(range(len(sizes))).fillna(pd.Series(pooled)).to_numpy()
            for own, pooled in ((by_area.mean(), volumes.mean(0)), (by_area.var(), volumes.var(0)))
        )
        expected = (possible / sizes) @ mean
        expected = np.where(expected > 0, expected, np.nan)
        # On the scale of square roots, counts are close to normal even where they are few.
        margin = _ENVELOPE * np.sqrt(expected + leverage @ variance) / (2 * expected)
        lost = (shells * (blurred > 0)) @ summed / (shells @ summed)
        low = np.maximum(np.maximum(1 - margin, 0) ** 2 - lost, 0)
        return [pairs @ summed / expected, low, (1 + margin) ** 2 + parts @ summed / expected]

    g, k = ratios(cumulative=False), ratios(cumulative=True)
    h = [edges[1:] * (ratio ** (1 / dims) - 1) for ratio in k]
    return pd.DataFrame(
        {
            "distance": (edges[1:] + edges[:-1]) / 2,
            **dict(zip(("g", "g_low", "g_high"), g, strict=True)),
            "h_distance": edges[1:],
            **dict(zip(("h", "h_low", "h_high"), h, strict=True)),
            "pairs": pairs,
        }
    )


def _shares_inside(domain: Domain, radii: np.ndarray, probes: int) -> tuple[np.ndarray, np.ndarray]:
    """For even probes, the share of the shell at each radius that is in the probe's own area."""
    places, areas = domain.probes(probes)
    dims = places.shape[1]
    turns = np.random.default_rng(0).random((len(places), 2))
    steps = (np.arange(_DIRECTIONS) + turns[:, :1]) / _DIRECTIONS
    if dims == 2:
        directions = np.stack([np.sin(2 * np.pi * steps), np.cos(2 * np.pi * steps)], axis=-1)
    else:
        rise, around = 2 * steps - 1, 2 * np.pi * (turns[:, 1:] + 0.382 * np.arange(_DIRECTIONS))
        level = np.sqrt(1 - rise**2)
        directions = np.stack([rise, level * np.sin(around), level * np.cos(around)], axis=-1)
    # Shells are closer together at short range, where the faces of a thin slab bend the curve.
    tried = np.linspace(0, 1, _SHELLS) ** 1.5 * radii[-1]
    shares = np.ones((len(places), _SHELLS))
    for shell in range(1, _SHELLS):
        report(shell / _SHELLS)
        reached = domain.areas_at((places[:, None] + tried[shell] * directions).reshape(-1, dims))
        shares[:, shell] = (reached.reshape(-1, _DIRECTIONS) == areas[:, None]).mean(axis=1)
    blend = np.array([np.interp(radii, tried, row) for row in np.eye(_SHELLS)])
    return shares @ blend, areas
