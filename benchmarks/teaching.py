"""F1 against the number of examples, on the images of a source that the lesson did not show.

NAPARI_DENSITY_DATA=FOLDER python benchmarks/teaching.py [COUNT ...]
"""

import sys
import time

import numpy as np
from image_quality import row
from image_sources import SOURCES, axes_of, data_folder, pairs
from scipy import ndimage
from scores import object_f1

import napari_density as nd

TAUGHT = [
    *("monuseg", "ihc", "tnbc", "cytoplasm", "spread_cells", "membranes", "epithelium"),
    *("bacteria", "phase_contrast", "quantitative_phase"),
]


def box_of(truth, objects):
    """The smallest square about the most central object that holds so many objects whole."""
    spans = np.array(
        [[(s.start, s.stop) for s in box] for box in ndimage.find_objects(truth) if box]
    )
    centres = spans.mean(2)
    middle = centres[np.abs(centres - np.array(truth.shape) / 2).sum(1).argmin()]
    reach = np.sort(np.abs(spans - middle[:, None]).max((1, 2)))[min(objects, len(spans)) - 1]
    mask = np.zeros(truth.shape, bool)
    mask[*(slice(max(0, int(c - reach)), int(np.ceil(c + reach))) for c in middle)] = True
    return mask


def main(counts):
    row("source", "untaught", *(f"{count} examples" for count in counts), "CPU seconds")
    table = []
    for name in TAUGHT:
        source = SOURCES[name]
        found = pairs(data_folder() / source.folder)
        boxes, axes = min(3, len(found) // 2), axes_of(*found[0])
        shown = (np.arange(boxes) * len(found) // boxes).tolist()
        images, truths = zip(*(found[n] for n in shown), strict=True)
        rest = [pair for n, pair in enumerate(found) if n not in shown]
        runs, seconds = [source.keywords | {"axes": axes}], 0.0
        for count in counts:
            masks, began = [box_of(truth, count // boxes) for truth in truths], time.process_time()
            runs.append({"settings": nd.teach(images, truths, masks, axes), "axes": axes})
            seconds = max(seconds, time.process_time() - began)
        table.append(
            [np.mean([object_f1(t, nd.segment(i, **run).labels) for i, t in rest]) for run in runs]
        )
        row(name, *table[-1], seconds)
    row("mean", *np.mean(table, axis=0))


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [10, 30, 60, 200])
