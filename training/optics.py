"""Living cells: how thick they are, and how each kind of microscope shows a thickness."""

from functools import cache

import numpy as np
import sources
from chance import SIDE, between, per_object, rng, sometimes, texture
from layouts import (
    PLACES,
    blobs,
    centres_of,
    colony,
    distance_inside,
    edges,
    largest,
    rod_shape,
    rounded,
    spread_shape,
    strewn,
    tissue,
    widths,
)
from scipy import fft
from scipy.ndimage import distance_transform_edt, gaussian_filter, maximum_filter
from skimage.measure import regionprops
from specimens import specks

_WAVES = np.array(np.meshgrid(*[fft.fftfreq(SIDE)] * 2, indexing="ij"), np.float32)


@cache
def _shapes(kind: str) -> list[np.ndarray]:
    if kind == "real":
        images = [levels[-1][2] for levels in sources.pyramids("pictures/unstained/usiigaci")]
        return [np.pad(cell.image, 4) for each in images for cell in regionprops(each)][::2]
    return [(rod_shape if kind == "rod" else spread_shape)() for _ in range(400)]


def adherent_cells(width: float) -> np.ndarray:
    """Labels of spread cells, from sparse to confluent, of which some have rounded up."""
    if sometimes(0.2):
        labels = rounded(tissue(width), width * rng.uniform(0.05, 0.3), rng.uniform(-1, 0.5))
        return labels * (rng.random(labels.max() + 1) < rng.uniform(0.7, 1.3))[labels]
    shapes = _shapes("real" if sometimes(0.4) else "spread")
    labels = strewn(shapes, width, between(0.25, 3), between(0.03, 0.35))
    if sometimes(0.25) and labels.any():
        far, nearest = distance_transform_edt(labels == 0, return_indices=True)
        labels = labels[*nearest] * (far < width * between(0.03, 0.2))
    if sometimes(0.5):
        balls = blobs(width * rng.uniform(0.45, 0.75), fill=between(0.01, 0.06))[0]
        labels = np.where(balls > 0, balls + labels.max(), labels)
    return labels


