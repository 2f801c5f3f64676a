"""Objects by a plain intensity threshold, for protocols that demand one."""

import numpy as np

from napari_density.images.block import Block
from napari_density.images.density import PixelDensity, outlined, pixels_in_ball
from napari_density.images.filters import blurred, depth_in
from napari_density.images.pieces import connected_pieces, largest_of
from napari_density.images.signal import appearance_of, signal_of
from napari_density.methods.base import Method
from napari_density.model.image_options import ImageOptions


def estimate(blocks: list[Block], options: ImageOptions) -> tuple[ImageOptions, tuple[str, ...]]:
    """The options made ready, with the threshold as a pixel value, and that in words."""
    appearance, level = appearance_of(blocks[0], options), options.threshold or 0.0
    words = f"whose optical density of {options.stain} is above {level:.6g}"
    if options.stain in ("none", "any"):
        if options.threshold_is_share or (0 < level < 1 and all(map(_is_whole, blocks))):
            share = 1 - level if appearance.is_dark else level
            level = appearance.black + share * (appearance.white - appearance.black)
        words = f"{'below' if appearance.is_dark else 'above'} {level:.6g}"
    options = options.replace(threshold=level)
    if not options.diameter:  # the network saw nothing, but the threshold has the last word
        depth = max(float(_distance(_foreground(block, options), block).max()) for block in blocks)
        options = options.replace(diameter=2 * max(depth, *blocks[0].spacing[1:]))
    return options.filled(contrast=1.0, min_diameter=0.0), (f"Objects are the pixels {words}.",)


def _is_whole(block: Block) -> bool:
    return block.values.dtype.kind != "f" or not np.any(np.modf(block.values)[0] ** 2 > 0)


def density(block: Block, options: ImageOptions) -> PixelDensity:
    """The depth is the distance to the outline, over the greatest in its piece, or a radius."""
    inside = _foreground(block, options)
    distance = _distance(inside, block)
    distance = blurred(distance, options.width / 32, block.spacing) * inside
    pieces = connected_pieces(inside)[0]
    summits = np.minimum(largest_of(pieces.ravel(), distance.ravel()), options.width / 2)
    return PixelDensity(inside, distance / np.maximum(summits, 1e-9)[pieces])


def objects(
    clusters: np.ndarray, found: PixelDensity, block: Block, options: ImageOptions, method: Method
) -> np.ndarray:
    """The method only parts what touches. A piece in which it finds no core is an object too."""
    labels = outlined(clusters, found, block, options.replace(sensitivity=1.0), method)
    rest, sizes = connected_pieces(found.foreground & (labels == 0))
    if method.given_n_clusters:
        return labels
    is_large = sizes >= pixels_in_ball(options.min_diameter or 0, block)
    return np.where(rest > 0, (rest + labels.max()) * is_large[rest], labels)


def _share(options: ImageOptions) -> float:
    """The threshold as a share of the range. For a stain it is an optical density."""
    threshold, black, white = options.threshold or 0.0, options.black or 0.0, options.white or 0.0
    if options.stain not in ("none", "any"):
        return threshold
    return (white - threshold if options.polarity == "dark" else threshold - black) / (
        white - black
    )


def _foreground(block: Block, options: ImageOptions) -> np.ndarray:
    appearance = appearance_of(block, options)
    if appearance.stain == "any":
        appearance = appearance._replace(stain="none")
    return signal_of(block, appearance)[0] > np.float32(_share(options)) + np.float32(2e-7)


def _distance(inside: np.ndarray, block: Block) -> np.ndarray:
    longest = float(np.multiply(block.shape, block.spacing).max())
    return np.minimum(depth_in(inside, block.spacing), np.float32(longest))
