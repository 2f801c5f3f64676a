"""The widgets for images: Segment Image with its own tabs, and Measure Labels."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.events import Event
from qtpy.QtWidgets import QScrollArea

from napari_density.images.files.labels import write_examples
from napari_density.images.teaching.lesson import read_lesson
from napari_density.images.teaching.teach import teach
from napari_density.layers import examples as editing
from napari_density.layers.appearance import OPACITY, get_colouring, mean_colours
from napari_density.layers.examples import Examples
from napari_density.layers.image_source import ImageSource
from napari_density.layers.output_layers import get_outputs
from napari_density.layers.setup import ImageSetup, MeasureSetup
from napari_density.model.errors import InputError
from napari_density.model.image_options import MeasureOptions
from napari_density.model.settings import Settings
from napari_density.widgets import controls
from napari_density.widgets.controls import Fold, Row, button, page
from napari_density.widgets.fields import Choice
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.picker import SourcePicker
from napari_density.widgets.table_tab import GateTab, TableTab
from napari_density.widgets.workbench import Workbench

_OWN = "your examples"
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


class SegmentImage(Workbench[ImageSetup]):
    """Find, measure and gate the objects of an Image layer."""

    title = "Segment Image"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(SourcePicker(napari_viewer, (Image,), "Image"), ImageSetup)
        self.teaching, self.gate, self._leads = TeachTab(self), GateTab(self), False
        self.method_fold = controls.Fold(
            "Method and parameters", "Chosen unless set.", self.methods, self.methods.more
        )
        self.mean_colours = controls.switch(
            "Mean colours", "Paint each cluster in its mean colour."
        )
        self.bar.switches.append(self.mean_colours)
        for signal in (self.mean_colours.changed, self.preview.shown, self.session.outcome_changed):
            signal.connect(self._paint)
        self.session.outcome_changed.connect(self._offer_gate)
        self.lay_out(
            self.method_fold,
            (self.teaching, "Teach", "Outline a few examples, and it finds the rest."),
            (self.gate, "Gate", "Name a class of objects by a threshold on any column."),
        )
        self._offer_gate()

    def refresh(self) -> None:
        super().refresh()
        setup = self.setup
        self.mean_colours.visible = setup.finds_pixels
        self.show_tab(self.teaching, not setup.finds_pixels)
        # The method is out of sight until it leads, as it does for pixels, or is set by hand.
        leads = setup.finds_pixels or (not setup.loaded and setup.has_typed(setup.effective))
        if leads and not self._leads:
            self.method_fold.set_open(True)
        self._leads = leads

    def _offer_gate(self) -> None:
        self.show_tab(self.gate, self.session.outcome is not None)

    def _paint(self) -> None:
        source, last = self.setup.source, self.session.outcome
        if source is None:
            return
        shown = get_outputs(self.picker.layer, "preview").layers(self.viewer)
        tables = [(layer, layer.metadata.get("table")) for layer in shown]
        if last and last.layer is self.picker.layer and last.result.noun == "cluster":
            tables += [(each, last.result.table) for each in last.output.layers(self.viewer)]
        for layer, table in tables:
            is_on = self.mean_colours.value and table is not None
            get_colouring(layer).by_mean(
                layer, mean_colours(table, source.image) if is_on else None
            )
            layer.opacity = 1 if is_on else OPACITY if layer.opacity == 1 else layer.opacity


class TeachTab(QScrollArea):
    """Draw boxes, correct the objects in them, and make the lesson the dock's settings."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench, self._viewer, self.bar = bench, bench.viewer, bench.bar
        self._sources: WeakKeyDictionary[Layer, ImageSource] = WeakKeyDictionary()
        self.add_box = controls.button("Draw a box", _BOX_HELP, self._draw_box)
        self.tools = {
            name: controls.button(name, f"{use} Ctrl+Z undoes it.", partial(self._take_tool, name))
            for name, use in _TOOL_HELP.items()
        }
        for tool in self.tools.values():
            tool.native.setCheckable(True)
        self.teach = controls.button(
            "Teach", "Learn from the boxes of all open images.", self._teach, controls.BOLD
        )
        self.verdict = controls.plain()
        self._earlier: Settings | None = None
        self.save = controls.button(
            "Save examples…", "Write this image's labels and boxes as a TIFF file.", self._save
        )
        self.load = controls.button(
            "Open examples…", "Add saved examples of this image.", self._load
        )
        controls.page(
            controls.heading("1. Choose a typical area"),
            controls.plain("The box starts with the objects of the last run."),
            self.add_box,
            controls.heading("2. Correct every object in the box"),
            controls.row(*self.tools.values()),
            controls.heading("3. Teach, and add boxes where it is wrong"),
            self.teach,
            self.verdict,
            controls.row(self.save, self.load),
            into=self,
        )
        bench.listen_to_mouse(self._on_drag)
        bench.closed.connect(partial(self._take_tool, None))
        self.bar.busy_changed.connect(self.teach.native.setDisabled)

    def _examples(self) -> Examples:
        """Of the chosen image. The layers are added if they are missing."""
        layer, source = self._bench.picker.layer, self._bench.picker.read_source()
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

    def _on_boxes(self, event: Event) -> None:
        outcome = self._bench.session.outcome
        found = outcome and Examples.of(self._viewer, outcome.layer)
        if event.action == "added" and outcome and found and found.boxes is event.source:
            source = self._sources[outcome.layer]
            found.start_last_box_from(source.placed(outcome.result.labels)[0])

    @shows_errors
    def _take_tool(self, chosen: str | None) -> None:
        """A tool holds the mouse until its button is pressed again."""
        for name, tool in self.tools.items():
            tool.native.setChecked(name == chosen and tool.native.isChecked())
        is_held = any(tool.native.isChecked() for tool in self.tools.values())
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

    def _on_drag(self, _viewer: object, event: Event) -> Iterator[None]:
        held = next((name for name, tool in self.tools.items() if tool.native.isChecked()), None)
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
            editing.TOOLS[held](labels, editing.trace_stroke(points, labels.data.shape))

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
        # The examples of a lesson that was loaded are added to. Those taught here are in the boxes.
        if not (loaded := self._bench.setup.loaded) or loaded.name != _OWN:
            self._earlier = (
                loaded.settings if loaded and loaded.settings.resolved.get("lesson") else None
            )
        self._bench.start(
            partial(teach, images, labels, masks, settings=self._earlier, **asked), self._use
        )

    def _measuring_options(self) -> dict[str, Any]:
        """What the form asks to have measured. It holds whichever way the objects are found."""
        setup = self._bench.setup
        asked = setup.name_channels(setup.read_changes(setup.options_kind))
        return {name: asked[name] for name in _MEASURING_OPTIONS if name in asked}

    def _use(self, settings: Settings) -> None:
        self.verdict.value = read_lesson(settings.resolved["lesson"]).summary
        self._bench.setup.load(settings, _OWN)
        self._bench.run()

    @shows_errors
    def _save(self) -> None:
        found = self._examples()
        write = partial(write_examples, found.labels.data.copy(), found.boxes.data)
        self._bench.save_file(f"{found.labels.name}.tif", _FILES, write, "the examples")

    @shows_errors
    def _load(self) -> None:
        if path := controls.ask_file(self, "Open examples", _FILES):
            found = self._examples()
            with found.boxes.events.data.blocker(self._on_boxes):
                found.load(path)


