"""How much dye simulated specimens hold. A typical object holds about 1."""

import numpy as np
from chance import SIDE, between, per_object, rng, sometimes, texture
from layouts import (
    blobs,
    crystal_shapes,
    distance_inside,
    edges,
    largest,
    oddments,
    packed,
    rounded,
    strewn,
    tissue,
    widths,
)
from scipy.ndimage import gaussian_filter


def specks(share: float, size: float, shape: tuple[int, ...] = (SIDE, SIDE)) -> np.ndarray:
    """Gaussian spots, about 1 high, that cover about this share of the image."""
    volume = (2 * np.pi * size**2) ** (len(shape) / 2)
    points = (rng.random(shape, np.float32) < share / volume) * rng.uniform(0.4, 1.4, shape)
    return gaussian_filter(points.astype(np.float32), size) * volume


def speckled(dye: np.ndarray, inside: np.ndarray, width: float) -> np.ndarray:
    """With chromatin, chromocentres and nucleoli in its objects."""
    size, shape = width / 16, dye.shape
    factor = np.exp(between(0.03, 0.5) * texture(size * between(0.4, 2), shape=shape))
    if sometimes(0.15):  # faint but for a few patches
        factor *= np.exp(rng.uniform(0.6, 1.2) * texture(size * between(0.6, 2), shape=shape))
    if sometimes(0.45):
        factor += between(0.4, 10) * specks(
            between(0.03, 0.3), max(0.45, size * between(0.4, 1.1)), shape
        )
    if sometimes(0.35):
        factor *= 1 - rng.uniform(0.3, 0.9) * np.minimum(
            2 * specks(0.06, size * between(0.9, 1.8), shape), 1
        )
    return dye * np.where(inside, factor / factor.mean(), 1)


def dyed_blobs(width: float, shape: tuple[int, ...] = (SIDE, SIDE), fill: float = 0.0):
    """Nuclei, beads, droplets or colonies: the dye and the labels."""
    labels, far = blobs(width, shape, fill=fill)
    inside = labels > 0
    brightness = per_object(
        labels, rng.choice([0, 0.15, 0.35, 0.7, 1.0], p=[0.15, 0.3, 0.3, 0.17, 0.08])
    )
    if len(shape) == 2:  # what is both small and faint is debris
        brightness = np.where(
            inside & (widths(labels) < 0.45 * width), brightness.clip(0.7, 1.5), brightness
        )
    profile = [
        np.ones_like(far),
        0.35 + 0.9 * np.sqrt(1 - far**2),
        0.7 + rng.uniform(0.2, 1.2) * far**4,
        1.7 * np.exp(-1.2 * far**2),
    ][rng.choice(4, p=[0.45, 0.3, 0.13, 0.12])]
    dye = (brightness * profile).astype(np.float32)
    if sometimes(0.7):
        dye = speckled(dye, inside, width)
    if sometimes(0.4):
        dye *= 1 - rng.uniform(0.1, 0.5) * edges(labels)
    return dye, labels


def drawing(width: float, odds: tuple[float, ...] = (1.5, 1.5, 0.15, 0.3, 0.5)):
    """Even shapes of very different sizes: the dye and the labels. Faint tiny ones are debris."""
    labels = oddments(width, odds)
    dye = per_object(labels, rng.choice([0, 0.1, 0.25]))
    is_debris = (widths(labels) < 0.45 * width) & (per_object(labels, 1) > between(0.5, 8))
    return np.where(is_debris, between(0.05, 0.25), dye), labels * ~is_debris


def particles(width: float):
    """As an electron microscope shows them, in transmission or by scanning: values and labels."""
    labels = strewn(crystal_shapes(), width, between(0.15, 6), between(0.005, 0.3))
    far = distance_inside(labels)
    height = (1 - (1 - far / largest(labels, far)) ** 2) ** between(0.03, 0.6)
    shown = height * np.exp(between(0.01, 0.25) * texture(width * between(0.03, 0.3)))
    if sometimes(0.5):  # edges give off more electrons, and most where they face the detector
        down, across = np.gradient(gaussian_filter(height, between(0.6, 2)))
        shown += (labels > 0) * (
            between(0.1, 1.5) * np.exp(-far / (width * between(0.03, 0.15)))
            + sometimes(0.6) * between(0.5, 3) * (down * rng.normal() + across * rng.normal())
        )
    shown *= per_object(labels, between(0.05, 0.45)) * (1 - rng.uniform(0.1, 0.7) * edges(labels))
    return (shown + between(0.01, 0.15) * texture(between(0.6, 5))).astype(np.float32), labels


