"""What the user's own examples showed: a shipped target, corrected by a lesson."""

from itertools import product

import numpy as np

from napari_density.images.block import Block
from napari_density.images.density import PixelDensity
from napari_density.images.filters import IN_PLANE, blur
from napari_density.images.learned import search
from napari_density.images.learned.grid import Grid
from napari_density.images.learned.network import Maps, chunks, fingerprint
from napari_density.images.sample import Sample
from napari_density.images.signal import appearance_of, signal_of, value_range
from napari_density.images.targets.base import OBJECT_OPTIONS, DensityTarget, Estimate
from napari_density.images.targets.cells import Cells
from napari_density.images.targets.objects import Objects
from napari_density.images.teaching.features import Features
from napari_density.images.teaching.first_lessons import FINGERPRINT, FirstCells, FirstFeatures
from napari_density.images.teaching.lesson import DAMAGED, Base, Lesson, read_lesson
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import Picture
from napari_density.model.progress import report
from napari_density.model.results import format_count

BASES: dict[Base, DensityTarget] = {"objects": Objects(), "cells": Cells()}
_CHUNK = 40  # strides; each pixel has a hundred features or more


class Taught(Cells):
    """Where the examples each held a nucleus, nuclei seed the objects as they do cells."""

    noun = "object"
    nuclear_option = None
    own_options = OBJECT_OPTIONS | {"nuclei", "nucleus_diameter", "stain", "polarity"}

    def estimate(self, sample: Sample, options: ImageOptions) -> Estimate:
        lesson = read_lesson(options.lesson)
        check_fit(lesson, sample.image)
        base = self.nuclei_target(options) if lesson.base == "objects" else _cells(lesson)
        options, _, clarity = fill_levels(base, sample, options)
        if lesson.share and clarity < 1:  # the base has judged the objects, but the lesson should
            block = sample.holding(options.width)[0]
            signal = signal_of(block, appearance_of(block, options)).mean(axis=0)
            part = search.pick_busiest(block, signal, options.width).block
            grid, maps = _see(lesson, self.mark_nuclei(part, options), part, options)
            sureness, _, _, spans, _ = search.find_cores(part, grid, maps)
            clarity = search.clarity_of(sureness, spans)
        return Estimate(options, (lesson.summary,), clarity)

    def nuclei_target(self, options: ImageOptions) -> Objects:
        return _cells(read_lesson(options.lesson)).nuclei_target(options)

    def grow(
        self, nuclei: np.ndarray, density: PixelDensity, block: Block, options: ImageOptions
    ) -> np.ndarray:
        return _cells(read_lesson(options.lesson)).grow(nuclei, density, block, options)

    def density_around(
        self, nuclei: np.ndarray, block: Block, options: ImageOptions
    ) -> PixelDensity:
        lesson = read_lesson(options.lesson)
        if lesson.share:
            sensitivity = options.sensitivity + lesson.leniency
            grid, maps = _see(lesson, nuclei, block, options)
            return PixelDensity.learned(grid, maps, sensitivity, lesson.usual_peak)
        if lesson.base == "cells":
            return _cells(lesson).density_around(nuclei, block, options)
        return self.nuclei_target(options).density(block, options)


def _see(
    lesson: Lesson, nuclei: np.ndarray, block: Block, options: ImageOptions
) -> tuple[Grid, Maps]:
    """The foreground and the depth as the lesson corrects them. The other maps are 0."""
    kind = FirstFeatures if lesson.networks == FINGERPRINT else Features
    source = kind(block, options, nuclei if lesson.base == "cells" else None)
    if len(lesson.contrasts) != len(source.channels):
        raise InputError(DAMAGED)
    depth, height, _ = shape = source.grid.shape
    answers = np.zeros((len(Maps._fields), *shape), np.float32)
    for z, (core, padded, inner) in product(range(depth), chunks(source.grid, _CHUNK)):
        report((z + core[0].start / height) / depth)
        base, features = source.of(z, padded, lesson.contrasts)
        change = lesson.predict(features) - features[:2]
        answers[:2, z][:, *core] = correct(base, change, lesson.share)[:, *inner]
    return source.grid, Maps(*answers)


def _cells(lesson: Lesson) -> Cells:
    return FirstCells() if lesson.networks == FINGERPRINT else Cells()


def correct(base: np.ndarray, change: np.ndarray, share: float) -> np.ndarray:
    """The network's planes with a share of the lesson's change, which may be on coarser pixels."""
    if change.shape != base.shape:
        change = blur(change.repeat(2, 1).repeat(2, 2), 0.75, IN_PLANE)
    return base + np.float32(share) * change


def fill_levels(base: DensityTarget, sample: Sample, options: ImageOptions) -> Estimate:
    """With the levels of the base, and after those each channel's range."""
    if options.channel_levels and options.contrast:
        return Estimate(options)
    options, notes, clarity = base.estimate(sample, options.replace(channel_levels=None))
    ranges = [value_range(sample.blocks, [n]) or (0.0, 1.0) for n in range(sample.image.n_channels)]
    levels = [*(options.channel_levels or ()), *((*ends, 1.0) for ends in ranges)]
    return Estimate(options.replace(channel_levels=levels), notes, clarity)


def check_fit(lesson: Lesson, image: Picture) -> None:
    taught, names = lesson.channel_names, image.channel_names
    are_named = not any(name.isdecimal() for name in (*taught, *names)) and len(names) > 1
    same_names = list(map(str.casefold, taught)) == list(map(str.casefold, names))
    if len(taught) != len(names) or (are_named and not same_names):
        raise InputError(
            f"The lesson was taught on {format_count(len(taught), 'channel')} "
            f"({', '.join(taught)}), "
            f"but this image has {len(names)} ({', '.join(names)}). Give it the same channels in "
            "the same order, or teach it anew."
        )
    if lesson.is_stack != (min(image.shape_zyx) > 1):
        kinds = ["single planes", "stacks"][:: -1 if lesson.is_stack else 1]
        raise InputError(
            f"The lesson was taught on {kinds[0]}, and cannot be used on {kinds[1]}. Teach it on "
            "an image of this kind or, if the planes are frames, name that axis T."
        )
    if lesson.networks not in (fingerprint(), FINGERPRINT):
        raise InputError(
            "The lesson builds on the networks of another release of napari-density. Teach it "
            "again from the saved examples, or install that release."
        )
