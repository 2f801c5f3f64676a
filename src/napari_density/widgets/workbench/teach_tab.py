"""Outlining a few examples, and teaching by them."""

from collections.abc import Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from napari.layers import Image, Layer
from qtpy.QtWidgets import QScrollArea

from napari_density.images.teaching.lesson import read_lesson
from napari_density.layers import examples as editing
from napari_density.layers.examples import Examples
from napari_density.layers.image_source import ImageSource
from napari_density.model.errors import InputError
from napari_density.model.settings import Settings
from napari_density.pipeline.segmentation.teaching import teach
from napari_density.widgets.controls.dialogs import ask_file, ask_new_file, file_stem
from napari_density.widgets.controls.layout import button, heading, page, plain, row
from napari_density.widgets.panel import shows_errors
from napari_density.widgets.workbench import Workbench

_FILES = "Examples (*.tif *.tiff)"
_TOOL_HELP = {
    "Delete": "Click an object, or drag over several.",
    "Merge": "Drag from one object to the next.",
    "Split": "Draw a line across an object.",
}


class TeachTab(QScrollArea):
    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench, self._viewer, self.bar = bench, bench.viewer, bench.bar
        self._sources: WeakKeyDictionary[Layer, ImageSource] = WeakKeyDictionary()
        self.add_box = button("Draw a box", "Drag it around some twenty objects.", self._draw_box)
        self.tools = {
            name: button(
                name, f"{_TOOL_HELP[name]} Ctrl+Z undoes it.", partial(self._take_tool, name)
            )
            for name in editing.TOOLS
        }
        for tool in self.tools.values():
            tool.setCheckable(True)
        self.paint = button("Paint new", "Paint an object that is missing.", self._paint)
        self.teach = button("Teach", "Learn from the boxes of all open images.", self._teach)
        self.teach.setStyleSheet("QPushButton {font-weight: bold; padding: 6px}")
        self.verdict = plain()
        self.save = button("Save examples…", "Those of this image, as one TIFF file.", self._save)
        self.load = button("Open examples…", "Take up saved examples of this image.", self._load)
        page(
            heading("1. Choose a place"),
            plain("It starts with the objects of the last run."),
            self.add_box,
            heading("2. Correct every object in the box"),
            row(*self.tools.values(), self.paint),
            heading("3. Teach, and add boxes where it still errs"),
            self.teach,
            self.verdict,
            row(self.save, self.load),
            into=self,
        )
        bench.listen_to_mouse(self._on_drag)
        bench.closed.connect(partial(self._take_tool, None))
        self.bar.busy_changed.connect(self.teach.setDisabled)

    def _examples(self) -> Examples:
        """Of the chosen image. The layers are added if they are missing."""
        layer, source = self._bench.picker.layer, self._bench.picker.source()
        if layer is None or not isinstance(source, ImageSource):
            raise InputError("Choose an image in the tab Set up.")
        self._sources[layer] = source
        found = Examples.add(self._viewer, source)
        found.boxes.events.data.connect(self._on_boxes)
        return found

    @shows_errors
    def _draw_box(self) -> None:
        self._take_tool(None)
        boxes = self._examples().boxes
        self._viewer.layers.selection.active = boxes
        boxes.mode = "add_rectangle"

    def _on_boxes(self, event: Any) -> None:
        outcome = self._bench.outcome
        found = outcome and Examples.of(self._viewer, outcome.layer)
        if event.action == "added" and outcome and found and found.boxes is event.source:
            source = self._sources[outcome.layer]
            found.start_last_box_from(source.placed(outcome.result.labels)[0])

    @shows_errors
    def _take_tool(self, chosen: str | None) -> None:
        """A tool holds the mouse until its button is pressed again."""
        for name, tool in self.tools.items():
            tool.setChecked(name == chosen and tool.isChecked())
        is_held = any(tool.isChecked() for tool in self.tools.values())
        if is_held:
            labels = self._viewer.layers.selection.active = self._examples().labels
            labels.mode = "pan_zoom"
            self.bar.say(_TOOL_HELP[str(chosen)])
        for layer in self._viewer.layers:
            if (found := Examples.of(self._viewer, layer)) and found.labels.mode == "pan_zoom":
                found.labels.mouse_pan = not is_held

    def _on_drag(self, _viewer: Any, event: Any) -> Iterator[None]:
        held = [name for name, tool in self.tools.items() if tool.isChecked()]
        layer = self._bench.picker.layer
        found = layer is not None and Examples.of(self._viewer, layer)
        if (
            held
            and found
            and self._viewer.layers.selection.active is found.labels
            and found.labels.mode == "pan_zoom"
        ):
            points = [found.labels.world_to_data(event.position)]
            yield
            while event.type == "mouse_move":
                points.append(found.labels.world_to_data(event.position))
                yield
            editing.TOOLS[held[0]](
                found.labels, editing.stroke_through(points, found.labels.data.shape)
            )

    @shows_errors
    def _paint(self) -> None:
        self._take_tool(None)
        labels = self._viewer.layers.selection.active = self._examples().labels
        editing.start_painting(labels)

    @shows_errors
    def _teach(self) -> None:
        self._take_tool(None)
        self._examples()
        sources, arrays = [], []
        for layer in self._viewer.layers:
            if (
                isinstance(layer, Image)
                and (found := Examples.of(self._viewer, layer))
                and found.boxes.nshapes
            ):
                sources.append(self._sources.get(layer) or ImageSource.of(layer))
                arrays.append(found.arrays(sources[-1]))
        if not sources:
            raise InputError("Draw a box first, and correct the objects in it.")
        labels, masks = zip(*arrays, strict=True)
        self.bar.start(lambda: teach([each.picture for each in sources], labels, masks), self._use)

    def _use(self, settings: Settings) -> None:
        self.verdict.setText(read_lesson(settings.resolved["lesson"]).summary)
        self._bench.setup.load(settings, "your examples")
        self._bench.run()

    @shows_errors
    def _save(self) -> None:
        found = self._examples()
        if path := ask_new_file(
            self, "Save examples", f"{file_stem(found.labels.name)}.tif", _FILES
        ):
            found.save(path)
            self.bar.say(f"Saved {path.name}.")

    @shows_errors
    def _load(self) -> None:
        if path := ask_file(self, "Open examples", _FILES):
            found = self._examples()
            with found.boxes.events.data.blocker(self._on_boxes):
                found.load(path)
