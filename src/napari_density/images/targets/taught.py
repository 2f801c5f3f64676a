"""What the user's own examples showed: a shipped target, corrected by a lesson."""

import numpy as np

from napari_density.images.block import Block
from napari_density.images.density import PixelDensity
from napari_density.images.learned.network import chunks, fingerprint
from napari_density.images.sample import Sample
from napari_density.images.signal import value_range
from napari_density.images.targets.base import OBJECT_OPTIONS, DensityTarget, Estimate
from napari_density.images.targets.cells import Cells
from napari_density.images.targets.objects import Objects
from napari_density.images.teaching.lesson import DAMAGED, Base, Lesson, feature_source, read_lesson
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import Picture
from napari_density.model.progress import report
from napari_density.model.results import format_count

BASES: dict[Base, DensityTarget] = {"objects": Objects(), "cells": Cells()}
_CHUNK = 320  # working pixels; each has some hundred features


class Taught(Cells):
    """Where the examples each held a nucleus, nuclei seed the objects as they do cells."""

    noun = "object"
    nuclear_option = None
    own_options = OBJECT_OPTIONS | {"nuclei", "nucleus_diameter", "stain", "polarity"}

    def estimate(self, sample: Sample, options: ImageOptions) -> Estimate:
        lesson = read_lesson(options.lesson)
        _check(lesson, sample.image)
        return Estimate(fill_levels(BASES[lesson.base], sample, options), (lesson.summary,))

    def density_around(
        self, nuclei: np.ndarray, block: Block, options: ImageOptions
    ) -> PixelDensity:
        lesson = read_lesson(options.lesson)
        on_cells = lesson.base == "cells"
        if not lesson.share:
            if on_cells:
                return super().density_around(nuclei, block, options)
            return Objects().density(block, options)
        scene = feature_source(block, options, nuclei if on_cells else None)
        if len(lesson.contrasts) != len(scene.channels):
            raise InputError(DAMAGED)
        shape = scene.channels.shape[1:]
        answers = np.empty((2, *shape), np.float32)
        for z in range(shape[0]):
            for core, padded, inner in chunks(shape[1:], _CHUNK):
                report((z + core[0].start / shape[1]) / shape[0])
                features = scene.features(z, padded, lesson.contrasts)[:, *inner]
                taught = lesson.predict(features)
                answers[:, z][:, *core] = blend(features[:2], taught, lesson.share)
        sensitivity = options.sensitivity + lesson.leniency
        found = PixelDensity.learned(scene.views[0].grid, answers[0], answers[1], sensitivity)
        return found._replace(usual_peak=lesson.usual_peak)


def blend(base: np.ndarray, taught: np.ndarray, share: float) -> np.ndarray:
    return base + np.float32(share) * (taught - base)


def fill_levels(base: DensityTarget, sample: Sample, options: ImageOptions) -> ImageOptions:
    """With the levels of the base, and after those each channel's range."""
    if options.channel_levels and options.contrast:
        return options
    options = base.estimate(sample, options.replace(channel_levels=None)).options
    ranges = [value_range(sample.blocks, [n]) or (0.0, 1.0) for n in range(sample.image.n_channels)]
    levels = [(*ends, 1.0) for ends in ranges]
    return options.replace(channel_levels=[*(options.channel_levels or ()), *levels])


def _check(lesson: Lesson, image: Picture) -> None:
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
    if lesson.networks != fingerprint():
        raise InputError(
            "The lesson builds on the networks of another release of napari-density. Teach it "
            "again from the saved examples, or install that release."
        )
