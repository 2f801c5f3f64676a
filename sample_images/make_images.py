"""Draw the sample images: `python sample_images/make_images.py`. Seeded, so always the same."""

from pathlib import Path

import imageio.v3 as iio
import numpy as np
import tifffile
from scipy import ndimage
from skimage.color import rgb_from_hed

TRIES_PER_NUCLEUS = 200


def draw_nuclei(shape, spacing, count, diameter, rng, *, closest=0.92):
    """Labels of ellipsoids. Every third is placed against an earlier one, `closest` radii away."""
    extent = np.multiply(shape, spacing)
    centres, radii = np.empty((0, len(shape))), np.empty(0)
    for _ in range(TRIES_PER_NUCLEUS * count):
        radius = diameter / 2 * rng.uniform(0.8, 1.2)
        centre = rng.uniform(0.04, 0.96, len(shape)) * extent
        if len(radii) % 3 == 2:
            way = rng.normal(size=len(shape))
            centre = centres[-1] + way / np.linalg.norm(way) * (radius + radii[-1]) * closest * 1.01
        apart = np.linalg.norm(centres - centre, axis=1) >= closest * (radii + radius)
        if apart.all() and np.all((centre > 0) & (centre < extent)):
            centres, radii = np.vstack([centres, centre]), np.append(radii, radius)
        if len(radii) == count:
            break
    labels, nearest = np.zeros(shape, np.int32), np.ones(shape)
    for label, (centre, radius) in enumerate(zip(centres, radii, strict=True), 1):
        corners = [np.maximum(centre + side * 1.3 * radius, 0) / spacing for side in (-1, 1)]
        box = tuple(
            slice(int(a), min(int(b) + 1, n)) for a, b, n in zip(*corners, shape, strict=True)
        )
        offsets = np.moveaxis(np.mgrid[box], 0, -1) * spacing - centre
        turn = np.linalg.qr(rng.normal(size=(len(shape),) * 2))[0]
        stretch = rng.uniform(1, 1.2) ** np.linspace(-1, 1, len(shape))
        reach = np.linalg.norm(offsets @ turn / (radius * stretch), axis=-1)
        labels[box][reach < nearest[box]] = label
        nearest[box] = np.minimum(nearest[box], reach)
    return labels


def texture(shape, grain, rng):
    """Smooth noise with a standard deviation of 1."""
    field = ndimage.gaussian_filter(rng.normal(size=shape), grain)
    return field / field.std()


def dye(labels, rng, *, dimmest=0.45, blur=1.0):
    """How much dye each pixel shows: nuclei differ in brightness, and chromatin is speckled."""
    brightness = np.append(0, rng.uniform(dimmest, 1, labels.max()))
    return ndimage.gaussian_filter(
        brightness[labels] * (1 + 0.13 * texture(labels.shape, 1.3, rng)), blur
    )


def fluorescence(labels, rng, *, photons=400, dimmest=0.45, blur=1.0):
    """A camera's counts: uneven lighting, haze, shot noise and an offset."""
    signal = dye(labels, rng, dimmest=dimmest, blur=blur)
    haze = 0.08 + 0.2 * ndimage.gaussian_filter(signal, 10 * np.asarray(blur))
    lighting = np.linspace(0.75, 1.1, labels.shape[-1])
    return (100 + rng.poisson(photons * lighting * (signal + haze))).astype(np.uint16)


def stained(labels, rng):
    """A section stained with haematoxylin and eosin, as 8-bit RGB."""
    tissue = ndimage.gaussian_filter(1.0 * (texture(labels.shape, 22, rng) > -0.7), 2)
    eosin = tissue * (0.5 + 0.1 * texture(labels.shape, (1.5, 5), rng)) * (1 - 0.5 * (labels > 0))
    amounts = np.stack([1.5 * dye(labels, rng, dimmest=0.6) + 0.1 * tissue, eosin], axis=-1)
    light = 245 * np.exp(-amounts @ rgb_from_hed[:2]) + rng.normal(0, 1.5, (*labels.shape, 3))
    return np.clip(light, 0, 255).round().astype(np.uint8)


def _save_tiff(path, image, spacing):
    axes = "ZYX"[-image.ndim :]
    sizes = {f"PhysicalSize{axis}": size for axis, size in zip(axes, spacing, strict=True)}
    metadata = {"axes": axes, "UUID": "urn:uuid:00000000-0000-0000-0000-000000000000", **sizes}
    tifffile.imwrite(path, image, ome=True, metadata=metadata, compression="zlib", predictor=True)


def main(folder):
    rng = np.random.default_rng(0)
    flat, deep = (0.4, 0.4), (1.0, 0.4, 0.4)
    labels = draw_nuclei((384, 384), flat, 80, 10, rng)
    _save_tiff(folder / "nuclei_2d.tif", fluorescence(labels, rng), flat)
    labels = draw_nuclei((24, 112, 112), deep, 24, 9, rng)
    stack = fluorescence(labels, rng, photons=90, blur=(0.7, 1, 1))
    _save_tiff(folder / "nuclei_3d.tif", stack, deep)
    labels = draw_nuclei((288, 384), flat, 70, 8.5, rng)
    iio.imwrite(folder / "colour.png", stained(labels, rng))


if __name__ == "__main__":
    main(Path(__file__).parent)
