"""The widgets for images: Segment Image with its own tabs, and Measure Labels."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.events import Event
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QFileDialog, QScrollArea, QWidget

from napari_density.batch.review import Member, list_members
from napari_density.images.files.labels import write_examples
from napari_density.images.teaching.lesson import read_lesson
from napari_density.images.teaching.teach import teach
from napari_density.layers.appearance import OPACITY, get_colouring, mean_colours
from napari_density.layers.examples import TOOLS, Examples, follow_drag
from napari_density.layers.image_source import ImageSource
from napari_density.layers.output_layers import get_outputs
from napari_density.layers.setup import ImageSetup, MeasureSetup
from napari_density.layers.view import find_frame
from napari_density.model.errors import InputError
from napari_density.model.image_options import MeasureOptions
from napari_density.model.settings import Settings
from napari_density.widgets import controls
from napari_density.widgets.fields import Choice
from napari_density.widgets.gate_tab import GateTab
from napari_density.widgets.panel import Panel
from napari_density.widgets.picker import SourcePicker
from napari_density.widgets.table_tab import TableTab
from napari_density.widgets.workbench import Workbench

_OWN = "your examples"
_FILES = "Examples (*.tif *.tiff)"
_NO_MORE = "That was the last file. All corrections are saved."
_RUN_ANEW = "Moving on does not save this new run. Files ▸ Save results… can replace the folder's."
_BOX_HELP = "Drag a box around some twenty whole objects."
_MEASURING_OPTIONS = (*MeasureOptions.model_fields, "exclude_border")


class SegmentImage(Workbench[ImageSetup]):
    """Find, measure and gate the objects of an Image layer."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(SourcePicker(napari_viewer, (Image,), "Image"), ImageSetup)
        self.teaching, self.gate, self._leads = TeachTab(self), GateTab(self), False
        self.correcting = CorrectTab(self)
        self.method_fold = controls.Fold("Method and parameters", "Chosen if unset.", self.methods)
        self.mean_colours = controls.switch("Mean colours", "Fill each cluster with its mean.")
        self.bar.switches.append(self.mean_colours)
        for signal in (self.mean_colours.changed, self.preview.shown, self.session.outcome_changed):
            signal.connect(self._paint)
        self.session.outcome_changed.connect(self.refresh)
        self.lay_out(
            self.method_fold,
            (self.correcting, "Correct", "Mend labels, and step through a folder of results."),
            (self.teaching, "Teach", "Outline a few examples, and it finds the rest."),
            (self.gate, "Gate", "Name a class of objects by a threshold on any column."),
        )

    def refresh(self) -> None:
        super().refresh()
        setup = self.setup
        self.mean_colours.visible = setup.finds_pixels
        self.show_tab(self.teaching, not setup.finds_pixels)
        self.show_tab(self.gate, self.session.outcome is not None)
        # The method is out of sight until it leads, as it does for pixels, or is set by hand.
        leads = setup.finds_pixels or (not setup.loaded and setup.has_typed(setup.effective))
        if leads and not self._leads:
            self.method_fold.set_open(True)
        self._leads = leads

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
            colours = mean_colours(table, source.image) if is_on else None
            get_colouring(layer).paint(layer, "mean", colours)
            layer.opacity = 1 if is_on else OPACITY if layer.opacity == 1 else layer.opacity