class MeasureLabels(Panel[SourcePicker, MeasureSetup]):
    """Measure and gate the objects of any Labels layer on an Image layer."""

    title = "Measure Labels"
    next_step = "Next: check Table, and press Save results."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(SourcePicker(napari_viewer, (Image,), "Image"), MeasureSetup)
        self.bar.run.text, self.labels, self.nuclei = "Measure", Choice(), Choice()
        self.save = button(
            "Save results…", "Write labels, tables and an overlay.", self.save_results
        )
        self.table, self.gate = TableTab(self), GateTab(self)
        first = page(
            Row("Labels", self.labels, "The objects, which may be painted or from any program."),
            *(self.picker, self.options),
            Row("Nuclei", self.nuclei, "To measure each cell's nucleus and cytoplasm apart."),
            Fold("More options", "These are rarely needed.", self.options.more),
            *(self.save, self.overwrite),
        )
        self.add_tab(first, "Set up", "The labels, the image, and what to measure.")
        self.add_tab(self.table, "Table", "Sort, filter and export the objects.")
        self.add_tab(self.gate, "Gate", "Name a class of objects by a threshold on any column.")
        self.open()

    def list_layers(self, layers: list[Layer]) -> None:
        super().list_layers(layers)
        labelled = [(layer.name, layer) for layer in layers if isinstance(layer, Labels)]
        self.labels.offer(labelled)
        self.nuclei.offer([("None", None), *labelled])
        self.setup.announce()  # the layers that may hold spots

    def run(self) -> None:
        self.after_edits(lambda: None)

    @shows_errors
    def after_edits(self, action: Callable[[], object]) -> None:
        """Nothing tells of edits to the user's own labels, so they are always measured anew."""
        source = self.picker.read_source()
        if self.labels.value is None or not isinstance(source, ImageSource):
            raise InputError("There are no labels to measure. Open or paint a Labels layer.")
        work, then = self.session.plan_measuring(source, self.labels.value, self.nuclei.value)
        self.start_on_layer(work, lambda result: (then(result), action()))