def dots(width: float):
    """Spots that the lens alone has shaped: the dye and the labels."""
    labels, far = blobs(2.5 * width, fill=between(0.03, 0.6))
    return 1.4 * per_object(labels, 0.2) * np.exp(-((3 * far) ** 2) * 1.1), labels * (far < 0.4)


def membranes(width: float):
    """An epithelium whose membranes are stained: the dye and the labels."""
    labels = tissue(width)
    if sometimes(0.55):
        cover = texture(width * between(1.5, 5), between(1, 3)) + rng.uniform(0, 2.2)
        labels = labels * (np.bincount(labels.ravel(), cover.ravel()) > 0)[labels]
    if sometimes(0.2):
        labels = labels * (abs(texture(30, 2)) > between(0.03, 0.1))
    if is_round := sometimes(0.4):
        labels = labels * (
            gaussian_filter(distance_inside(labels), width / 7) > width * rng.uniform(0.07, 0.12)
        )
    walls = edges(labels) * (
        np.maximum(per_object(labels, rng.uniform(0, 0.5)), 0.4 * (not is_round))
    )
    walls = gaussian_filter(walls.astype(np.float32), width / 20 * between(0.25, 1.3))
    walls = walls ** rng.uniform(1, 2.2) * np.exp(
        between(0.1, 0.75) * texture(width * between(0.1, 0.6))
    )
    walls /= max(np.quantile(walls, 0.9), 0.05)
    inner = per_object(labels, 0.35) * np.exp(
        between(0.1, 0.6) * texture(width * between(0.04, 0.2))
    )
    inner *= 1 - rng.uniform(0, 0.9) * nuclei_in(labels)
    vesicles = sometimes(0.4) * between(0.1, 1) * specks(between(0.003, 0.05), between(0.5, 1.1))
    glow = sometimes(0.5) * between(0.3, 1.5) * gaussian_filter(walls, width * between(0.1, 0.25))
    dye = (walls + glow + between(0.02, 1.3) * inner + vesicles * (labels > 0)) * np.exp(
        rng.uniform(0, 0.5) * texture(width * between(0.7, 3))
    )
    return dye / max(np.quantile(dye, 0.85), 0.2), labels


def nuclei_in(labels: np.ndarray) -> np.ndarray:
    """A rounded patch somewhere near the middle of each cell."""
    far = distance_inside(labels)
    deepest = largest(labels, far)
    size = np.median(deepest[labels > 0]) if labels.any() else 1
    depth = gaussian_filter(far / deepest, size / 4) + rng.uniform(0.03, 0.16) * texture(size * 0.8)
    return (depth > rng.uniform(0.35, 0.62) * largest(labels, depth)) & (far > 1)


def cytoplasm(width: float):
    """Round, spread or confluent cells: the dye, the labels and the nuclei."""
    spread = sometimes(0.45)
    if not spread and sometimes(0.25):
        labels = tissue(width)
        labels = labels * (rng.random(labels.max() + 1) < rng.uniform(0.6, 1.1))[labels]
    else:
        labels = blobs(
            width, spiky=rng.uniform(0.1, 0.3) if spread else 0.02, fill=between(0.1, 1.6)
        )[0]
    far, nuclei = distance_inside(labels), nuclei_in(labels)
    depth = far / largest(labels, far)
    if spread or sometimes(0.3):
        rim = between(0.15, 0.9)
        profile = rim + (1.4 - rim) * gaussian_filter(depth, 1) ** rng.uniform(1, 2)
    else:
        profile = 0.8 + rng.uniform(0, 1.2) * np.exp(-far / between(0.7, 3)) * np.exp(
            0.5 * texture(width / 4)
        )
    dye = per_object(labels, rng.uniform(0.1, 0.55)) * profile
    dye *= np.exp(between(0.05, 0.4) * texture(width * between(0.03, 0.2), between(1, 3)))
    dye += sometimes(0.4) * between(0.1, 0.7) * gaussian_filter(dye, width * between(0.15, 0.4))
    dye *= 1 + rng.uniform(-0.8, 0.5) * gaussian_filter(nuclei.astype(np.float32), 0.8)
    if sometimes(0.5):
        dye *= 1 - rng.uniform(0.1, 0.6) * edges(labels)
    if sometimes(0.3):
        dye *= 1 + between(0.3, 2) * specks(0.04, between(0.5, 1.2))
    return dye.astype(np.float32), labels, nuclei