class Tools(QWidget):
    """A tool holds the mouse until its button is pressed again, or its tab is left."""

    def __init__(self, bench: Workbench, find_layer: Callable[[], Labels]) -> None:
        super().__init__()
        self._bench, self._find_layer, self.bar = bench, find_layer, bench.bar
        self.held: str | None = None
        self._layer: Labels = None
        button, attempt = controls.button, self.bar.attempt  # these work while labels are measured
        self.buttons = {
            name: button(name, str(tool.__doc__), partial(attempt, self._toggle, name))
            for name, tool in TOOLS.items()
        }
        for each in self.buttons.values():
            each.native.setCheckable(True)
        self.undo = button("Undo", "Ctrl+Z.", lambda: attempt(lambda: find_layer().undo()))
        self.redo = button("Redo", "Ctrl+Shift+Z.", lambda: attempt(lambda: find_layer().redo()))
        rows = controls.row(*self.buttons.values()), controls.row(self.undo, self.redo)
        controls.column(*rows, into=self).layout().setContentsMargins(0, 0, 0, 0)
        bench.listen_to_mouse(self._on_drag)

    def _toggle(self, pressed: str) -> None:
        self.take(None if pressed == self.held else pressed)

    def take(self, chosen: str | None) -> None:
        for button in self.buttons.values():
            button.native.setChecked(False)
        if self.held:
            self._layer.mouse_pan = self._layer.mode == "pan_zoom"  # and not under napari's brush
        self.held = self._layer = None
        if chosen:
            layer = self._layer = self._bench.viewer.layers.selection.active = self._find_layer()
            layer.visible, layer.mode, layer.mouse_pan, self.held = True, "pan_zoom", False, chosen
            self.buttons[chosen].native.setChecked(True)
            self.bar.say(str(TOOLS[chosen].__doc__))

    def hideEvent(self, _event: QEvent) -> None:
        self.take(None)

    def _on_drag(self, _viewer: object, event: Event) -> Iterator[None]:
        viewer, last = self._bench.viewer, self._bench.session.outcome
        active = viewer.layers.selection.active
        is_free = event.button == 1 and not event.modifiers  # napari zooms on a drag with Alt
        if not (self.held and is_free) or (active and active.mode != "pan_zoom"):
            return
        if active is not self._layer:  # as after setting the image's contrast
            self.bar.attempt(self.take, self.held)
        if viewer.dims.ndisplay > 2:
            self.bar.fail("The tools work in the 2-D view. Switch to that.")
        elif self.held and not (layer := self._layer).mouse_pan:
            is_result = last and layer in last.output.layers(viewer)
            source = last.source if last and is_result else self._bench.setup.source
            letters = source.axes.letters if source else ""
            yield from follow_drag(layer, TOOLS[self.held], event, letters)


class CorrectTab(QScrollArea):
    """The tools for any labels, and a folder's results one after another."""

    def __init__(self, bench: SegmentImage) -> None:
        super().__init__()
        self._bench, self._viewer, self.bar = bench, bench.viewer, bench.bar
        self._members, self._review = list[Member](), bench.review
        self._at, self.tools = 0, Tools(bench, self._find_labels)
        self.files = Choice(tooltip="The image to check. Those that the report flags come first.")
        button, self.flags = self.bar.button, controls.plain()
        self.example = button(
            "Use as example", "Teach will learn from all these labels.", bench.teaching.take_result
        )
        self.open = button("Open results…", "The folder that a run wrote to.", self._open)
        self.previous, self.next = (
            button(text, "Save the corrections, and move on.", partial(self._step, step))
            for text, step in (("◂ Previous", -1), ("Next ▸", 1))
        )
        steps = controls.Group(self.previous, self.next, across=True)
        self._stepping = controls.Group(self.files, self.flags, steps)
        self._stepping.visible = False
        controls.page(
            *(controls.heading("The selected labels"), self.tools, self.example),
            *(controls.heading("A folder of results"), self.open, self._stepping),
            into=self,
        )
        self.files.changed.connect(lambda at: self.bar.attempt(self._step, at - self._at))
        self.bar.busy_changed.connect(self.files.native.setDisabled)
        bench.session.outcome_changed.connect(self._show_flags)
        bench.closed.connect(self._review.finish)
        controls.when_gone(self, self._review.finish)

    def _find_labels(self) -> Labels:
        """The selected labels, or else the result's, or else the topmost."""
        last, layers = self._bench.session.outcome, self._viewer.layers
        own = last.output.layers(self._viewer) if last else []
        ranked = layers.selection.active, *own, *reversed(layers)
        layer = next((each for each in ranked if isinstance(each, Labels)), None)
        if layer is None:
            raise InputError("There are no labels to correct. Press Run, or open a Labels layer.")
        if not isinstance(layer.data, np.ndarray):
            raise InputError(f"{layer.name} is not in memory, so it cannot be corrected here.")
        return layer

    def _open(self) -> None:
        latest = self._bench.files.output.line_edit.value
        if folder := QFileDialog.getExistingDirectory(self, "The folder of results", latest):
            self._bench.start(partial(list_members, Path(folder)), self._list)

    def _list(self, members: list[Member]) -> None:
        if not members:
            raise InputError(
                "That folder has no segmented images to step through. Choose the one with their "
                "summary.csv, and run it again if an earlier version wrote it. A run within a "
                "Region cannot be opened."
            )
        titles = (f"{n} of {len(members)}: {m.input.title}" for n, m in enumerate(members, 1))
        with self.files.changed.blocked():
            self.files.offer((title, at) for at, title in enumerate(titles))
        self._members, self._at, self._stepping.visible = members, 0, True
        self._step(0)

    def _step(self, step: int) -> None:
        at, review, held = self._at + step, self._review, self.tools.held
        self._select(self._at)
        review.save()

        def show(loaded: tuple) -> None:
            review.show(self._bench.session, self._members[at], *loaded)
            self._show_flags()
            self.tools.take(held)
            if review.behind:
                self._bench.start(review.follow, lambda _: self.bar.say("Saved the corrections."))

        if 0 <= at < len(self._members):
            self.tools.take(None)
            self._select(at)  # so that a file which does not open can be stepped over
            for layer in self._viewer.layers:
                layer.visible = False
            self._bench.start(self._members[at].load, show)
        else:
            self._bench.start(review.follow, lambda _: self.bar.say(_NO_MORE))

    def _select(self, at: int) -> None:
        self._at = at
        with self.files.changed.blocked():
            self.files.select(at)
        self._show_flags()

    def _show_flags(self) -> None:
        last, review = self._bench.session.outcome, self._review
        flags = self._members[self._at].flags if self._members else {}
        lines = [f"{kind.capitalize()}. {why}" for kind, why in flags.items()]
        is_own = last and last.layer is review.layer
        if last and is_own and review.labels not in last.output.layers(self._viewer):
            lines.append(_RUN_ANEW)
        self.flags.value = "\n".join(lines)


