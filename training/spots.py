"""Random examples for the network that finds spots. They are not resized."""

import camera
import numpy as np
import sources
import specimens
from chance import SIDE, between, rng, sometimes, texture
from scenes import FLUORESCENT, Scene
from scipy.ndimage import gaussian_filter

from napari_density.images.learned.inputs import (
    PLANE_OFFSETS,
    SPOT_CONTRAST,
    compress,
    divide_by_local_noise,
)

_EDGE = 1.5  # a spot's outline, in standard deviations
_FAINTEST = 6.5  # the signal-to-noise ratio of a spot's matched filter


def _background(sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """The light of haze, nuclei or cells, and how high a spot must be to stand out from it."""
    haze, kind = (
        np.exp(between(0.03, 0.7) * texture(between(5, 25) * max(1, sigma / 1.5))),
        rng.random(),
    )
    if kind < 0.25:
        return haze, 0 * haze
    width = between(12, 50) * max(1, sigma / 1.4)
    (dye,), labels, _ = sources.view(FLUORESCENT[sometimes(0.3)], width)
    blur, brightness = between(0.4, 1.8), between(0.3, 30)
    if kind < 0.65:  # an even glow, whose sharp and ragged outline is no row of spots
        inside = labels > 0 if sometimes(0.6) else specimens.blobs(width)[0] > 0
        roughness = between(0.003, 0.2)
        dye = (
            gaussian_filter(inside * np.exp(roughness * texture(between(1, 5))), blur) * brightness
        )
        return haze + dye, 2 * roughness * dye
    if kind < 0.75:
        dye = np.exp(-((texture(between(5, 14), 2) / 0.12) ** 2)) * (texture(15) > 0)  # fibres
    dye = gaussian_filter(dye.clip(0), blur) * brightness
    detail = np.minimum(abs(dye - gaussian_filter(dye, 2.5 * sigma)), 0.15 * dye)
    return haze + dye, 3.5 * gaussian_filter(detail, 3)


def spots(brightest: float = 600, empty: float = 0.15) -> Scene:
    sigma, is_stack = between(0.9, 1.8) if sometimes(0.6) else between(0.65, 3.6), sometimes(0.4)
    planes = np.arange(len(PLANE_OFFSETS)) - len(PLANE_OFFSETS) // 2 if is_stack else np.zeros(1)
    thickness, photons = between(0.6, 3), between(0.4, brightest)
    light, clutter = (each * photons for each in _background(sigma))
    read_noise, grain = sometimes(0.5) * between(0.5, 8), sometimes(0.2) * between(0.4, 1.3)
    noise = np.sqrt(light + read_noise**2)
    chances = light if sometimes(0.6) else np.exp(rng.random() * 2 * texture(12))
    count = 0 if sometimes(empty) else int(between(3, 500) * (1.3 / sigma) ** 1.5 * (1 + is_stack))
    gain = (
        np.sqrt(np.pi)
        * sigma
        * (np.sqrt(np.sqrt(np.pi) * thickness) if is_stack else 1)
        / (1 + 3 * grain)
    )
    faintest = max(_FAINTEST / gain, 2.5)
    usual, spread = (
        faintest * (between(1, 2) if sometimes(0.55) else between(2, 30)),
        between(0.05, 0.6),
    )

    light = light * np.exp(0.05 * rng.normal() * planes)[:, None, None]
    labels, depth = np.zeros((SIDE, SIDE), np.int32), np.zeros((SIDE, SIDE), np.float32)
    taken = np.zeros((SIDE, SIDE), bool)
    for label, pixel in enumerate(rng.choice(SIDE**2, count, p=chances.ravel() / chances.sum()), 1):
        at, own = np.unravel_index(pixel, labels.shape), sigma * between(0.87, 1.15)
        if taken[at]:
            continue
        box = tuple(
            slice(max(c - int(4 * own) - 1, 0), min(c + int(4 * own) + 2, SIDE)) for c in at
        )
        y, x = (
            axis - c + rng.uniform(-0.5, 0.5) for axis, c in zip(np.ogrid[box], at, strict=True)
        )
        squares, z = y * y + x * x, rng.uniform(-2, 2) * thickness * is_stack
        height = max(usual * np.exp(spread * rng.normal()), faintest) * noise[at] + clutter[at]
        light[:, *box] += height * np.exp(
            -squares / 2 / own**2 - ((planes - z)[:, None, None] / thickness) ** 2 / 2
        )
        taken[box] |= squares < (2.3 * own) ** 2
        far = (squares - squares.min()) / max(own, 0.9) ** 2 + max(z * z - 0.25, 0) / thickness**2
        own_depth = np.exp(-far / 2) * (far < _EDGE**2)
        labels[box][own_depth > depth[box]] = label
        depth[box] = np.maximum(depth[box], own_depth)

    shot = rng.poisson(light) - light + read_noise * rng.normal(size=light.shape)
    if grain:  # as after deconvolution or resampling
        smooth = gaussian_filter(shot, (0, grain, grain))
        shot = smooth * shot.std() / smooth.std() / 1.3
    image = light + shot
    if sometimes(0.15):
        image += (rng.random(labels.shape) < 0.001) * noise * between(8, 500)
    if sometimes(0.12):
        area = camera.padding()[0]
        image[:, area], labels[area], depth[area] = (
            rng.choice([0, -photons, np.median(image)]),
            0,
            0,
        )
    inputs = np.zeros((len(PLANE_OFFSETS), SIDE, SIDE), np.float32)
    detail = compress(
        divide_by_local_noise((image / np.ptp(image)).astype(np.float32)), SPOT_CONTRAST
    )
    inputs[planes.astype(int) + len(inputs) // 2] = detail
    if is_stack and sometimes(0.25):  # the first or the last planes
        inputs[:: rng.choice([-1, 1])][: rng.integers(1, 4)] = 0
    width = np.full(labels.shape, 2 * _EDGE * sigma, np.float32)
    return Scene(inputs, labels, (depth - 0.25).clip(0) / 0.75, width, np.ones(labels.shape, bool))


def rare_spots() -> Scene:
    """The same, with more empty fields of few photons, whose noise is most like spots."""
    return spots(1.5, 0.7) if sometimes(0.35) else spots(empty=0.25)
