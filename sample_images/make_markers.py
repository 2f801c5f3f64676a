"""Draw `markers.tif`: `python sample_images/make_markers.py`. Seeded, so always the same.

Its channels are nuclei (DAPI), foci of DNA damage (gH2AX), a transcription factor that has moved
into some nuclei (p65), and a marker of the cells that divide (Ki67).
"""

from pathlib import Path

import numpy as np
import tifffile
from make_images import draw_nuclei, dye, fluorescence, texture
from scipy import ndimage
from skimage.segmentation import expand_labels

CHANNELS = "DAPI", "gH2AX", "p65", "Ki67"
PIXEL = 0.3  # µm
OFFSET = 100


def draw_foci(labels, mean, rng, apart=4.5):
    """The places of a Poisson number of foci in each nucleus, clear of its edge and each other."""
    inner = labels * (ndimage.minimum_filter(labels, 5) == ndimage.maximum_filter(labels, 5))
    places = np.empty((0, 2), int)
    for label in range(1, labels.max() + 1):
        wanted = len(places) + rng.poisson(mean[label])
        for place in rng.permutation(np.argwhere(inner == label)):
            if len(places) < wanted and np.all(np.linalg.norm(places - place, axis=1) >= apart):
                places = np.vstack([places, place])
    return places


def markers(rng):
    """The image, and the truth: the nuclei, the foci, and whether each nucleus is positive."""
    labels = draw_nuclei((400, 400), (PIXEL, PIXEL), 32, 11, rng, closest=1.05)
    count = labels.max() + 1
    damaged, activated, dividing = rng.random((3, count)) < [[0.5], [0.4], [0.3]]

    foci, points = draw_foci(labels, np.where(damaged, 8, 1), rng), np.zeros(labels.shape)
    points[*foci.T] = rng.uniform(1200, 2400, len(foci))
    damage = 40 * dye(labels, rng, dimmest=0.7) + ndimage.gaussian_filter(points, 1.2)

    cells = expand_labels(labels, 12)
    amount = np.append(0, rng.uniform(120, 200, count - 1))[cells]
    factor = amount * np.where(labels, np.where(activated, 2.0, 0.6)[labels], 1)
    factor = ndimage.gaussian_filter(factor * (1 + 0.08 * texture(labels.shape, 2, rng)), 1)

    ki67 = dye(labels, rng, dimmest=0.55) * np.where(dividing, 420, 45)[cells]
    counts = [OFFSET + rng.poisson(10 + channel.clip(0)) for channel in (damage, factor, ki67)]
    image = np.stack([fluorescence(labels, rng), *counts]).astype(np.uint16)
    return image, {"nuclei": labels, "foci": foci, "p65": activated[1:], "Ki67": dividing[1:]}


def save(path, image):
    metadata = {
        "axes": "CYX",
        "UUID": "urn:uuid:00000000-0000-0000-0000-000000000000",
        "PhysicalSizeX": PIXEL,
        "PhysicalSizeY": PIXEL,
        "Channel": {"Name": list(CHANNELS)},
    }
    how = {"photometric": "minisblack", "compression": "zlib", "predictor": True}
    tifffile.imwrite(path, image, ome=True, metadata=metadata, **how)


if __name__ == "__main__":
    image, truth = markers(np.random.default_rng(0))
    save(Path(__file__).with_name("markers.tif"), image)
    print(
        f"{truth['nuclei'].max()} nuclei with {len(truth['foci'])} foci; p65 is nuclear in "
        f"{truth['p65'].sum()}, and {truth['Ki67'].sum()} are Ki-67 positive."
    )
