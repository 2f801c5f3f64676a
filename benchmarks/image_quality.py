"""How well `segment` does with nothing set, on images that its networks never saw.

    NAPARI_DENSITY_DATA=FOLDER python benchmarks/image_quality.py [TABLE ...]

The tables are sources, methods, changes, ablation, notices and pixels.
"""

import sys
from contextlib import nullcontext
from functools import cache
from unittest.mock import patch

import numpy as np
from image_baselines import felzenszwalb_covering, tuned_f1
from image_sources import SOURCES, axes_of, data_folder, pairs, unseen_pairs
from scipy import ndimage
from scores import covering, object_f1
from skimage.morphology import local_maxima
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from workloads import mosaic

import napari_density as nd

NUCLEI = "fluorescence", "koyuncu", "monuseg"
unseen_pairs = cache(unseen_pairs)


def scores_on(name, method=None):
    keywords = SOURCES[name].keywords
    return [
        object_f1(truth, nd.segment(image, method, **keywords).labels)
        for image, truth in unseen_pairs(name)
    ]


def row(title, *values):
    print(
        f"{title:34}"
        + "".join(f"{v:14.3f}" if isinstance(v, float) else f"{v:>14}" for v in values),
        flush=True,
    )


def sources():
    row("source", "images", "baseline", "mean F1", "worst")
    for name, source in SOURCES.items():
        scores, baseline = scores_on(name), tuned_f1(unseen_pairs(name), source.keywords)
        row(
            name + ", held out" * source.trained,
            len(scores),
            baseline,
            np.mean(scores),
            min(scores),
        )


def methods():
    row("method", *NUCLEI)
    for method in ("meanshift", "dbscan", "hdbscan", "dwgdpc"):
        row(method, *(np.mean(scores_on(name, method)) for name in NUCLEI))


def rotated(image, truth):
    """As registration leaves an image: with black corners, below the camera's offset."""
    image = ndimage.rotate(image + 100.0, 30, order=1)
    return object_f1(ndimage.rotate(truth, 30, order=0), nd.segment(image).labels)


def beside_a_clump(image, truth):
    """The image goes on with a disc five nuclei wide and four times as bright."""
    radius = 5 * np.sqrt(np.median(np.bincount(truth.ravel())[1:]) / np.pi)
    height, width = truth.shape
    y, x = np.ogrid[:height, : int(2.5 * radius)]
    disc = ndimage.gaussian_filter(1.0 * (np.hypot(y - height / 2, x - x.mean()) < radius), 1.5)
    glass, nuclei = np.median(image[truth == 0]), np.median(image[truth > 0])
    wider = np.hstack([image, glass + 4 * (nuclei - glass) * disc])
    return object_f1(truth, nd.segment(wider).labels[:, :width])


def noisy_and_speckled(image, truth):
    """With grains of chromatin, and ten photons to a pixel of a nucleus."""
    rng, glass = np.random.default_rng(0), np.median(image[truth == 0])
    grain = ndimage.gaussian_filter(rng.normal(size=image.shape), 1.2)
    light = np.maximum(image - glass, 0) / np.median(image[truth > 0] - glass)
    counts = rng.poisson(10 * light * np.exp(0.6 * grain / grain.std()) + 3)
    return object_f1(truth, nd.segment(counts).labels)


def enlarged(image, _):
    """Whether settings find the same objects again on pixels half as wide."""
    first = nd.segment(image, spacing=1, unit="µm")
    finer = ndimage.zoom(image.astype(float), 2, order=1, grid_mode=True, mode="nearest")
    again = nd.segment(finer, settings=first.settings, spacing=0.5, unit="µm")
    return object_f1(first.labels.repeat(2, 0).repeat(2, 1), again.labels)


def changes():
    row("held-out fluorescence", "mean F1")
    for change in (rotated, beside_a_clump, noisy_and_speckled, enlarged):
        row(
            change.__name__.replace("_", " "),
            np.mean([change(*pair) for pair in unseen_pairs("fluorescence")]),
        )


def peaks(_target, pixels):
    weights = pixels.lattice
    return ndimage.label(local_maxima(weights) & (weights > 0), np.ones((3, 3, 3)))[0]


ABLATIONS = {
    "as shipped": None,
    "local maxima for the clustering": ("targets.base.Target.cluster", peaks),
    "no joining of shallow peaks": ("density._PROMINENCE", (0, 0, 0)),
    "no least peak": ("density._LEAST_PEAK", (0, 0, 0)),
    "no clipping of hot pixels": ("learned.network.despeckle", lambda planes: planes),
}


def ablation():
    row("step", *NUCLEI)
    for title, change in ABLATIONS.items():
        with patch(f"napari_density.images.{change[0]}", change[1]) if change else nullcontext():
            row(title, *(np.mean(scores_on(name)) for name in NUCLEI))


def notices():
    """How often the summary says that the network is unsure, by how well it did.

    Each source is run as it should be, and with nothing set on its first channel.
    """
    runs = []
    for name, source in SOURCES.items():
        for image, truth in unseen_pairs(name):
            results = [nd.segment(image, **source.keywords)]
            if "find" in source.keywords:
                results.append(nd.segment(image[0] if axes_of(image, truth) == "CYX" else image))
            runs += [(object_f1(truth, r.labels), "unsure" in r.summary) for r in results]
    scores, said = np.transpose(runs)
    row("F1", "runs", "with a notice")
    for low, high in ((-1, 0.4), (0.4, 0.8), (0.8, 1)):
        own = (scores > low) & (scores <= high)
        row(f"{max(low, 0)} to {high}", own.sum(), int(said[own].sum()))


def in_their_patch(truth, labels):
    """The share of the patches' pixels whose cluster lies mainly in their own patch."""
    table = np.zeros((labels.max() + 1, truth.max() + 1))
    np.add.at(table, (labels, truth), 1)
    home = np.where(np.arange(len(table)) > 0, table.argmax(axis=1), -1)
    return np.mean((home[labels] == truth)[truth > 0])


def clusters_of(image, method, **keywords):
    if method != "baseline":
        return nd.segment(image, method, find="pixels", **keywords).labels
    found = KMeans(13, random_state=0).fit_predict(nd.pixel_features(image, **keywords))
    return found.reshape(image.shape[:2]) + 1


def pixels():
    """On the seeds and photographs that were not tuned on."""
    photographs = pairs(data_folder() / "photographs")[1::2]
    row("pixels", "in patch", "disc masked", "ARI", "8 ch., ARI", "covering", "as regions")
    for method in ("dbscan", "hdbscan", "meanshift", "dwgdpc", "baseline"):
        figures = []
        for seed in range(100, 110):
            (image, truth), (wide, classes) = mosaic(seed), mosaic(seed, 8)
            labels = clusters_of(image, method)
            by_colour = clusters_of(wide, method, axes="YXC", position=False)
            figures.append(
                [
                    in_their_patch(truth, labels),
                    np.mean(labels[truth == 0] == 0),
                    adjusted_rand_score(truth.ravel(), labels.ravel()),
                    adjusted_rand_score(classes.ravel(), by_colour.ravel()),
                ]
            )
        covered = [
            felzenszwalb_covering(photographs)
            if method == "baseline"
            else np.mean(
                [covering(t, nd.segment(i, method, find=find).labels) for i, t in photographs]
            )
            for find in ("pixels", "regions")
        ]
        row(method, *np.mean(figures, axis=0), *covered)


if __name__ == "__main__":
    for table in (sources, methods, changes, ablation, notices, pixels):
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            table()
            print()
