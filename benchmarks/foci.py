"""Foci per nucleus: simulated foci in real nuclei, beside scikit-image's `blob_log`.

Run with NAPARI_DENSITY_DATA set. The nuclei are those of the 2018 Data Science Bowl, with their
true labels. Foci are Gaussian, at least four standard deviations apart, and of a brightness that
varies twofold. They lie on a nuclear haze that is smooth, or has the real nucleus's own texture.
"""

import os
import sys
from itertools import product
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pandas as pd
from scipy import ndimage
from skimage.feature import blob_log

import napari_density as nd

SIGMA = 1.2  # pixels
DIAMETER = 48  # nuclei are enlarged to this, so that twenty foci fit into one
HAZE, OFFSET, READ_NOISE = 60, 100, 3  # photons
CASES = (0, 150), (2, 150), (20, 150), (2, 50), (20, 50)  # foci in a nucleus, and their peak
SIDE = 512


def real_nuclei(first, count):
    """Images whose nuclei have a mean brightness of 1, and their labels."""
    folder = Path(os.environ["NAPARI_DENSITY_DATA"], "nuclei", "fluorescence")
    for path in sorted((folder / "images").iterdir())[first::2][:count]:
        image, labels = iio.imread(path).astype(float), iio.imread(folder / "truth" / path.name)
        image = image[..., 0] if image.ndim == 3 else image
        sizes = np.bincount(labels.ravel())[1:]
        zoom = max(1, DIAMETER / np.sqrt(4 * np.median(sizes[sizes > 0]) / np.pi))
        part = (slice(int(SIDE / zoom)),) * 2
        image = ndimage.zoom(image[part], zoom, order=1, mode="nearest")
        labels = ndimage.zoom(labels[part], zoom, order=0, mode="nearest")
        if labels.any():
            image -= np.median(image[labels == 0])
            yield image.clip(0) / image[labels > 0].mean(), labels


def with_foci(haze, labels, mean, peak, rng):
    """The channel of foci, and the true count of each label."""
    inner = labels * (ndimage.minimum_filter(labels, 5) == ndimage.maximum_filter(labels, 5))
    light, counts = np.zeros(labels.shape), np.zeros(labels.max() + 1, int)
    y, x = np.mgrid[-6:7, -6:7]
    light, placed = np.pad(light, 6), np.empty((0, 2))
    for label in np.unique(inner)[1:]:
        wanted = rng.poisson(mean)
        for pixel in rng.permutation(np.argwhere(inner == label))[:400]:
            shift = rng.uniform(-0.5, 0.5, 2)
            if (
                counts[label] < wanted
                and (np.hypot(*(placed - pixel - shift).T) >= 4 * SIGMA).all()
            ):
                placed, counts[label] = np.vstack([placed, pixel + shift]), counts[label] + 1
                spot = np.exp(-((y - shift[0]) ** 2 + (x - shift[1]) ** 2) / (2 * SIGMA**2))
                light[pixel[0] + 6 + y, pixel[1] + 6 + x] += peak * rng.uniform(0.67, 1.33) * spot
    photons = rng.poisson(5 + HAZE * haze + light[6:-6, 6:-6])
    return OFFSET + photons + rng.normal(0, READ_NOISE, labels.shape), counts


def main(first=1, count=12):
    rng, rows = np.random.default_rng(first), []
    for image, labels in real_nuclei(first, count):
        hazes = {"smooth": ndimage.gaussian_filter(1.0 * (labels > 0), SIGMA), "real": image}
        for haze, (mean, peak) in product(hazes, CASES):
            channel, truth = with_foci(hazes[haze], labels, mean, peak, rng)
            # The peer is told the true size. Its threshold is half the response of the faintest
            # focus, or four and a half times that of the noise if that is more.
            noise = np.sqrt((5 + HAZE + READ_NOISE**2) / (2 * np.pi)) / SIGMA
            threshold = max(0.67 * peak / 4, 4.5 * noise)
            blobs = blob_log(channel, SIGMA, SIGMA, 1, threshold=threshold)[:, :2]
            for finder, spots in (("napari-density", 1), ("blob_log", blobs)):
                table = nd.measure(labels, np.stack([image, channel]), spots=spots).table
                errors = table["spot_count"] - truth[table["label"]]
                rows += [(haze, mean, peak, finder, abs(e) <= 1, e) for e in errors]
    case = ["haze", "mean", "peak", "finder"]
    groups = pd.DataFrame(rows, columns=[*case, "within one", "total error"]).groupby(case)
    scores = groups.agg({"within one": "mean", "total error": "sum"})
    print(scores.assign(nuclei=groups.size()).round(3))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
