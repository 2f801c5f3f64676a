"""Random examples for the network that finds spots. They are not resized."""

import camera
import numpy as np
import sources
import specimens
from chance import SIDE, between, rng, sometimes, texture
from scenes import FLUORESCENT, Scene, pick
from scipy.ndimage import gaussian_filter

from napari_density.images.learned.inputs import (
    SPOT_CONTRAST,
    assemble_spots,
    divide_by_local_noise,
)

_EDGE = 1.5  # a spot's outline, in standard deviations
_FAINTEST = 6.5  # the signal-to-noise ratio of a spot's matched filter


def _background(sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """The light of haze, nuclei or cells, and how high a spot must be to stand out from it."""
    haze, kind = texture(between(5, 25) * max(1, sigma / 1.5)), rng.random()
    haze = np.exp(between(0.03, 0.7) * haze)
    if kind < 0.1:  # as a reduced image shows the haze
        mottle = between(0.03, 0.6)
        haze = haze * np.exp(mottle * texture(between(1.5, 5)))
        return haze, 6 * mottle * haze
    if kind < 0.27:
        return haze, 0 * haze
    # A reduced image also shows small nuclei, whose flat tops tell them from spots.
    is_small = sometimes(0.2)
    width = between(6, 14) if is_small else between(12, 50) * max(1, sigma / 1.4)
    (dye,), labels, _ = sources.view(pick(FLUORESCENT), width)
    blur, brightness = between(0.3, 0.6 if is_small else 1.8), between(0.3, 30)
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


def spots() -> Scene:
    # The noise of empty fields with few photons is most like spots.
    brightest, empty = (1.5, 0.7) if sometimes(0.13) else (5000, 0.17)
    sigma, is_stack = between(0.9, 1.8) if sometimes(0.55) else between(0.65, 4), sometimes(0.4)
    planes = np.arange(-3, 4) if is_stack else np.zeros(1)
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
        faintest * (between(1, 2) if sometimes(0.55) else between(2, 80)),
        between(0.05, 0.6),
    )

    light = light * np.exp(0.05 * rng.normal() * planes)[:, None, None]
    labels, depth = np.zeros((SIDE, SIDE), np.int32), np.zeros((SIDE, SIDE), np.float32)
    width = np.ones((SIDE, SIDE), np.float32)
    variety = between(1.15, 2.5) if sometimes(0.3) else 1.15
    taken = np.zeros((SIDE, SIDE), bool)
    for label, pixel in enumerate(rng.choice(SIDE**2, count, p=chances.ravel() / chances.sum()), 1):
        at, own = np.unravel_index(pixel, labels.shape), min(sigma * between(0.87, variety), 4.6)
        box = tuple(
            slice(max(c - int(4 * own) - 1, 0), min(c + int(4 * own) + 2, SIDE)) for c in at
        )
        y, x = (
            axis - c + rng.uniform(-0.5, 0.5) for axis, c in zip(np.ogrid[box], at, strict=True)
        )
        squares, z = y * y + x * x, rng.uniform(-2, 2) * thickness * is_stack
        if taken[box][squares < max(2.3 * (own - sigma), 0.75) ** 2].any():
            continue
        height = max(usual * np.exp(spread * rng.normal()), faintest) * noise[at] + clutter[at]
        light[:, *box] += height * np.exp(
            -squares / 2 / own**2 - ((planes - z)[:, None, None] / thickness) ** 2 / 2
        )
        taken[box] |= squares < (2.3 * own) ** 2
        far = (squares - squares.min()) / max(own, 0.9) ** 2 + max(z * z - 0.25, 0) / thickness**2
        own_depth = np.exp(-far / 2) * (far < _EDGE**2)
        labels[box][own_depth > depth[box]] = label
        width[box][own_depth > depth[box]] = 2 * _EDGE * own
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
    details = divide_by_local_noise((image / np.ptp(image)).astype(np.float32))
    inputs = assemble_spots(details, len(details) // 2, SPOT_CONTRAST)
    if is_stack and sometimes(0.25):  # the first or the last planes
        inputs[:: rng.choice([-1, 1])][: rng.integers(1, 4)] = 0
    return Scene(
        inputs,
        labels,
        (depth - 0.25).clip(0) / 0.75,
        width,
        np.ones(labels.shape, bool),
        is_flat=False,
    )
