"""A dock's state without Qt: its latest result, and the work that makes, follows and saves it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points, Shapes
from psygnal import Signal

from napari_density.images.files.labels import write_labels
from napari_density.images.inputs import load_image
from napari_density.images.measure import WAS_MASK, measure, remeasure
from napari_density.io.outputs import Outputs, list_drafts
from napari_density.layers import measuring
from napari_density.layers.appearance import LayerData
from napari_density.layers.image_source import ImageSource
from napari_density.layers.output_layers import OutputLayers, get_outputs
from napari_density.layers.point_source import PointSource
from napari_density.layers.running import AnySource, run_and_draw
from napari_density.layers.setup import Setup
from napari_density.layers.source import show_as_numbered_outlines
from napari_density.layers.view import show_channel
from napari_density.model.errors import InputError
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import as_picture
from napari_density.model.results import Result
from napari_density.model.whole_files import reading
from napari_density.points.files.regions import write_region
from napari_density.tasks import TASKS


class Step(NamedTuple):
    """Work for another thread, which holds no widget, and what to do with its answer on this."""

    work: Callable[[], object]
    then: Callable[[Any], object]


class Outcome(NamedTuple):
    """A result, the layer and source that it was made from, and the layers that show it."""

    layer: Layer
    source: AnySource
    result: Result
    output: OutputLayers

    def save(self, folder: Path, name: str, *, overwrite: bool) -> list[Path]:
        """Write the files of `nd.save_results` and with them the region, all or none."""
        result, source, outputs = self.result, self.source, Outputs(folder, name)
        image = None
        if isinstance(source, ImageSource):
            image = load_image(source.image, None, None, None)
        with reading(result, image), outputs.drafted(None, overwrite) as drafts:
            if source.region is not None and image is not None:
                mask = image.lay(source.arguments()[1]["mask"], "mask", is_mask=True)
                mask = as_picture(replace(mask, data=(mask.data != 0).astype(np.uint8)))
                write_labels(mask, drafts / "mask.tif", drafts / "mask.ome.zarr", mask.data.dtype)
            elif source.region is not None:
                ending = write_region(source.arguments()[1]["region"], drafts / "region").name
                named = {"region_file": str(outputs.path(ending).absolute())}
                result = replace(result, settings=result.settings.with_values(named))
            TASKS[result.settings.task].write(result, image, drafts, ())
            return [outputs.path(ending) for ending in list_drafts(drafts)]


class Session:
    """What one dock asks for, and what it got."""

    outcome_changed = Signal()
    painted = Signal()

    def __init__(self, viewer: ViewerModel, setup: Setup) -> None:
        self.viewer, self.setup = viewer, setup
        self.outcome: Outcome | None = None

    def set_outcome(self, outcome: Outcome | None) -> None:
        """Make this the result that the tabs show and save."""
        self.outcome = outcome
        self.outcome_changed.emit()

    def drop_deleted(self) -> None:
        """Let go of a result once none of its layers is left."""
        last, viewer = self.outcome, self.viewer
        if last and not (last.layer in viewer.layers or last.output.layers(viewer)):
            self.set_outcome(None)

    def plan_run(self, source: AnySource, keep: bool) -> Step:
        """Segment or cluster the picked layer. With `keep`, earlier layers stay as they are."""
        picked, keywords = self.setup.picked, self.setup.request().keywords()

        def show(answer: tuple[Result, list[LayerData]]) -> None:
            (result, layers), layer, viewer = answer, picked.layer, self.viewer
            output = get_outputs(layer, "result")
            if isinstance(source, PointSource):
                self._show_rendering(layer, source)
            is_kept = keep or self._read_edits() is not None or output.differ_in_kind(layers)
            outlines = isinstance(result, ImageResult) and result.noun != "cluster"
            output.show(viewer, layers, keep=is_kept, outlines=outlines)
            output.on_edit.connect(self._on_edit)
            if isinstance(source, ImageSource) and isinstance(result, ImageResult):
                measuring.show_parts(viewer, layer, source, result)
                show_channel(viewer, source, [layer, *picked.channels], result.settings)
            if isinstance(picked.region, Shapes):
                show_as_numbered_outlines(picked.region)
            if isinstance(layer, Points):
                layer.visible = False  # or hidden noise would show through from it
            self.set_outcome(Outcome(layer, source, result, output))
            if layer is self.setup.picked.layer:
                self.setup.note_chosen(result.settings)

        return Step(lambda: run_and_draw(source, **keywords), show)

    def _show_rendering(self, layer: Layer, source: PointSource) -> None:
        """The rendered image goes right above the points that it shows, so under any result."""
        output, layers = get_outputs(layer, "rendering"), self.viewer.layers
        if source.rendering is not None and layer in layers:
            is_new = not output.layers(self.viewer)
            output.show(self.viewer, [source.rendering])
            if is_new:
                layers.move(len(layers) - 1, layers.index(layer) + 1)
                self.viewer.canvas.overlays.scale_bar.visible = True

    def plan_measuring(self, source: ImageSource, layer: Labels, nuclei: Labels | None) -> Step:
        """Measure the objects of any Labels layer."""
        labels = measuring.read_labels(source, layer)
        keywords = self.setup.read_changes(self.setup.options_kind)
        if isinstance(keywords.get("spots"), Layer):
            keywords["spots"] = measuring.read_spots(source, keywords["spots"])
        if nuclei is not None:
            keywords["nuclei"] = measuring.read_labels(source, nuclei)

        def show(result: ImageResult) -> None:
            if WAS_MASK in result.notes:  # its own pixels do not tell the objects apart
                output = get_outputs(layer, "parts")
                output.show(self.viewer, source.layers(result))
            else:
                measuring.describe_objects(layer, result)
                output = OutputLayers(layer)
            measuring.show_parts(self.viewer, layer, source, result)
            self.set_outcome(Outcome(layer, source, result, output))

        return Step(lambda: source.ask(partial(measure, labels), **keywords), show)

    def plan_remeasuring(self) -> Step | None:
        """Bring the table up to date with what was painted on the labels, if anything was."""
        last, labels = self.outcome, self._read_edits()
        if last is None or labels is None or not isinstance(result := last.result, ImageResult):
            return None
        last.output.edited, source = True, cast(ImageSource, last.source)

        def work() -> ImageResult:
            image, where = source.arguments()
            return remeasure(result, labels, image, where.get("mask"))

        def show(measured: ImageResult) -> None:
            if self.outcome and self.outcome.result is result:
                self._replace_result(last, measured)
                measuring.show_parts(self.viewer, last.layer, source, measured)

        return Step(work, show)

    def refuse_edited_points(self) -> None:
        last = self.outcome
        if last and isinstance(last.source, PointSource) and last.output.edited:
            raise InputError(
                "The layers of these clusters were edited, and their table cannot follow that. "
                "Edit the points that were clustered, or use a Region, and press Run again."
            )

    def gate(self, text: str) -> None:
        """Ask for these gates, and class the present result by them at once."""
        self.setup.edit(self.setup.options_kind, {"gate": text})
        if (last := self.outcome) and isinstance(last.result, ImageResult):
            self._replace_result(last, last.result.gated(text))

    def _replace_result(self, last: Outcome, result: ImageResult) -> None:
        for layer in last.output.layers(self.viewer):
            measuring.describe_objects(layer, result)
        self.set_outcome(last._replace(result=result))

    def _read_edits(self) -> np.ndarray | None:
        """A copy of the labels on screen, if they differ from the result's."""
        last = self.outcome
        layer = last.output.labels_layer(self.viewer) if last else None
        if last is None or layer is None or not isinstance(last.source, ImageSource):
            return None
        labels = last.source.labels_in(layer.data)
        return None if np.array_equal(labels, last.result.labels) else labels.copy()

    def _on_edit(self, _event: object) -> None:
        self.painted.emit()