class TeachTab(QScrollArea):
    """Draw boxes, correct the objects in them, and make the lesson the dock's settings."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench, self._viewer, self.bar = bench, bench.viewer, bench.bar
        self._sources: WeakKeyDictionary[Layer, ImageSource] = WeakKeyDictionary()
        button = self.bar.button
        self.add_box = button("Draw a box", _BOX_HELP, self._draw_box)
        self.tools = Tools(bench, lambda: self._examples().labels)
        self.teach = button("Teach", "Learn from every image's boxes.", self._teach, controls.BOLD)
        self.verdict = controls.plain()
        self._earlier: Settings | None = None
        self.save = button("Save examples…", "Write the labels and boxes as a TIFF.", self._save)
        self.load = button("Open examples…", "Add saved examples of this image.", self._load)
        controls.page(
            controls.heading("1. Choose a typical area"),
            controls.plain("The box starts with the objects of the last run."),
            self.add_box,
            controls.heading("2. Correct every object in the box"),
            self.tools,
            controls.heading("3. Teach, and add boxes where it is wrong"),
            self.teach,
            self.verdict,
            controls.row(self.save, self.load),
            into=self,
        )

    def _examples(self) -> Examples:
        """Of the chosen image. The layers are added if they are missing."""
        picker = self._bench.picker
        source = self._sources[picker.layer] = cast(ImageSource, picker.read_source())
        found = Examples.add(self._viewer, source)
        found.boxes.events.data.connect(self._on_boxes)
        return found

    def _draw_box(self) -> None:
        self.tools.take(None)
        boxes = self._examples().boxes
        self._viewer.layers.selection.active = boxes
        boxes.mode = "add_rectangle"
        self.bar.say(_BOX_HELP)

    def _on_boxes(self, event: Event) -> None:
        last = self._bench.session.outcome
        found = last and Examples.of(self._viewer, last.layer)
        if event.action == "added" and last and found and found.boxes is event.source:
            found.start_last_box_from(self._sources[last.layer].placed(last.result.labels)[0])

    def take_result(self) -> None:
        """Make the present result an example as a whole, with its corrections."""
        last = self._bench.session.outcome
        labels = last and last.output.labels_layer(self._viewer)
        if not (last and labels and last.layer in self._viewer.layers):
            raise InputError("There is no image with its labels. Press Run, or open results.")
        self._bench.picker.layers.select(last.layer)
        found, time = self._examples(), last.source.axes.letters[-labels.ndim :].find("T")
        frame = find_frame(self._viewer, last.source).get("frame", 0)
        with found.boxes.events.data.blocker(self._on_boxes):
            found.take_whole(labels.data, time, frame)
        found.labels.visible, self._viewer.layers.selection.active = False, labels
        self.bar.say(f"{last.layer.name} is an example now. Add more, or press Teach in its tab.")

    def _teach(self) -> None:
        self.tools.take(None)
        picker, sources, arrays = self._bench.picker, [], []
        self._sources[picker.layer] = cast(ImageSource, picker.read_source())
        for layer in self._viewer.layers:
            found = Examples.of(self._viewer, layer)
            if isinstance(layer, Image) and found and found.boxes.nshapes:
                sources.append(self._sources.get(layer) or ImageSource.of(layer))
                arrays.append(found.arrays(sources[-1]))
        if not sources:
            raise InputError("Draw a box first, and correct the objects in it.")
        labels, masks = zip(*arrays, strict=True)
        images, asked = [each.image for each in sources], self._measuring_options()
        # The examples of a lesson that was loaded are added to. Those taught here are in the boxes.
        if not (loaded := self._bench.setup.loaded) or loaded.name != _OWN:
            is_lesson = loaded and loaded.settings.resolved.get("lesson")
            self._earlier = loaded.settings if loaded and is_lesson else None
        work = partial(teach, images, labels, masks, settings=self._earlier, **asked)
        self._bench.start(work, self._use)

    def _measuring_options(self) -> dict[str, Any]:
        """What the form asks to have measured. It holds whichever way the objects are found."""
        setup = self._bench.setup
        asked = setup.name_channels(setup.read_changes(setup.options_kind))
        return {name: asked[name] for name in _MEASURING_OPTIONS if name in asked}

    def _use(self, settings: Settings) -> None:
        self.verdict.value = read_lesson(settings.resolved["lesson"]).summary
        self._bench.setup.load(settings, _OWN)
        self._bench.run()

    def _save(self) -> None:
        found = self._examples()
        write = partial(write_examples, found.labels.data.copy(), found.boxes.data)
        self._bench.save_file(f"{found.labels.name}.tif", _FILES, write, "the examples")

    def _load(self) -> None:
        if path := controls.ask_file(self, "Open examples", _FILES):
            found = self._examples()
            with found.boxes.events.data.blocker(self._on_boxes):
                found.load(path)


class MeasureLabels(Panel[SourcePicker, MeasureSetup]):
    """Measure and gate the objects of any Labels layer on an Image layer."""

    next_step = "Next: check Table, and press Save results."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(SourcePicker(napari_viewer, (Image,), "Image"), MeasureSetup)
        self.bar.run.text, self.labels, self.nuclei = "Measure", Choice(), Choice()
        self.save = self.bar.button("Save results…", "Write labels and tables.", self.save_results)
        self.table, self.gate = TableTab(self), GateTab(self)
        first = controls.page(
            controls.Row("Labels", self.labels, "The objects: painted, or from any program."),
            *(self.picker, self.options),
            controls.Row("Nuclei", self.nuclei, "To measure nucleus and cytoplasm apart."),
            controls.Fold("More options", "These are rarely needed.", self.options.more),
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

    def after_edits(self, action: Callable[[], object]) -> None:
        """Nothing tells of edits to the user's own labels, so they are always measured anew."""
        source = cast(ImageSource, self.picker.read_source())
        if self.labels.value is None:
            raise InputError("There are no labels to measure. Open or paint a Labels layer.")
        work, then = self.session.plan_measuring(source, self.labels.value, self.nuclei.value)
        self.start_on_layer(work, lambda result: (then(result), action()))
