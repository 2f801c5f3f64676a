"""From examples to a lesson.

The shipped target that fits the examples best is the base. Three perceptrons then learn to correct
it, each without a third of the examples, on which it is tried. Their mean is the lesson.
"""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from napari_density.images.density import PixelDensity, grow_objects, weigh_pixels
from napari_density.images.job import seen_from
from napari_density.images.learned.inputs import CELL_WIDTH, PLANE_STEP
from napari_density.images.learned.network import fingerprint
from napari_density.images.pieces import find_pieces
from napari_density.images.sample import Sample
from napari_density.images.targets.cells import Cells, nuclei_of
from napari_density.images.targets.taught import BASES, correct, fill_levels
from napari_density.images.teaching.examples import Example, find_boxes
from napari_density.images.teaching.features import Features
from napari_density.images.teaching.lesson import (
    FEWEST_TO_SCORE,
    Base,
    Lesson,
    Matrix,
    Perceptron,
    fit_perceptron,
    standardise,
)
from napari_density.methods.base import Method
from napari_density.methods.mean_shift import MeanShift
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import pad_window
from napari_density.model.progress import aside, report, stage
from napari_density.model.units import round_digits
from napari_density.neighbours.threads import map_threads, one_blas_thread

_FOLDS = 3
_SIDES, _MARGINS = (4, 12, 12), (0.7, 1.5, 1.5)  # of one part, in diameters along Z, Y and X
_MOST_PIXELS = 2_000_000  # working pixels that the networks see
_MOST_ROWS = 100_000  # and that the perceptrons learn from
_BLANKS = 0.005, 0.04  # the noise of empty fields, as a share of the contrast
_PERHAPS_SEEDED, _SURELY_SEEDED = 0.4, 0.75
_SHARES, _LENIENCIES = np.array([0, 0.5, 1]), (0.0, 0.1, 0.2, 0.3)
_CAUTION = 0.1  # in F1
# Each perceptron is tried alone and has seen only some examples, so their mean does better than its
# score. Yet the network has seen far more images, and a few examples score coarsely.
_FAVOUR, _FAVOUR_OF_FEW = (0, 0.06, -0.06), (0, -0.2, -0.4)  # of each share, in the network's F1
_SIZES = "diameter", "min_diameter", "nucleus_diameter"


class Part(NamedTuple):
    example: Example
    sample: Sample
    """Of the frame that it lies in, whose levels it takes."""


class _Prepared(NamedTuple):
    example: Example
    options: ImageOptions
    nuclei: np.ndarray | None
    source: Features
    answers: np.ndarray
    weights: np.ndarray
    folds: np.ndarray