def crowded_nuclei(width: float):
    """A section through packed tissue, whose nuclei overlap in depth: the dye and the labels."""
    if sometimes(0.5):
        labels = tissue(width * 1.05, most_stretch=2)
        labels = rounded(labels, width * rng.uniform(0.15, 0.3), rng.uniform(-1, 0.5))
    else:
        labels = blobs(width * 1.1, fill=between(1.2, 2.5), closest=rng.uniform(0.6, 0.8))[0]
    cover = texture(width * between(1, 4), between(1, 3)) + rng.uniform(0, 2)
    labels = labels * (np.bincount(labels.ravel(), cover.ravel()) > 0)[labels]
    far = distance_inside(labels)
    depth = gaussian_filter(far / largest(labels, far), width / 20)
    dye = per_object(labels, rng.uniform(0.1, 0.4)) * (depth + 0.1) ** between(0.08, 0.6)
    dye = dye * np.exp(between(0.03, 0.2) * texture(width * between(0.04, 0.15)))
    behind = dyed_blobs(width, fill=between(0.3, 1.5))[0].clip(0, 1.5)
    dye += between(0.05, 0.4) * gaussian_filter(behind, width * between(0.08, 0.2))
    dye += between(0.05, 0.8) * gaussian_filter(dye, width * between(0.1, 0.4))
    dye = gaussian_filter(dye, width * between(0.02, 0.08))
    return (dye / max(np.quantile(dye, 0.8), 0.3)) ** between(0.7, 1.3), labels


def ringed(width: float):
    """Round cells whose surface is stained, as lymphocytes are: the dye, labels and nuclei."""
    labels = blobs(width, spiky=rng.choice([0, 0.03]), fill=between(0.1, 1.8))[0]
    far = distance_inside(labels)
    ring = np.exp(-((far / (width * between(0.03, 0.14))) ** 2))
    ring *= np.exp(between(0.1, 0.7) * texture(width * between(0.06, 0.4)))
    dye = per_object(labels, rng.uniform(0.1, 0.7)) * (ring + between(0.02, 0.5))
    return dye.astype(np.float32), labels, far > 0.35 * largest(labels, far)


def cells_in_depth(width: float, shape: tuple[int, ...], has_walls: bool):
    """A volume of cells with stained walls or cytoplasm: the dye and the labels."""
    if sometimes(0.85 if has_walls else 0.2):
        labels = packed(width, shape)
        cover = texture(2 * width, shape=shape) + rng.uniform(0, 3)
        labels = labels * (np.bincount(labels.ravel(), cover.ravel()) > 0)[labels]
    else:
        labels = blobs(width, shape, fill=between(0.2, 1.5))[0]
    far = distance_inside(labels)
    core = far / largest(labels, far) + 0.1 * texture(width / 3, shape=shape) > 0.55
    inner = per_object(labels, 0.35) * (1 + rng.uniform(-0.8, 0.8) * sometimes(0.6) * core)
    inner *= np.exp(between(0.05, 0.4) * texture(width * between(0.04, 0.2), shape=shape))
    if not has_walls:
        return inner * (1 - rng.uniform(0.1, 0.6) * edges(labels)), labels
    # A lens shows the walls that lie along its axis best.
    upright = np.array([edges(plane) for plane in labels])
    walls = np.maximum(upright, between(0.3, 1) * edges(labels)) * np.exp(
        between(0.1, 0.6) * texture(width * between(0.15, 0.6), shape=shape)
    )
    return 2 * walls + between(0.03, 0.8) * inner, labels


def with_clutter(dye: np.ndarray) -> np.ndarray:
    """With haze, lighting, debris and fibres."""
    if sometimes(0.5):
        dye = dye + between(0.1, 0.9) * gaussian_filter(np.minimum(dye, 3), between(2, 9)) * np.exp(
            0.3 * texture(between(1, 5))
        )
    if sometimes(0.5):
        dye = dye * np.exp(between(0.05, 0.45) * texture(between(20, 60)))
    if sometimes(0.4):
        dye = dye + between(0.03, 0.9) * texture(between(30, 90))
    if sometimes(0.3):
        dye = dye + between(0.01, 0.09) * texture(between(2, 12), between(1, 4))
    if sometimes(0.3):
        dye = dye + between(0.06, 0.35) * specks(between(0.001, 0.02), between(0.6, 2))
    if sometimes(0.2):
        dye = dye + between(4, 60) * specks(between(0.0003, 0.003), between(0.5, 1.4))
    return dye
