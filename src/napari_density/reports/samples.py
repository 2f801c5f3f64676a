"""What a report is made on: a part of one frame, or of the points, of a bounded size."""

from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_density.images.job import ImageJob, prepare
from napari_density.images.sample import box_shape
from napari_density.images.segment import weigh_image
from napari_density.images.targets import TARGETS, Target
from napari_density.methods.base import Method
from napari_density.methods.lattice import WeightedPixels
from napari_density.model.picture import SPACE, ImageLike, Picture, Window, reorder
from napari_density.model.point_table import PointsLike, PointTable
from napari_density.model.progress import report
from napari_density.model.settings import Settings
from napari_density.points.clustering import prepare as prepare_points
from napari_density.points.sampling import draw_lots, find_nearest_rows

_DIAMETERS_ACROSS = 6
_PLACES = 0.5, 0.2, 0.8
_GLANCE = 200  # pixels along each axis, by which a part is judged


@dataclass(frozen=True, kw_only=True, eq=False)
class ImagePart:
    """A window of one frame, in memory, with what was estimated on the whole image."""

    image: Picture
    mask: np.ndarray | None
    method: Method
    settings: Settings
    """With the levels frozen."""
    whole: Picture
    frame: int
    window: Window
    notes: tuple[str, ...]

    @property
    def offset(self) -> tuple[int, ...]:
        """The index of its first pixel along each axis of the labels."""
        starts = dict(zip("T" + SPACE, [self.frame, *(c.start for c in self.window)], strict=True))
        return tuple(starts[axis] for axis in self.image.label_axes)

    def cut(self, labels: Picture) -> np.ndarray:
        """This part of labels or a mask that belong to the whole image."""
        block = np.broadcast_to(labels.read(self.frame, self.window)[0], self.image.shape_zyx)
        return reorder(block, SPACE, self.image.label_axes)

    @property
    def target(self) -> Target:
        return TARGETS[self.settings.resolved["find"]]

    def pixels(self, method: Method | None = None) -> WeightedPixels:
        method = method or self.method
        return weigh_image(self.image, method, mask=self.mask, settings=self.settings)


def has_objects(settings: Settings) -> bool:
    """Whether the labels are objects on a background, which are compared by F1 and not by ARI."""
    return "find" in settings.resolved and TARGETS[settings.resolved["find"]].finds_objects


def image_part(
    image: ImageLike, method: Method | str | None, frame: int, most_pixels: int, **keywords: Any
) -> ImagePart:
    """The whole frame, or a part with something in it. `keywords` are those of `segment`."""
    job = prepare(image, method, **keywords)
    options, whole = job.options_for(frame), job.image
    across = (_DIAMETERS_ACROSS * (options.diameter or 0) / size for size in whole.spacing_zyx)
    wide = prod(max(1, min(pair)) for pair in zip(across, whole.shape_zyx, strict=True))
    pixels = max(most_pixels, wide)
    fits = prod(whole.shape_zyx) <= pixels
    sides = whole.shape_zyx if fits else box_shape(whole, pixels)
    window = _window_at(whole, sides, (0, 0, 0)) if fits else _pick_window(job, frame, sides)
    notes = job.notes + (f"Measured on frame {frame}.",) * (whole.n_frames > 1)
    if not fits:
        cuts = zip("zyx", window, strict=True)
        spans = (f"{axis} {cut.start}–{cut.stop}" for axis, cut in cuts if cut.stop > 1)
        notes += (f"Measured on a part of the image ({', '.join(spans)}).",)
    cut = whole.cut(frame, window)
    part = ImagePart(
        image=replace(cut, data=np.asarray(cut.data)),
        mask=None,
        method=job.method,
        settings=job.settings(options).reusing("all"),
        whole=whole,
        frame=frame,
        window=window,
        notes=notes,
    )
    return replace(part, mask=part.cut(job.mask) != 0) if job.mask else part


def _window_at(image: Picture, sides: tuple[int, ...], middle: ArrayLike) -> Window:
    latest = np.subtract(image.shape_zyx, sides)
    starts = np.clip(np.subtract(middle, np.array(sides) // 2), 0, latest)
    return tuple(slice(int(s), int(s) + side) for s, side in zip(starts, sides, strict=True))


def _pick_window(job: ImageJob, frame: int, sides: tuple[int, ...]) -> Window:
    """Around the middle of the mask; without one, where of a few places the pixels vary most."""
    image, shape = job.image, np.array(job.image.shape_zyx)
    if job.mask:
        steps = 1 + shape // (10 * _GLANCE)
        drawn = job.mask.read(frame, tuple(slice(None, None, int(step)) for step in steps))[0]
        inside = np.argwhere(drawn) * steps
        if len(inside):
            nearest = inside[np.abs(inside - np.median(inside, axis=0)).sum(axis=1).argmin()]
            return _window_at(image, sides, np.where(np.equal(drawn.shape, 1), shape // 2, nearest))

    def spread(window: Window) -> float:
        report()
        few = tuple(slice(c.start, c.stop, 1 + (c.stop - c.start) // _GLANCE) for c in window)
        return float(np.nan_to_num(image.read(frame, few).astype(float), posinf=0, neginf=0).std())

    places = product(_PLACES[:1], _PLACES, _PLACES)
    return max((_window_at(image, sides, shape * place) for place in places), key=spread)


@dataclass(frozen=True, kw_only=True, eq=False)
class PointSet:
    """Points as the method sees them; of frames or channels that are kept apart, the largest."""

    table: PointTable
    vectors: np.ndarray
    vector_of: np.ndarray
    """For each row of the table its vector, or -1."""
    method: Method
    settings: Settings
    notes: tuple[str, ...]

    def patch(self, size: int) -> Self:
        """About `size` vectors that lie together, and so are as dense as before."""
        if len(self.vectors) <= size or self.method.given_n_clusters:
            return self
        kept = find_nearest_rows(self.vectors, size, self.vectors[draw_lots(self.vectors).argmin()])
        place = np.full(len(self.vectors) + 1, -1)
        place[kept] = np.arange(len(kept))
        note = f"Measured on a patch of {len(kept):,} of the {len(self.vectors):,} points."
        vectors, vector_of = self.vectors[kept], place[self.vector_of]
        return replace(self, vectors=vectors, vector_of=vector_of, notes=(*self.notes, note))


def point_set(points: PointsLike, method: Method | str | None, **keywords: Any) -> PointSet:
    """`keywords` are those of `cluster`."""
    tested = keywords.pop("chance_test", None) is not False
    job = prepare_points(points, method, chance_test=False, **keywords)
    own = max((np.arange(len(job.items))[group] for group in job.groups), key=len)
    place = np.full(len(job.items) + 1, -1)
    place[own] = np.arange(len(own))
    notes = job.notes
    if len(job.groups) > 1:
        notes += ("Measured on the largest of the frames or channels that are clustered apart.",)
    if job.nothing_to_find:
        notes += ("A run with nothing set finds no clusters here, so these values are a guess.",)
    if job.diameter:
        notes += ("These are the method's own clusters, before a run parts those that touch.",)
    if job.options.blinking == "merge":
        notes += ("Blinks are merged, so counts are of molecules.",)
    return PointSet(
        table=job.rows.points,
        vectors=job.vectors()[own],
        vector_of=place[job.item_of],
        method=job.method,
        settings=job.settings.with_values({"chance_test": tested}),
        notes=notes,
    )
