"""The CPU time of measuring 10,000 objects in four channels, beside scikit-image's."""

import time

import numpy as np
from skimage.measure import regionprops_table
from skimage.segmentation import expand_labels

from napari_density import measure

PROPERTIES = [
    "area",
    "centroid",
    "solidity",
    "axis_major_length",
    "axis_minor_length",
    "intensity_mean",
    "intensity_std",
    "intensity_max",
]


def field(shape, count, radius, seed=0):
    """Round objects at random places, flattened where they touch, on four channels of noise."""
    rng = np.random.default_rng(seed)
    seeds = np.zeros(shape, np.int32)
    seeds.flat[rng.choice(seeds.size, count, replace=False)] = np.arange(1, count + 1)
    return expand_labels(seeds, radius), rng.integers(0, 4096, (4, *shape), np.uint16)


def cpu_seconds(call, *arguments, **keywords):
    began = time.process_time()
    call(*arguments, **keywords)
    return time.process_time() - began


def main():
    for shape, count, radius in (((2048, 2048), 10_000, 8), ((64, 256, 256), 1_000, 7)):
        labels, image = field(shape, count, radius)
        measure(labels[..., :64], image[..., :64])  # loads the compiled kernels
        plain = cpu_seconds(measure, labels, image)
        ringed = cpu_seconds(measure, labels, image, ring=4)
        peer = cpu_seconds(regionprops_table, labels, np.moveaxis(image, 0, -1), PROPERTIES)
        print(
            f"{count:,} objects in {shape}: {plain:.2f} s, {ringed:.2f} s with a ring; "
            f"regionprops_table {peer:.1f} s"
        )


if __name__ == "__main__":
    main()