def round_nuclei(labels: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """An oval in each cell that says nothing of its outline; and the distance from its middle."""
    far = distance_inside(labels)
    y, x = PLACES - centres_of(
        labels, gaussian_filter(far, width / 12) + width / 30 * texture(width / 4)
    )
    tilt = 0.3 * np.log(per_object(labels, 1) + (labels == 0))
    apart = np.sqrt(abs(y * y + x * x + tilt * (y * x + y * y - x * x)))
    radius = width * rng.uniform(0.12, 0.28) * per_object(labels, 0.12)
    return (apart < radius) & (far > 0.6), apart


def adherent(width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A thin sheet that rises towards a nucleus among granules: thickness, labels and nuclei."""
    labels = adherent_cells(width)
    far, inside = distance_inside(labels), labels > 0
    deepest, own = largest(labels, far), widths(labels)
    nuclei, apart = round_nuclei(labels, width)
    rise = 1 - np.exp(-far / (width * between(0.01, 0.12)))
    dome = np.exp(-((apart / (own * between(0.22, 0.6))) ** 2))
    thickness = between(0.04, 0.7) * rise + rise * dome * between(0.3, 1.5)
    thickness += (
        between(0.03, 0.7) * np.minimum(gaussian_filter(far, width / 12) / deepest, 1) * inside
    )
    thickness *= np.exp(between(0.03, 0.25) * texture(width * between(0.03, 0.15), between(1, 4)))
    around = dome ** rng.uniform(0.3, 1.5) * rise * ~nuclei
    grain = max(width * between(0.012, 0.04), 0.4)
    thickness += around * between(0.01, 0.15) * texture(grain)
    thickness += sometimes(0.6) * around * between(0.1, 0.7) * specks(between(0.02, 0.2), grain)
    thickness += nuclei * (rng.uniform(-0.2, 0.15) + between(0.05, 0.7) * specks(0.2, 1.5 * grain))
    ruffles = (texture(width / 6) - 0.5).clip(0) * np.exp(-far / (0.05 * width)) * inside
    thickness += sometimes(0.5) * between(0.1, 0.8) * ruffles
    # A cell keeps its mass as it rounds up.
    mass = per_object(labels, rng.uniform(0.1, 0.4)) * (width / own).clip(0.6, 2) ** between(1, 2.2)
    return (thickness * mass).astype(np.float32), labels, nuclei


def filamentous(width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Spread cells with a stained cytoskeleton or cytosol: the dye, labels and nuclei."""
    labels = adherent_cells(width)
    far, own = distance_inside(labels), widths(labels)
    nuclei, apart = round_nuclei(labels, width)
    around = between(0.4, 3) * np.exp(-((apart / (own * between(0.2, 0.6))) ** between(1, 2)))
    cortex = sometimes(0.35) * between(0.2, 1.5) * np.exp(0.6 * texture(width / 4) - far)
    dye = (between(0.08, 0.8) + around + cortex) * (1 - np.exp(-far / (width * between(0.01, 0.1))))
    # Filaments are bundled where a cell is narrow.
    dye *= 1 + between(0.1, 4) * np.exp(-maximum_filter(far, int(width / 5) + 1) / (0.06 * width))
    dye *= np.exp(
        between(0.05, 0.4) * texture(max(width * between(0.01, 0.05), 0.4), between(1, 6))
    )
    dye *= 1 - rng.uniform(-0.2, 0.85) * gaussian_filter(nuclei.astype(np.float32), width / 30)
    dye *= per_object(labels, rng.uniform(0.15, 0.7)) * (width / own).clip(0.5, 2) ** rng.random()
    return (dye / (np.quantile(dye, 0.93) + 0.3)).astype(np.float32), labels, nuclei


def suspended(width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Round cells, such as yeast, blood cells and macrophages: thickness, labels and nuclei."""
    labels, far = blobs(width, spiky=rng.choice([0, 0, 0.03, 0.08]), fill=between(0.05, 1.6))
    inside, dome = labels > 0, np.sqrt(1 - far**2)
    profile = [
        dome,
        np.minimum(dome * between(1.5, 5), 1),
        dome * (between(0.2, 0.8) + 1.5 * far**2),
        1 - far**2 + 0.15,
    ][rng.choice(4, p=[0.35, 0.35, 0.15, 0.15])]
    thickness = profile * per_object(labels, rng.uniform(0.05, 0.6))
    thickness *= 1 - rng.uniform(0, 0.7) * edges(labels)
    grain = max(width * between(0.015, 0.08), 0.4)
    thickness *= np.exp(between(0.005, 0.2) * texture(grain, between(1, 3)))
    nuclei = inside & (far + 0.12 * texture(width / 4) < rng.uniform(0.35, 0.7))
    if sometimes(0.5):
        thickness *= 1 + rng.uniform(-0.3, 0.1) * nuclei + between(0.05, 0.4) * specks(0.05, grain)
    return thickness.astype(np.float32), labels, nuclei


def bacteria(width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rods, alone or in colonies: thickness, labels and no nuclei."""
    if sometimes(0.65):
        labels = colony(width)
    else:
        labels = strewn(_shapes("rod"), width, between(0.2, 3), between(0.005, 0.08))
    far = distance_inside(labels)
    depth = np.minimum(far / largest(labels, far), 1)
    thickness = (1 - (1 - depth) ** 2) ** between(0.2, 0.8) * per_object(labels, between(0.02, 0.3))
    thickness *= np.exp(between(0.01, 0.2) * texture(width * between(0.05, 0.25)))
    return thickness.astype(np.float32), labels, labels < 0


def with_dirt(thickness: np.ndarray, width: float) -> np.ndarray:
    """With crumbs, scratches and an uneven medium."""
    if sometimes(0.6):
        crumbs = specks(between(0.0005, 0.01), max(width * between(0.015, 0.05), 0.4))
        thickness = thickness + between(0.2, 2) * crumbs
    if sometimes(0.15):
        lines = np.exp(-((texture(30, 8) / between(0.01, 0.04)) ** 2)) * (texture(20) > 0)
        thickness = thickness + between(0.03, 0.4) * lines
    return thickness + between(0.001, 0.02) * texture(between(1, 10))


def _filtered(field: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return fft.ifft2(fft.fft2(field) * gain)


def phase_contrast(thickness: np.ndarray, width: float) -> np.ndarray:
    """Thin parts are dark within a halo, and the thickest turn bright again."""
    halo = gaussian_filter(thickness, max(width * between(0.03, 0.5), 0.7))
    phase = thickness - (1 - between(0.005, 0.4)) * halo
    phase = phase / (np.quantile(abs(phase), 0.97) + 1e-3) * between(0.15, 1.2)
    return (1 - np.tanh(phase) * 0.9) ** between(1, 2) + sometimes(0.6) * between(0.1, 1) * phase**2


def relief(thickness: np.ndarray, _width: float) -> np.ndarray:
    """DIC and oblique light: the slope in one direction, with a little of the edges all round."""
    angle, smooth = rng.uniform(0, 7), gaussian_filter(thickness, between(0.3, 0.8))
    down, across = np.gradient(smooth)
    scale = between(0.2, 1.2) / (np.quantile(np.hypot(down, across), 0.97) + 1e-3)
    slope = scale * (down * np.sin(angle) + across * np.cos(angle))
    if sometimes(0.5):  # a thick cell casts a long shadow
        slope += between(0.3, 2) * gaussian_filter(slope, between(1, 3))
    light = 1 + np.tanh(slope) + sometimes(0.4) * between(0.1, 1) * slope**2
    light -= sometimes(0.6) * between(0.1, 0.7) * scale * np.hypot(down, across)
    light += rng.normal() * 0.5 * scale * (smooth - gaussian_filter(smooth, 1.2))
    return light + rng.normal() * 0.08 * np.tanh(smooth)


def bright_field(thickness: np.ndarray, width: float) -> np.ndarray:
    """A little out of focus, a phase object shows as fringes; a wide condenser blurs those."""
    defocus = rng.choice([-1, 1]) * (width * between(0.02, 0.12)) ** 2 * 12
    wave = np.exp((1j * between(0.3, 3) - between(0.005, 0.15)) * gaussian_filter(thickness, 0.5))
    light = abs(_filtered(wave, np.exp(1j * defocus * (_WAVES**2).sum(0)))) ** 2
    return gaussian_filter(light, np.sqrt(abs(defocus)) * between(0.05, 0.25))


def dark_field(thickness: np.ndarray, _width: float) -> np.ndarray:
    """Edges and granules scatter light. So do they electrons, in a scanning microscope."""
    slope = np.hypot(*np.gradient(gaussian_filter(thickness, 0.5)))
    return (slope / (np.quantile(slope, 0.97) + 1e-3)) ** between(
        0.7, 1.6
    ) + rng.random() * thickness


def emitted(thickness: np.ndarray, _width: float) -> np.ndarray:
    """Quantitative phase shows the thickness itself, and so does a dye that fills the cell."""
    return thickness.clip(0) ** between(0.7, 1.6)


def through_optics(thickness: np.ndarray, width: float, odds: tuple[float, ...]) -> np.ndarray:
    """The image in one of the five lights, where the cells stand out by about 1."""
    kinds = phase_contrast, relief, bright_field, dark_field, emitted
    show = kinds[rng.choice(5, p=odds)]
    light = show(with_dirt(thickness, width), width)
    if show is emitted:
        return light / (np.quantile(light, 0.95) + 0.05)
    light = light - np.median(light)
    light /= max(np.quantile(abs(light), 0.97), 0.2 * abs(light).max(), 1e-3)
    for _ in range(rng.poisson(1.2)):  # dust, out of focus
        far = np.linalg.norm(PLACES - rng.uniform(0, SIDE, (2, 1, 1)), axis=0) / between(1.5, 18)
        rings = np.cos(between(2, 9) * far**2) if sometimes(0.4) else 1
        light -= between(0.1, 1.5) * np.exp(-(far**2)) * rings
    light *= np.exp(between(0.03, 0.4) * texture(36))
    return light + between(0.03, 1) * texture(36) + between(0.01, 0.1) * texture(between(4, 20))
