"""Classical pipelines. Each is told the true diameter, and tuned on the answers of its source."""

from itertools import product

import numpy as np
from image_sources import typical_width
from scipy import ndimage
from scores import covering, object_f1
from skimage import feature, filters, segmentation


def watershed(signal, width, spacing, blur, level, apart):
    """Otsu's threshold, and a watershed of the distance from its outline."""
    smooth = ndimage.gaussian_filter(signal.astype(np.float32), blur * width / spacing)
    low = np.quantile(smooth, 0.05)
    mask = ndimage.binary_fill_holes(smooth > low + level * (filters.threshold_otsu(smooth) - low))
    depth = ndimage.gaussian_filter(
        ndimage.distance_transform_edt(mask, spacing), width / 12 / spacing
    )
    window = np.maximum(2 * apart * width / spacing, 3).astype(int)
    peaks = (depth >= ndimage.maximum_filter(depth, window)) & (depth > width / 8)
    return segmentation.watershed(-depth, ndimage.label(peaks)[0], mask=mask)


def grown_nuclei(image, width, spacing, blur, level, apart):
    """Nuclei by the watershed, grown over the thresholded cytoplasm."""
    nuclei = watershed(image[1], width / 2, spacing, 0.1, 1.0, apart)
    smooth = ndimage.gaussian_filter(image[0].astype(np.float32), blur * width)
    mask = (smooth > smooth.min() + level / 2 * (filters.threshold_otsu(smooth) - smooth.min())) | (
        nuclei > 0
    )
    return segmentation.watershed(ndimage.distance_transform_edt(nuclei == 0), nuclei, mask=mask)


def basins(image, width, spacing, blur, level, apart):
    """The basins of the smoothed membranes."""
    smooth = ndimage.gaussian_filter(image.astype(np.float32).clip(0) ** level, 1.5 * blur * width)
    markers = np.zeros(image.shape, np.int32)
    lows = feature.peak_local_max(-smooth, max(1, int(apart * width)), exclude_border=False)
    markers[*lows.T] = np.arange(1, len(lows) + 1)
    return segmentation.watershed(smooth, markers)


def tuned_f1(pairs, keywords):
    """The best mean F1 over eight settings of the pipelines that suit a source."""
    sizes = keywords.get("spacing", (1,) * pairs[0][1].ndim)
    spacing = np.divide(sizes, sizes[-1])
    pipelines = [grown_nuclei] if "nuclei" in keywords else [watershed]
    pipelines += [basins] * ("find" in keywords and "nuclei" not in keywords)
    return max(_tuned(pipeline, pairs, spacing) for pipeline in pipelines)


def _tuned(pipeline, pairs, spacing):
    scores = []
    for image, truth in pairs:
        if pipeline is watershed:
            grey = image[..., :3].mean(axis=-1) if image.ndim > truth.ndim else image.astype(float)
            image = -grey if np.median(grey[truth > 0]) < np.median(grey[truth == 0]) else grey
        width = typical_width(truth)
        if (step := int(width // 40) + 1) > 1 and truth.ndim == 2:  # so many pixels are enough
            image, truth, width = image[..., ::step, ::step], truth[::step, ::step], width / step
        grid = product((0.04, 0.1), (0.7, 1.0), (0.25, 0.45))
        scores.append([object_f1(truth, pipeline(image, width, spacing, *each)) for each in grid])
    return float(np.mean(scores, axis=0).max())


def felzenszwalb_covering(pairs):
    """With the parameters that scored best on these photographs."""
    found = (
        (truths, segmentation.felzenszwalb(image, 500, 0.8, 200) + 1) for image, truths in pairs
    )
    return float(np.mean([covering(*pair) for pair in found]))
