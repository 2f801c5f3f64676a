"""NumPy's files, which say nothing of their axes."""

from pathlib import Path

import numpy as np

from napari_density.images.files.stored import UNNAMED, StoredImage


def read(path: Path, series: int | None) -> StoredImage:
    data = np.load(path, mmap_mode="r")
    return StoredImage(data, UNNAMED * data.ndim)