def learn(frames: list[Part], given: ImageOptions) -> ImageOptions:
    """The options of a taught run."""
    widths = np.concatenate([frame.example.widths() for frame in frames])
    pixel = min(frames[0].example.block.spacing[1:])
    diameter = given.diameter or round_digits(float(np.median(widths)) / pixel, 3) * pixel
    smallest = round_digits(float(np.quantile(widths, 0.1)) / 2, 3)
    parts, image = _parts(frames, diameter), frames[0].sample.image
    with stage("Trying the shipped networks", 0.0, 0.3):
        sized = given.filled(diameter=diameter, min_diameter=smallest)
        base, options, levels = _pick_base(parts, sized)
        peak = BASES[base].usual_peak(frames[0].example.block, options)
    with stage("Reading the examples", 0.3, 0.6):
        prepared = [_prepare(part.example, base, levels[part.sample]) for part in parts]
        samples = list(levels)
        for number, (part, each) in enumerate(zip(parts, prepared, strict=True)):
            # Another image is the harder and the truer test, where there is one.
            fold = samples.index(part.sample) if len(levels) > 1 else number + each.folds
            each.folds[:] = fold % _FOLDS
        contrasts = _contrasts(prepared)
        prepared += [_blank(prepared[0], base, noise) for noise in _BLANKS]
        rows, answers, weights, folds, unrotated = _rows(prepared, contrasts)
        scaling = Matrix.of(np.array([rows[::8].mean(axis=0), rows[::8].std(axis=0) + 0.02]))
        rows = standardise(rows, scaling.array())

    def fit(fold: int) -> Perceptron:
        others = np.flatnonzero(folds != fold)
        among = others if len(others) else np.arange(len(rows))
        return fit_perceptron(rows, answers, weights, among, fold)

    with stage("Learning", 0.6, 0.9), one_blas_thread():
        perceptrons = map_threads(fit, range(_FOLDS))
    with stage("Trying it on held-out examples", 0.9, 1.0):
        held_out = [
            (each, base, _held_out(each, features, perceptrons, scaling.array()))
            for each, (base, features) in zip(prepared[: len(parts)], unrotated, strict=False)
        ]
        scores, leniencies = zip(*(_try(held_out, share, peak) for share in _SHARES), strict=True)
    can_score = len(widths) >= FEWEST_TO_SCORE
    chosen = np.argmax(scores + scores[0] * np.array(_FAVOUR if can_score else _FAVOUR_OF_FEW))
    if not chosen:  # then the examples' sizes, too, are adopted only if they clearly help
        unsized = options.replace(**{name: getattr(given, name) for name in _SIZES})
        options = unsized if _score(base, parts, unsized)[0] > scores[0] - _CAUTION else options
    lesson = Lesson(
        networks=fingerprint(),
        channel_names=image.channel_names,
        is_stack=min(image.shape_zyx) > 1,
        base=base,
        share=float(_SHARES[chosen]),
        leniency=leniencies[chosen],
        usual_peak=peak,
        contrasts=contrasts,
        scaling=scaling,
        perceptrons=[[Matrix.of(layer) for layer in each.layers] for each in perceptrons],
        examples=len(widths),
        held_out_f1=round(scores[chosen], 3) if can_score else None,
    )
    return options.replace(find="taught", lesson=lesson.model_dump_json())


def _parts(frames: list[Part], diameter: float) -> list[Part]:
    """The known areas with some surroundings; of very large ones, a selection."""
    found = []
    for example, sample in frames:
        sides, margins = (
            np.ceil(np.multiply(each, diameter) / example.block.spacing).astype(int)
            for each in (_SIDES, _MARGINS)
        )
        for core in find_boxes(example.known, sides):
            padded = pad_window(core, margins, example.known.shape)
            part, inner = example.cut(padded), seen_from(padded, core)
            known = np.zeros(part.known.shape, bool)
            known[inner] = part.known[inner]
            if known.any():
                found.append(Part(part._replace(labels=part.labels * known, known=known), sample))
    found.sort(key=lambda part: not part.example.labels.any())
    blocks = [part.example.block for part in found]
    shapes = np.array([np.multiply(block.shape, block.spacing) for block in blocks])
    pixels = np.maximum(shapes * CELL_WIDTH / diameter / (PLANE_STEP, 1, 1), 1).prod(axis=1)
    return found[:: ceil(2 * pixels.sum() / _MOST_PIXELS)]


def _pick_base(
    parts: list[Part], given: ImageOptions
) -> tuple[Base, ImageOptions, dict[Sample, ImageOptions]]:
    """The target and options that match the examples best, and those with each frame's levels."""
    first = parts[0].sample
    channels: list[int | None] = [given.channel if isinstance(given.channel, int) else None]
    if given.channel is None and first.image.n_channels > 1 and not first.image.is_rgb:
        channels = list(range(first.image.n_channels))
    candidates = [(base, given.replace(channel=channel)) for base in BASES for channel in channels]
    seeded, nuclei = _nuclei(parts, given, channels)
    if nuclei:
        with_nuclei: list[tuple[Base, ImageOptions]] = [
            ("cells", nuclei.replace(channel=c)) for c in channels if c != nuclei.nuclei
        ]
        candidates = with_nuclei + (candidates if seeded < _SURELY_SEEDED else [])
    tried = []
    for number, (base, options) in enumerate(candidates):
        report(number / len(candidates))
        with aside():
            estimated = fill_levels(BASES[base], first, options).options
        if estimated.find == options.find:  # else they are cells, and are tried as such
            look = {"stain": estimated.stain or "none", "polarity": estimated.polarity or "bright"}
            score, levels = _score(base, parts, options := options.filled(**look))
            bonus = _CAUTION * (options.nuclei is not None)  # seeds hold up on other images
            tried.append((score + bonus, base, options, levels))
    return max(tried, key=lambda each: each[0])[1:]


