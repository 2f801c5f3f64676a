"""Simulated outlines: blobs, cells and tissue."""

import numpy as np
from chance import SIDE, between, rng, sometimes, texture
from scipy import ndimage
from scipy.spatial import cKDTree

PLACES = np.indices((SIDE, SIDE)).astype(np.float32)


def scatter(width: float, shape: tuple[int, ...], spread: float, closest: float, fill: float):
    """The centres and radii of balls, of which some are placed against an earlier one."""
    count = int(np.clip(fill * np.prod(np.divide(shape, width) + 0.5), 1, 450))
    centres, radii, placed, clumping = (
        np.empty((count, len(shape))),
        np.empty(count),
        0,
        rng.random(),
    )
    for _ in range(3 * count):
        radius = max(1.3, width / 2 * np.exp(spread * rng.uniform(-1.7, 1.5)))
        centre = rng.uniform(-0.03, 1.03, len(shape)) * shape
        if placed and sometimes(clumping):
            other, way = rng.integers(placed), rng.normal(size=len(shape))
            centre = (
                centres[other]
                + way / np.linalg.norm(way) * (radius + radii[other]) * closest * 1.02
            )
        apart = np.linalg.norm(centres[:placed] - centre, axis=1)
        if (
            apart >= closest * (radii[:placed] + radius) + 0.3 * abs(radii[:placed] - radius)
        ).all():
            centres[placed], radii[placed] = centre, radius
            placed += 1
        if placed == count:
            break
    return centres[:placed], radii[:placed]


def blobs(
    width: float, shape: tuple[int, ...] = (SIDE, SIDE), *, spiky: float = 0.0, fill: float = 0.0
):
    """Labels of bent ellipsoids, and each pixel's distance from its centre in radii."""
    spread = rng.uniform(0.4, 1.2) if sometimes(0.25) and not spiky else rng.uniform(0.03, 0.3)
    closest = rng.uniform(0.66, 0.85) if sometimes(0.3) else rng.uniform(0.8, 1.15)
    long = rng.choice([1.0, 1.25, 1.5, 2.2], p=[0.2, 0.35, 0.35, 0.1])
    long = min(long, 1.25) if closest < 0.78 else long
    rough, corners = rng.choice([0, 0.03, 0.07]) + spiky, 8 if sometimes(0.07) else 2
    labels, nearest = np.zeros(shape, np.int32), np.ones(shape, np.float32)
    balls = scatter(width, shape, spread, closest, fill or between(0.03, 1.6))
    for label, (centre, radius) in enumerate(zip(*balls, strict=True), 1):
        stretch = rng.uniform(1.7, 2.3) if sometimes(0.04) else between(1, long)
        reach = radius * stretch * (1.2 + 4 * rough) + 1
        box = tuple(
            slice(*np.clip([int(c - reach), int(c + reach) + 1], 0, n))
            for c, n in zip(centre, shape, strict=True)
        )
        offsets = np.moveaxis(np.mgrid[box], 0, -1) - centre
        turn = (
            np.linalg.qr(rng.normal(size=(len(shape),) * 2))[0]
            if corners == 2 or sometimes(0.5)
            else np.eye(len(shape))
        )
        offsets = offsets @ turn / (radius * stretch ** np.linspace(-1, 1, len(shape)))
        far = np.linalg.norm(offsets, corners, axis=-1)
        if rough:
            angle, orders = (
                np.arctan2(offsets[..., 0], offsets[..., 1]),
                np.arange(2, 9 if spiky else 5),
            )
            sizes = rough * rng.normal(size=len(orders)) * 2 / np.maximum(orders, 3)
            far /= np.exp(
                np.cos(angle[..., None] * orders + rng.uniform(0, 7, len(orders))) @ sizes
            )
        labels[box][far < nearest[box]] = label
        nearest[box] = np.minimum(nearest[box], far)
    return labels, nearest


def oddments(width: float, odds: tuple[float, ...]) -> np.ndarray:
    """Labels of usual discs among tiny, huge, long and square shapes, which hardly touch."""
    labels, shares = np.zeros((SIDE, SIDE), np.int32), rng.dirichlet(odds)
    for label in range(1, int(between(3, 70))):
        kind, angle = rng.choice(5, p=shares), rng.uniform(0, 7) * sometimes(0.6)
        size = [between(0.8, 1.3), between(0.13, 0.45), between(2, 5), between(0.7, 1.2), 1][kind]
        y, x = (PLACES - rng.uniform(0, SIDE, (2, 1, 1))) / max(size * width / 2, 1.1)
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        along /= between(2, 5) if kind == 3 else between(1, 1.2)
        far = np.maximum(abs(along), abs(across)) if kind == 4 else np.hypot(along, across)
        if not labels[far < 1 + 4 / (size * width)].any():
            labels[far < 1] = label
    return labels


def tissue(width: float) -> np.ndarray:
    """Labels of cells that lie wall to wall."""
    stretch, angle = between(1, 1.6), rng.uniform(0, np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [
        stretch,
        1 / stretch,
    ]
    bend = rng.uniform(0, 0.1) * width
    places = PLACES + [
        bend * texture(width / 2) + width * rng.uniform(0.1, 0.5) * texture(2 * width)
        for _ in range(2)
    ]
    places = places.reshape(2, -1).T @ turn
    seeds = places[rng.integers(len(places), size=int(5 * (SIDE / width) ** 2) + 4)]
    pairs, kept = (
        cKDTree(seeds).query_pairs(width * rng.uniform(0.5, 0.75), output_type="ndarray"),
        np.ones(len(seeds), bool),
    )
    for first, second in pairs[np.argsort(pairs[:, 0])].tolist():
        kept[second] &= ~kept[first]
    return cKDTree(seeds[kept]).query(places)[1].reshape(SIDE, SIDE).astype(np.int32) + 1


def edges(labels: np.ndarray) -> np.ndarray:
    """The pixels that share a face with another label."""
    found = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        turned, marks = np.moveaxis(labels, axis, 0), np.moveaxis(found, axis, 0)
        differs = turned[1:] != turned[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    return found


def distance_inside(labels: np.ndarray) -> np.ndarray:
    """From each pixel to its object's outline."""
    outline = edges(labels)
    far = ndimage.distance_transform_edt(~outline) if outline.any() else SIDE
    return ((far + 0.5) * (labels > 0)).astype(np.float32)


def largest(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each pixel, the greatest value in its object."""
    tops = np.full(labels.max() + 1, 1e-6, np.float32)
    np.maximum.at(tops, labels.ravel(), values.ravel())
    return tops[labels]


def widths(labels: np.ndarray) -> np.ndarray:
    """For each pixel, its object's equivalent diameter."""
    sizes = np.maximum(np.bincount(labels.ravel()), 1)
    return ((4 if labels.ndim == 2 else 6) / np.pi * sizes)[labels].astype(np.float32) ** (
        1 / labels.ndim
    )
