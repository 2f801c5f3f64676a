"""Outlining a few examples, and teaching by them."""

from collections.abc import Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from napari.layers import Image, Layer
from qtpy.QtWidgets import QScrollArea

from napari_density.images.teaching.lesson import read_lesson
from napari_density.images.teaching.teach import teach
from napari_density.layers import examples as editing
from napari_density.layers.examples import Examples
from napari_density.layers.image_source import ImageSource
from napari_density.model.errors import InputError
from napari_density.model.image_options import MeasureOptions
from napari_density.model.settings import Settings
from napari_density.model.whole_files import reading
from napari_density.widgets.controls.dialogs import ask_file, ask_new_file, file_stem
from napari_density.widgets.controls.layout import button, heading, page, plain, row
from napari_density.widgets.panel import shows_errors
from napari_density.widgets.workbench import Workbench

_FILES = "Examples (*.tif *.tiff)"
_BOX_HELP = "Drag a box around some twenty whole objects."
_MEASURING_OPTIONS = (*MeasureOptions.model_fields, "exclude_border")
_PAINT = "Paint"
_TOOL_HELP = {
    "Delete": "Click an object, or drag over several.",
    "Merge": "Drag from one object to the next.",
    "Split": "Draw a line across an object.",
    _PAINT: "Each stroke paints a new object. One that starts on an object adds to it.",
}


class TeachTab(QScrollArea):
    """Draw boxes, correct the objects in them, and make the lesson the dock's settings."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench, self._viewer, self.bar = bench, bench.viewer, bench.bar
        self._sources: WeakKeyDictionary[Layer, ImageSource] = WeakKeyDictionary()
        self.add_box = button("Draw a box", _BOX_HELP, self._draw_box)
        self.tools = {
            name: button(name, f"{use} Ctrl+Z undoes it.", partial(self._take_tool, name))
            for name, use in _TOOL_HELP.items()
        }
        for tool in self.tools.values():
            tool.setCheckable(True)
        self.teach = button("Teach", "Learn from the boxes of all open images.", self._teach)
        self.teach.setStyleSheet("QPushButton {font-weight: bold; padding: 6px}")
        self.verdict = plain()
        self.save = button(
            "Save examples…", "Write this image's labels and boxes as a TIFF file.", self._save
        )
        self.load = button("Open examples…", "Add saved examples of this image.", self._load)
        page(
            heading("1. Choose a typical area"),
            plain("The box starts with the objects of the last run."),
            self.add_box,
            heading("2. Correct every object in the box"),
            row(*self.tools.values()),
            heading("3. Teach, and add boxes where it is wrong"),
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
        self.bar.say(_BOX_HELP)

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
            labels.mode = "paint" if chosen == _PAINT else "pan_zoom"
            self.bar.say(_TOOL_HELP[str(chosen)])
        for layer in self._viewer.layers:
            if found := Examples.of(self._viewer, layer):
                if not is_held and found.labels.mode == "paint":
                    found.labels.mode = "pan_zoom"
                if found.labels.mode == "pan_zoom":
                    found.labels.mouse_pan = not is_held

    def _on_drag(self, _viewer: Any, event: Any) -> Iterator[None]:
        held = next((name for name, tool in self.tools.items() if tool.isChecked()), None)
        layer = self._bench.picker.layer
        found = layer is not None and Examples.of(self._viewer, layer)
        if not (held and found and self._viewer.layers.selection.active is found.labels):
            return
        labels = found.labels
        points = [labels.world_to_data(event.position)]
        if held == _PAINT:
            if labels.mode == "paint":  # napari tells the viewer of a press before the layer
                editing.start_stroke(labels, points[0])
        elif labels.mode == "pan_zoom":
            yield
            while event.type == "mouse_move":
                points.append(labels.world_to_data(event.position))
                yield
            editing.TOOLS[held](labels, editing.stroke_through(points, labels.data.shape))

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
        images, asked = [each.image for each in sources], self._measuring_options()
        self.bar.start(lambda: teach(images, labels, masks, **asked), self._use)

    def _measuring_options(self) -> dict[str, Any]:
        """What the form asks to have measured. It holds whichever way the objects are found."""
        asked = self._bench.setup.named(self._bench.setup.options.changes())
        return {name: asked[name] for name in _MEASURING_OPTIONS if name in asked}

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
            with reading(self._bench.list_inputs()):
                found.save(path)
            self.bar.say(f"Saved {path.name}.")

    @shows_errors
    def _load(self) -> None:
        if path := ask_file(self, "Open examples", _FILES):
            found = self._examples()
            with found.boxes.events.data.blocker(self._on_boxes):
                found.load(path)