@aside()
def _score(
    base: Base, parts: list[Part], options: ImageOptions
) -> tuple[float, dict[Sample, ImageOptions]]:
    """The F1 score of a shipped target on the examples, and its options for each frame."""
    samples = dict.fromkeys(part.sample for part in parts)
    levels = {each: fill_levels(BASES[base], each, options).options for each in samples}
    tallies = [p.example.tally(_labels(base, p.example, levels[p.sample])) for p in parts]
    tally = np.sum(tallies, axis=0)
    return tally[0] / max(tally[1], 1), levels


def _nuclei(
    parts: list[Part], given: ImageOptions, channels: list[int | None]
) -> tuple[float, ImageOptions | None]:
    """The share of the examples that hold just one smaller object of some channel, and the options
    with that channel as the nuclei."""
    best, found, objects = _PERHAPS_SEEDED, None, BASES["objects"]
    samples = list(dict.fromkeys(part.sample for part in parts))[:_FOLDS]
    for channel in channels if len(channels) > 1 else [given.nuclei] * (given.nuclei is not None):
        options = ImageOptions(channel=channel)
        seen = [objects.estimate(each, options).options for each in samples]
        diameter = float(np.median([each.width for each in seen if each.diameter] or 0))
        if not 0 < diameter < 0.85 * given.width:
            continue
        options = options.replace(diameter=diameter, polarity=seen[0].polarity)
        once = count = 0
        for example, sample in parts:
            nuclei = _labels("objects", example, objects.estimate(sample, options).options)
            overlaps = [example.labels[nuclei > 0], nuclei[nuclei > 0]]
            pairs, shared = np.unique(overlaps, axis=1, return_counts=True)
            holders = pairs[0, 2 * shared > np.bincount(nuclei.ravel())[pairs[1]]]
            whole = example.is_whole(example.labels)
            once += np.sum(np.bincount(holders, minlength=len(whole))[whole] == 1)
            count += whole.sum()
        if once > best * count or given.nuclei is not None:
            best = once / max(count, 1)
            found = given.replace(nuclei=channel, nucleus_diameter=diameter)
    return (best if given.nuclei is None else 1.0), found


def _labels(base: Base, example: Example, options: ImageOptions) -> np.ndarray:
    if not BASES[base].is_ready(options):
        return np.zeros(example.block.shape, np.int32)
    return abs(BASES[base].label(example.block, options, _method(base, example, options)))


def _method(base: Base, example: Example, options: ImageOptions) -> Method:
    axes = zip(example.block.spacing, example.block.shape, strict=True)
    long = tuple(size for size, length in axes if length > 1)
    return BASES[base].suited(MeanShift(), options, long)


def _prepare(example: Example, base: Base, options: ImageOptions) -> _Prepared:
    nuclei, mask = None, np.zeros(example.block.shape, bool) if base == "cells" else None
    if options.nuclei is not None:
        nuclei = nuclei_of(example.block, options, _method(base, example, options))
        mask = nuclei > 0
    source = Features(example.block, options, mask)
    working = source.coarse
    depth, is_sure = example.depth()
    known = np.maximum(working(example.known), 1e-6)
    answers = np.array([working(example.labels > 0), working(depth * example.known)]) / known
    is_known = (known > 0.99 * known.max(axis=(1, 2), keepdims=True)) & (known > 0.5 * known.max())
    weights = np.array([is_known, 3 * is_known * (working(is_sure) > 0.9 * known)], np.float32)
    # Stripes that hold equal shares of the objects, so that no fold is without any.
    held = np.cumsum((answers[0] * is_known).sum(axis=(0, 1)) + 1e-3 * is_known.sum(axis=(0, 1)))
    stripes = np.zeros(known.shape, int) + (np.minimum(held / held[-1], 0.999) * _FOLDS).astype(int)
    return _Prepared(example, options, nuclei, source, answers, weights, stripes)


def _contrasts(prepared: list[_Prepared]) -> list[float]:
    values = np.hstack([each.source.channels[:, each.weights[0] > 0] for each in prepared])
    return np.maximum(2 * np.quantile(abs(values), 0.9, axis=1), 1e-3).round(4).tolist()


