"""What lenses, cameras and editing do to an image."""

import imagecodecs
import numpy as np
from chance import SIDE, between, rng, sometimes, texture
from layouts import PLACES
from scipy import ndimage

from napari_density.images.filters import despeckle


def through_lens(planes: np.ndarray, most: float) -> np.ndarray:
    blur = between(0.3, most)
    return ndimage.gaussian_filter(planes, (0, blur, blur))


def _enlarged(planes: np.ndarray, zoom: float) -> np.ndarray:
    """As `segment` shows a network the image of small objects."""
    places = np.maximum((np.arange(SIDE) + 0.5) / zoom - 0.5, 0)
    first, share = places.astype(int), (places % 1).astype(np.float32)
    for _ in range(2):
        planes = (planes[..., first] * (1 - share) + planes[..., first + 1] * share).swapaxes(1, 2)
    return planes


def _zoom() -> tuple[float, tuple[int, int]]:
    """A magnification, and the shape that it brings to a scene's."""
    zoom = rng.choice([1.0, rng.uniform(1, 2.5), 2.5])
    return zoom, (int(SIDE / zoom) + 2,) * 2


def with_noise(planes: np.ndarray, most: float) -> np.ndarray:
    """Shot and read noise, which resizing may have smoothed."""
    shot, (zoom, shape) = rng.random(), _zoom()
    if sometimes(0.4):
        shape = (len(planes), *shape)
        noise = rng.poisson(between(0.1, 5), shape) if sometimes(0.4) else rng.normal(size=shape)
        noise = _enlarged(despeckle(noise.astype(np.float32)), zoom)
        noise = (noise - noise.mean()) / (1.6 * noise.std() + 1e-6)
    else:
        grain = between(0.2, 0.8)
        noise = ndimage.gaussian_filter(
            rng.standard_normal(planes.shape, np.float32), (0, grain, grain)
        )
        noise /= noise.std() * (0.8 + grain)
    level = between(most / 4, most) if sometimes(0.3) else between(most / 100, most / 4)
    return planes + level * noise * np.sqrt(1 - shot + shot * np.maximum(planes, 0))


def clipped(planes: np.ndarray) -> np.ndarray:
    """Saturated, or with the background cut to black."""
    if sometimes(0.12):
        planes = np.minimum(planes, np.quantile(planes, 0.05) + between(0.5, 1.6))
    if sometimes(0.12):
        planes = np.maximum(planes, np.quantile(planes, 0.2) + between(0.02, 0.15))
    return planes


def as_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    encoded = imagecodecs.jpeg8_encode(
        np.ascontiguousarray(image.clip(0, 255), np.uint8), level=quality
    )
    return imagecodecs.jpeg8_decode(encoded).astype(np.float32)


def padding() -> tuple[np.ndarray, bool]:
    """The area of a frame, a missing tile, a scale bar or a well's surround, and if it is round."""
    angle = rng.uniform(0, 7) if sometimes(0.4) else rng.integers(4) * np.pi / 2
    y, x = PLACES - rng.uniform(0.1, 0.9, (2, 1, 1)) * SIDE
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    kind, radius = min(rng.integers(7), 4), between(50, 160)
    areas = [
        along > 0,
        (along > 20) | (across > 20),
        (along > 0) & (across > 0),
        (abs(along) < between(25, 70)) & (abs(across) < between(1, 5)),
        np.hypot(along + radius - rng.uniform(20, 60), across) > radius,
    ]
    return areas[kind], kind == 4


def empty_field(channels: int = 1) -> np.ndarray:
    """Noise of the kinds that cameras and compression give."""
    kind, (zoom, side) = rng.choice(4, p=[0.25, 0.35, 0.1, 0.3]), _zoom()
    shape = (channels, *side)
    if kind == 0:
        image = rng.poisson(between(0.02, 3), shape)
    elif kind == 1 and channels <= 3:
        colours = 3 if sometimes(0.5) else channels
        noise = rng.normal(rng.uniform(20, 230, colours), between(1.2, 3.5), (*side, colours))
        image = np.moveaxis(np.atleast_3d(as_jpeg(noise.squeeze(), int(between(25, 95)))), -1, 0)
        image = image if colours == channels else image.mean(0, keepdims=True)
    elif kind == 2:
        image = rng.normal(size=shape) * np.exp(rng.random() * texture(50, shape=side))
    else:
        grain, shared = between(0.6, 12), sometimes(0.5)
        image = np.array([texture(grain, shape=side) for _ in range(1 if shared else channels)])
        image = image + sometimes(0.5) * between(0.02, 1) * rng.normal(size=shape)
    image = _enlarged(despeckle(np.float32(image - np.median(image, (1, 2), keepdims=True))), zoom)
    return image / (4 * image.std() + 1e-3)


def photon_counts(dye: np.ndarray, most: float) -> np.ndarray:
    """So few photons that single ones show, enlarged twice."""
    photons, light = between(1.5, most), np.pad(dye[::2, ::2] + dye[1::2, 1::2], (0, 2), "edge") / 2
    counts = rng.poisson(photons * (light.clip(0) + between(0.02, 0.4)))[None].astype(np.float32)
    return _enlarged(despeckle(counts), 2) / photons


def faint_spots() -> tuple[np.ndarray, np.ndarray]:
    """A few spots that barely clear the noise, enlarged; and their labels."""
    sigma, peak, zoom = between(1, 1.8), between(4, 9), 2.5
    places = rng.uniform(0, SIDE / zoom, (int(between(2, 14)), 2, 1, 1))
    squares = ((np.indices((SIDE // 2 + 2,) * 2) - places) ** 2).sum(1)
    image = peak * np.exp(-squares / 2 / sigma**2).sum(0) + rng.normal(size=squares.shape[1:])
    far = np.linalg.norm((PLACES + 0.5) / zoom - 0.5 - places, axis=1)
    labels = (far.argmin(0) + 1) * (far.min(0) < 1.5 * sigma)
    return _enlarged(despeckle(np.float32(image[None] / peak)), zoom), labels


def small_image() -> np.ndarray:
    """The area of a whole padded image, seen from so far that it could pass for an object."""
    angle = rng.uniform(0, 7) * sometimes(0.5)
    y, x = (PLACES + rng.uniform(0, 60, (2, 1, 1))) % between(40, 80) - 20
    half = between(5, 14)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    return (abs(along) < half) & (abs(across) < half * between(0.7, 1))
