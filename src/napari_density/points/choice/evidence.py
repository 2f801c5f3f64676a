"""What the distances between points say before any clustering is done."""

from collections.abc import Iterator
from functools import cache
from typing import Literal

import numpy as np

from napari_density.model.progress import report
from napari_density.points.choice.views import DensityView
from napari_density.points.items import SPLIT_MOLECULES
from napari_density.points.sampling import grid_step

_RADIUS_STEPS = 4  # to a doubling
_MOST_DOUBLINGS = 30

_CLEAR_PAIRS = 3.2  # deviations
_WINDOW_ERROR = 1.05
_MOST_PAIRED = 60  # neighbours by chance, past which the window's shape outweighs the pattern
_SPOT_COUNTS = (3, 4, 6, 9, 14, 24, 48, 128)
_SPOT_LEVEL = 0.01
_RARE, _SPOTS_LEVEL = 0.05, 2e-5

_CLUMP_NEIGHBOURS = 10
_SPARSEST_SHARE = 0.25
_DOUBT = 2.0  # deviations
_CLUMP_SIGNS = (0.03, 0.15)  # from none to clear
_CLUMP = 7.0  # the rows of a row's molecule, where molecules blink 4 times on average

_SHARP_CONTRAST = 4.0  # a Gaussian blob in the plane has it at 2.2 deviations
_FAINT_CONTRAST = 1.1
_SMALL_SHARES = (1 / 10, 1 / 2)  # of a patch, for faint structure and for sharp
_NEAR_PEAK = 0.9
_STEPS_PAST_PEAK = 10
_WIDEST_PILOT = 0.2  # of the window
_PILOT_COUNT, _PILOT_COUNT_A_CLUMP = 2.5, 3.5
_BALL_PROBES = 8000


def weigh_evidence(view: DensityView, blur: float) -> Literal["many", "spot"] | None:
    """Whether there are more dense spots than by chance, or else a single one that is too dense.

    Each point's neighbourhood of each count has a chance of being so small on its background.
    """
    from scipy.special import gammainc

    parts = SPLIT_MOLECULES if blur else 0.0
    blur = max(blur, 2 * grid_step(view.points[:, 0]))
    found: Literal["spot"] | None = None
    for count in (count for count in _SPOT_COUNTS if count <= len(view.points)):
        report()
        expected = view.by_chance(np.maximum(view.reach(count), blur)) + parts
        chances = np.sort(gammainc(count - 1, expected))
        if view.drawn_from * len(_SPOT_COUNTS) * chances[0] < _SPOT_LEVEL:
            found = "spot"
        # The points of one spot are unlikely together, so spots are counted and not points.
        rare = chances[count - 1 :: count]
        unlikely = gammainc(np.arange(1, len(rare) + 1), rare * len(chances) / count)[rare < _RARE]
        if not view.is_densest and unlikely.min(initial=1) < _SPOTS_LEVEL:
            return "many"
    return "many" if not view.localised and _has_close_pairs(view, blur) else found


def _list_radii(view: DensityView, smallest: float = 0.0) -> Iterator[float]:
    """Rising radii, from below the distance between neighbours."""
    nearest = view.reach(2)
    first = float(np.median(nearest)) / 2
    if not 0 < first < np.inf:  # most points are in piles
        first = view.windows[0].sides[0] / len(view.points)
    for step in range(_RADIUS_STEPS * _MOST_DOUBLINGS):
        report()
        yield max(first, smallest) * 2 ** (step / _RADIUS_STEPS)


def _has_close_pairs(view: DensityView, blur: float) -> bool:
    """Evenly spaced points along curves have no dense spot, but more neighbours than by chance."""
    queries, size = len(view.queries), len(view.points)

    def pairs(radius: float) -> np.ndarray:
        by_chance = view.by_chance(np.array(radius)).mean()
        return np.array([view.neighbours_within(radius).mean(), by_chance])

    # A pair of two queries is counted from both ends.
    independent = queries / (1 + queries / size)
    blurred = pairs(blur) if blur else np.zeros(2)
    for radius in _list_radii(view, 1.5 * blur):
        found, expected = pairs(radius) - blurred
        excess = 2 * np.sqrt(independent) * (np.sqrt(found) - np.sqrt(_WINDOW_ERROR * expected))
        if excess > _CLEAR_PAIRS:
            return True
        if expected > min(_MOST_PAIRED, size / 2) or radius > view.windows[0].sides[0]:
            break
    return False


