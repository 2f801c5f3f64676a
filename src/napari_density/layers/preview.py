"""What a run would give in the part of a layer that is in sight."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from napari_density.images.job import prepare, seen_from
from napari_density.images.learned.network import Answers, remembering
from napari_density.images.measuring.objects import brief_table, measurer_for
from napari_density.images.measuring.windows import LabelledImage, ids_in
from napari_density.images.segment import labels_of, margin
from napari_density.images.targets import TARGETS
from napari_density.layers.appearance import MADE_HERE, LayerData, colour_clusters, make_labels
from napari_density.layers.image_source import ImageSource
from napari_density.layers.point_source import PointSource
from napari_density.layers.running import AnySource
from napari_density.layers.view import View
from napari_density.model.picture import SPACE, Picture
from napari_density.model.results import format_count
from napari_density.model.settings import Settings
from napari_density.points.clustering import cluster

MOST_PIXELS = 2**20
MOST_POINTS = 150_000
_POINT_MARGIN = 10  # radii around the view, so that clusters at its edge are whole
_NO_NEW_ESTIMATE = ("sensitivity", "splitting", "min_diameter", "exclude_border")


class Previewed(NamedTuple):
    layer: LayerData
    settings: Settings
    """As the full run would resolve them."""
    summary: str


@dataclass
class Previewer:
    """Previews of one source. It keeps what a moving control leaves valid."""

    source: AnySource
    _estimates: dict[str, Settings] = field(default_factory=dict)
    _answers: Answers = field(default_factory=dict)

    def preview(self, view: View, *, hide_noise: bool = False, **keywords: Any) -> Previewed:
        """`keywords` are those that the full run would get."""
        if isinstance(self.source, ImageSource):
            found = self._of_image(self.source, view, keywords)
        else:
            found = self._of_points(self.source, view, keywords, hide_noise)
        metadata = found.layer[1].get("metadata", {}) | {MADE_HERE: "preview"}
        found.layer[1].update(name=f"{self.source.name} preview", metadata=metadata)
        return found

    @cached_property
    def _arguments(self) -> tuple[Any, dict[str, Any]]:
        return self.source.arguments()

    def _estimate(self, **asked: Any) -> Settings:
        data, where = self._arguments
        key = repr(sorted(asked.items()))
        if key not in self._estimates:
            self._estimates = {key: type(self.source).estimate(data, **where, **asked)}
        return self._estimates[key]

    def _of_image(self, source: ImageSource, view: View, asked: dict[str, Any]) -> Previewed:
        (image, where), letters = self._arguments, source.axes.letters
        sliced = dict(zip(letters, np.rint(view.low), strict=True))
        frame = int(np.clip(sliced.get("T", 0), 0, image.n_frames - 1))
        quick = {name: asked[name] for name in ("method", *_NO_NEW_ESTIMATE) if name in asked}
        slow = {name: value for name, value in asked.items() if name not in quick}
        # How saved values carry over depends on all that was changed, and so does a colour radius.
        if "settings" in asked or TARGETS[asked.get("find", "objects")].labels_rows:
            slow = asked
        name = asked["method"].name if asked.get("method") else None
        slow = slow | {"method": slow.get("method", name), "frame": frame}
        settings = self._estimate(**slow)

        core, cut_down = _cut_window(view, letters, image.shape_zyx)
        pad = np.ceil(margin(settings) / np.array(image.spacing_zyx)).astype(int)
        low = np.maximum(core[0] - pad, 0)
        high = np.minimum(core[1] + pad, image.shape_zyx)
        window = tuple(map(slice, low, high))
        if (mask := where.get("mask")) is not None:
            whole = np.ndim(mask) == len(image.label_axes)
            axes = image.label_axes if whole else image.label_axes.replace("T", "")
            mask = np.asarray(Picture(mask, axes).cut(frame, window).data)
        crop = image.cut(frame, window)
        if not settings.resolved["diameter"]:  # nothing was found, so the crop must not look anew
            crop = replace(crop, data=np.zeros(crop.data.shape, np.uint8))
        extent = seen_from(window, tuple(slice(0, length) for length in image.shape_zyx))
        job = prepare(crop, mask=mask, settings=settings, extent=extent, whole=True, **quick)
        with remembering(self._answers) as answers:
            padded = Picture(labels_of(job), image.label_axes)
        self._answers = answers
        inner = tuple(map(slice, core[0] - low, core[1] - low))
        labels = np.ascontiguousarray(padded.cut(0, inner).data)
        start = dict(zip(SPACE, core[0], strict=True)) | {"T": frame}
        data, place = source.placed(labels, [start[axis] for axis in padded.axes])
        partial = image.shape_zyx != tuple(high - low)
        found = format_count(len(ids_in(labels)), job.target.noun)
        rough = partial and bool(job.target.why_whole(job.options, job.method))
        summary = _sum_up(found, job.chosen, rough, cut_down)
        layer = make_labels(data, "", place)
        if job.target.labels_rows:
            seen = LabelledImage(job.image.cut(0, inner), Picture(labels, padded.axes))
            layer[1]["metadata"]["table"] = brief_table(seen, measurer_for(seen.image))
        return Previewed(layer, job.settings(), summary)

    def _of_points(
        self, source: PointSource, view: View, asked: dict[str, Any], hide_noise: bool
    ) -> Previewed:
        (table, where), settings = self._arguments, self._estimate(**asked)
        radius = settings.resolved["xy_radius"]
        across = [i for i, axis in enumerate(source.spatial) if view.high[axis] > view.low[axis]]
        low, high = (end[source.spatial][across] * source.sizes[across] for end in view)
        half = (high - low) / 2 + _POINT_MARGIN * (radius or 0)
        offsets = (table.coordinates[:, across] - (low + high) / 2) / half
        away = np.abs(offsets).max(axis=1, initial=0)
        rows = np.flatnonzero(away <= 1)
        if cut_down := len(rows) > MOST_POINTS:
            rows = np.sort(rows[np.argpartition(away[rows], MOST_POINTS)[:MOST_POINTS]])
        labels, chosen, rough = np.zeros(len(rows), np.int32), "", False
        if radius and len(rows):
            result = cluster(table.take(rows), settings=settings, chance_test=False, **where)
            labels, chosen = result.labels, result.chosen
            rough = len(rows) < len(table) and result.method.is_global
        found = format_count(int(labels.max(initial=0)), "cluster")
        colours = colour_clusters(labels)
        if hide_noise:
            colours[labels == 0] = 0
        layer = source.points_layer("", colours, rows)
        return Previewed(layer, settings, _sum_up(found, chosen, rough, cut_down))


def _cut_window(view: View, letters: str, shape: tuple[int, ...]) -> tuple[np.ndarray, bool]:
    """The corners in Z, Y and X of the pixels in sight, and whether it is only their middle."""
    ends = np.array([[0, 0, 0], shape], float)
    for index, role in enumerate(SPACE):
        if (axis := letters.find(role)) >= 0:
            ends[:, index] = np.rint(view.low[axis]), np.rint(view.high[axis]) + 1
    ends[0] = np.clip(ends[0], 0, np.array(shape) - 1)
    ends[1] = np.clip(ends[1], ends[0] + 1, shape)
    centre, sides = ends.mean(axis=0), ends[1] - ends[0]
    if cut_down := prod(sides) > MOST_PIXELS:
        while prod(sides) > MOST_PIXELS:
            sides[sides.argmax()] *= 0.9
        ends = np.ceil([centre - sides / 2, centre + sides / 2])
    return ends.astype(int), cut_down


def _sum_up(found: str, chosen: str, approximate: bool, cut_down: bool) -> str:
    where = "in the middle of the view" if cut_down else "in view"
    text = "; ".join(filter(None, [f"{found} {where}", chosen]))
    if approximate:
        return f"Approximate preview, as the answer depends on what is out of sight. {text}."
    return f"Preview. {text}."