def _blank(like: _Prepared, base: Base, noise: float) -> _Prepared:
    """An empty field, since users outline where the objects are."""
    block, options = like.example.block, like.options
    side = ceil(2 * options.width / min(block.spacing[1:]))
    black, white, _ = np.transpose(options.channel_levels or ())[:, -len(block.values) :]
    noisy = np.random.default_rng(0).normal(size=(1, side, side, len(black)))
    values = (
        np.median(block.values[:, like.example.known], axis=1) + noise * (white - black) * noisy
    )
    nothing = np.zeros((1, side, side), np.int32)
    field = replace(block, values=np.moveaxis(values, -1, 0))
    blank = _prepare(Example(field, nothing, nothing == 0), base, options)
    return blank._replace(folds=np.full_like(blank.folds, _FOLDS))


def _rows(
    prepared: list[_Prepared], contrasts: list[float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, list[list[np.ndarray]]]:
    """Features, answers, weights and folds of known pixels, in as many orientations as time allows;
    and each part's unrotated answer and features."""
    rng = np.random.default_rng(0)
    orientations = int(np.clip(_MOST_PIXELS // sum(4 * each.folds.size for each in prepared), 2, 8))
    kept = _MOST_ROWS / (orientations * sum(np.count_nonzero(each.weights[0]) for each in prepared))
    found, unrotated = [], []
    for number, each in enumerate(prepared):
        report(number / len(prepared))
        planes, window = [], tuple(slice(0, length) for length in each.source.grid.shape[1:])
        for z, orientation in np.ndindex(len(each.folds), orientations):
            if orientation == 0 or each.weights[0, z].any():
                gain = float(np.exp(rng.uniform(-0.5, 0.5))) if orientation else 1.0
                turn = orientation * 5 % 8
                base, features = each.source.of(z, window, contrasts, turn, gain)
                planes += [(base, features)] * (orientation == 0)
                y, x = np.nonzero(each.weights[0, z] * (rng.random(features.shape[1:]) < kept))
                columns = features, each.answers[:, z], each.weights[:, z], each.folds[z]
                found.append([column[..., y, x].T for column in columns])
        unrotated.append([np.stack(some, axis=1) for some in zip(*planes, strict=True)])
    rows, answers, weights, folds = (
        np.ascontiguousarray(np.concatenate(some)) for some in zip(*found, strict=True)
    )
    return rows, answers, weights, folds, unrotated


def _held_out(
    part: _Prepared, features: np.ndarray, perceptrons: list[Perceptron], scaling: np.ndarray
) -> np.ndarray:
    """The change when each pixel is judged by the perceptron that never saw it."""
    taught = np.empty_like(features[:2])
    for fold, perceptron in enumerate(perceptrons):
        rows = standardise(features[:, part.folds == fold].T, scaling)
        taught[:, part.folds == fold] = perceptron(rows).T
    return taught - features[:2]


@aside()
def _try(
    held_out: list[tuple[_Prepared, np.ndarray, np.ndarray]], share: float, peak: float
) -> tuple[float, float]:
    """The F1 score with this share, and the leniency at which it finds as much as was outlined.

    Doubt shrinks objects, and in three dimensions a thin rim is half of the volume.
    """

    def attempt(leniency: float) -> tuple[int, float, float]:
        excess, tally = 0, np.zeros(2)
        for (example, options, nuclei, source, *_), base, change in held_out:
            maps, block = [*map(correct, base, change, [share] * 2)], example.block
            density = PixelDensity.learned(source.grid, maps, options.sensitivity + leniency, peak)
            if nuclei is None:
                method = _method("objects", example, options)
                pixels = weigh_pixels(density, options.width, block.spacing, method)
                labels = grow_objects(pixels.clusters(), density, block, options, method)
            else:
                labels = Cells().grow(nuclei, density, block, options)
            excess += (labels[example.known] > 0).sum() - (example.labels > 0).sum()
            tally += example.tally(find_pieces(labels)[0])
        return abs(excess), tally[0] / max(tally[1], 1), leniency

    return min(map(attempt, _LENIENCIES if share else [0.0]))[1:]