def measure_clumping(view: DensityView) -> float:
    """How many points of the background come as one: 1, or more where molecules blink.

    Among independent points, whatever their density, the volumes that reach the nearest two
    neighbours are known shares of the one that reaches the tenth. In the sparsest places of a
    clumped background they are much smaller.
    """
    from scipy.special import digamma

    if len(view.points) < _CLUMP_NEIGHBOURS / _SPARSEST_SHARE:
        return 1.0
    outer = view.reach(_CLUMP_NEIGHBOURS + 1)
    sparse = (outer >= np.quantile(outer, 1 - _SPARSEST_SHARE)) & (outer > 0)
    if not sparse.any():
        return 1.0
    shares = [(view.reach(k + 1)[sparse] / outer[sparse]) ** view.points.shape[1] for k in (1, 2)]
    expected = digamma([1, 2]).mean() - digamma(_CLUMP_NEIGHBOURS)
    sign = expected - np.log(np.maximum(shares, 1e-9)).mean() - _DOUBT / np.sqrt(sparse.sum())
    return float(np.interp(sign, _CLUMP_SIGNS, (1.0, _CLUMP)))


@cache
def _unit_ball(dims: int) -> np.ndarray:
    """The distances from each axis plane of points spread evenly in a ball."""
    cube = np.random.default_rng(0).random((dims, _BALL_PROBES))
    return cube[:, (cube**2).sum(axis=0) <= 1]


def _ball_within_box(radius: float, sides: np.ndarray) -> float:
    """In proportion to the mean volume that a box keeps of a ball around one of its points."""
    kept = np.maximum(1 - _unit_ball(len(sides)) * (radius / sides)[:, None], 1e-9).prod(axis=0)
    return float(kept.mean() * np.prod(radius / sides))


def find_clearest_radius(view: DensityView, blur: float) -> tuple[float, bool]:
    """The pilot radius where the background is known: that at which pairs exceed it most."""
    excesses = {}
    for radius in _list_radii(view, max(blur, grid_step(view.points[:, 0]))):
        found = view.neighbours_within(radius).mean()
        expected = view.by_chance(np.array(radius)).mean() + SPLIT_MOLECULES
        excesses[radius, found] = (found - expected) / np.sqrt(expected)
        if expected > min(_MOST_PAIRED, len(view.points) / 2):
            break
    radius, found = max(excesses, key=excesses.__getitem__)
    return radius, bool(found < view.sizes.mean() / 2)


def choose_pilot_radius(view: DensityView, clump: float) -> tuple[float, bool]:
    """About the radius of the smallest clear structure, and whether that is small in the view.

    That is where a ball first stands out most from the shell around it, out to twice the radius.
    Comparing with the shell, not with the whole, keeps a cell's outline from setting the scale.
    """
    size = len(view.points)
    sides = view.windows[0].sides
    fewest = min(_PILOT_COUNT + _PILOT_COUNT_A_CLUMP * (clump - 1), size / 8)
    radii, held, even = [], [], []
    contrasts: list[float] = []
    for radius in _list_radii(view, grid_step(view.points[:, 0])):
        radii.append(radius)
        held.append(float(view.neighbours_within(radius).mean()))
        even.append(_ball_within_box(radius, sides))
        if len(radii) <= _RADIUS_STEPS:
            continue
        inner = len(contrasts)
        shell = (held[-1] - held[inner]) * even[inner] / (even[-1] - even[inner])
        pairs = held[inner] * len(view.queries) / 2
        at_least = held[inner] / (1 + 2 / np.sqrt(pairs)) if held[inner] >= fewest else 0.0
        contrasts.append(
            min(at_least / shell, _SHARP_CONTRAST) if shell else _SHARP_CONTRAST * bool(at_least)
        )
        peak = max(contrasts)
        past_peak = peak > _FAINT_CONTRAST and max(contrasts[-_STEPS_PAST_PEAK:]) < peak
        if peak == _SHARP_CONTRAST or past_peak or radii[inner] > _WIDEST_PILOT * sides[0]:
            break
    peak = max(contrasts)
    first = int(np.argmax(np.array(contrasts) >= min(peak, 1 + _NEAR_PEAK * (peak - 1))))
    # A patch of one large cluster slopes, which gives it some contrast too.
    room = _SMALL_SHARES[int(peak == _SHARP_CONTRAST)] * view.sizes.mean()
    return radii[first], bool(peak > _FAINT_CONTRAST and held[first] < room)
