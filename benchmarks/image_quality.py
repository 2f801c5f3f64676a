"""How well `segment` does with nothing set, beside baselines that were tuned on the answers.

    NAPARI_DENSITY_DATA=FOLDER python benchmarks/image_quality.py [WORD ...]

Words choose the rows whose names hold them.
"""

import os
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage
from scores import covering, object_f1

import napari_density as nd

FLUORESCENCE = "nuclei/fluorescence"


def objects(method=None, **options):
    return lambda image, truth: object_f1(truth, nd.segment(image, method, **options).labels)


def regions(image, truths):
    return covering(truths, nd.segment(image, find="regions").labels)


def enlarged(method):
    """Whether settings find the same objects again on pixels half as wide."""

    def agreement(image, _):
        first = nd.segment(image, method, spacing=1, unit="µm")
        finer = ndimage.zoom(image.astype(float), 2, order=1, grid_mode=True, mode="nearest")
        again = nd.segment(finer, settings=first.settings, spacing=0.5, unit="µm")
        return object_f1(first.labels.repeat(2, 0).repeat(2, 1), again.labels)

    return agreement


def turned(image, truth):
    """As registration leaves a picture: with black corners, below the camera's offset."""
    image = ndimage.rotate(image + (100.0 if image.ndim == 2 else 0), 30, order=1)
    return object_f1(ndimage.rotate(truth, 30, order=0), nd.segment(image).labels)


def beside_a_clump(image, truth):
    """The picture goes on with a disc five nuclei wide and four times as bright."""
    radius = 5 * np.sqrt(np.median(np.bincount(truth.ravel())[1:]) / np.pi)
    height, width = truth.shape
    y, x = np.ogrid[:height, : int(2.5 * radius)]
    disc = ndimage.gaussian_filter(1.0 * (np.hypot(y - height / 2, x - x.mean()) < radius), 1.5)
    glass, nuclei = np.median(image[truth == 0]), np.median(image[truth > 0])
    wider = np.hstack([image, glass + 4 * (nuclei - glass) * disc])
    return object_f1(truth, nd.segment(wider).labels[:, :width])


# The folder, the measure, the baseline and the target.
ROWS = {
    "fluorescence, mean shift": (FLUORESCENCE, objects(), 0.828, 0.89),
    "fluorescence, DBSCAN": (FLUORESCENCE, objects("dbscan"), 0.828, 0.83),
    "fluorescence, HDBSCAN": (FLUORESCENCE, objects("hdbscan"), 0.828, 0.86),
    "fluorescence, DWG-DPC": (FLUORESCENCE, objects("dwgdpc"), 0.828, 0.83),
    "stained": ("nuclei/stained", objects(), 0.659, 0.76),
    "volume": ("nuclei/volume", objects(spacing=(0.284, 0.127, 0.127)), 0.736, 0.80),
    "photographs": ("photographs", regions, 0.526, 0.56),
    "fluorescence, turned 30°": (FLUORESCENCE, turned, None, 0.85),
    "stained, turned 30°": ("nuclei/stained", turned, None, 0.70),
    "fluorescence, by a clump": (FLUORESCENCE, beside_a_clump, None, 0.85),
    "enlarged 2×, mean shift": (FLUORESCENCE, enlarged("meanshift"), None, 0.95),
    "enlarged 2×, DBSCAN": (FLUORESCENCE, enlarged("dbscan"), None, 0.95),
}


def pairs(folder):
    import imageio.v3 as iio

    for path in sorted((folder / "images").iterdir()):
        yield nd.read_image(path).data, iio.imread(next((folder / "truth").glob(f"{path.stem}.*")))


def main(words):
    if not (root := os.environ.get("NAPARI_DENSITY_DATA")):
        sys.exit("Set NAPARI_DENSITY_DATA to the folder of reference data.")
    print(f"{'data':26}{'pictures':>9}{'baseline':>9}{'target':>8}{'score':>8}")
    for name, (folder, measure, baseline, target) in ROWS.items():
        if words and not any(word.casefold() in name.casefold() for word in words):
            continue
        scores = [measure(*pair) for pair in pairs(Path(root, folder))]
        verdict = "" if np.mean(scores) >= target else "  below the target"
        row = f"{name:26}{len(scores):9}{baseline or '':>9}{target:8.2f}{np.mean(scores):8.3f}"
        print(row + verdict, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
