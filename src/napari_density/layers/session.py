"""A dock's state without Qt: its latest result, and the work that makes, follows and saves it.

Its choices also carry over to a folder of files. What cannot be carried over is refused.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points, Shapes
from psygnal import Signal

from napari_density.batch import review
from napari_density.batch.calls import cluster_files, segment_files
from napari_density.batch.inputs import channel_in, find_inputs, group_by_pattern
from napari_density.images.files import list_scenes, read_image
from napari_density.images.files.labels import write_labels
from napari_density.images.inputs import load_image
from napari_density.images.job import calibrate_settings
from napari_density.images.measure import WAS_MASK, measure, remeasure
from napari_density.layers import measuring
from napari_density.layers.appearance import IN_CLASS, LayerData, colour_clusters, get_colouring
from napari_density.layers.image_source import ImageSource
from napari_density.layers.output_layers import OutputLayers, get_outputs
from napari_density.layers.point_source import PointSource
from napari_density.layers.running import AnySource, run_and_draw
from napari_density.layers.setup import Setup
from napari_density.layers.source import show_as_numbered_outlines
from napari_density.layers.view import find_frame, show_channel
from napari_density.model.errors import InputError
from napari_density.model.gates import rename_channels
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import Picture, as_picture, middle_window
from napari_density.model.progress import report, stage
from napari_density.model.results import Result
from napari_density.model.settings import Reuse, Settings
from napari_density.model.whole_files import reading, stem
from napari_density.points.files.regions import write_region
from napari_density.running.task import Input
from napari_density.tasks import SEGMENT

_CHANNEL_OPTIONS = "channel", "nuclei", "spots"
_COMPARED = 512  # pixels along Y and X, in the middle of the image

Step = tuple[Callable[[], object], Callable[[Any], object]]
"""Work for another thread, which holds no widget, and what to do with its answer on this."""


class Outcome(NamedTuple):
    """A result, the layer and source that it was made from, and the layers that show it."""

    layer: Layer
    source: AnySource
    result: Result
    output: OutputLayers

    def save(self, folder: Path, name: str, *, overwrite: bool) -> list[Path]:
        """Write the files of `nd.save_results` and with them the region, all or none."""
        source, image = self.source, None
        if isinstance(source, ImageSource):
            image = load_image(source.image, None, None, None)

        def add_region(result: Result, drafts: Path) -> Result:
            if source.region is not None and image is not None:
                mask = image.lay(source.arguments()[1]["mask"], "mask", is_mask=True)
                mask = as_picture(replace(mask, data=(mask.data != 0).astype(np.uint8)))
                write_labels(mask, drafts / "mask.tif", drafts / "mask.ome.zarr", mask.data.dtype)
            elif source.region is not None:
                ending = write_region(source.arguments()[1]["region"], drafts / "region").name
                named = {"region_file": str((folder / f"{name}_{ending}").absolute())}
                return replace(result, settings=result.settings.with_values(named))
            return result

        with reading(self.result, image):
            return review.save(self.result, image, folder / name, overwrite, add=add_region)


class Session:
    """What one dock asks for, and what it got."""

    outcome_changed = Signal()
    painted = Signal()

    def __init__(self, viewer: ViewerModel, setup: Setup) -> None:
        self.viewer, self.setup = viewer, setup
        self.outcome: Outcome | None = None
        self._class, self._coloured, self._frame = "", list[Labels](), dict[str, int]()

    def set_outcome(self, outcome: Outcome | None) -> None:
        """Make this the result that the tabs show and save."""
        self.outcome = outcome
        self._recolour()
        self.outcome_changed.emit()

    def show_class(self, name: str) -> None:
        """Colour the objects by the gate of this name, if there is one."""
        if name != self._class:
            self._class = name
            self._recolour()

    def follow_frame(self, _event: object) -> None:
        """Where ids recur from frame to frame, an id's colour is that in the frame on screen."""
        last = self.outcome
        if last and self._frame and find_frame(self.viewer, last.source) != self._frame:
            self._recolour()

    def _recolour(self) -> None:
        last, before, classes, tracks = self.outcome, self._coloured, None, None
        recurred, self._coloured, self._frame = bool(self._frame), [], {}
        if last and isinstance(result := last.result, ImageResult):
            rows, self._coloured = result.table, last.output.layers(self.viewer)
            if not rows["label"].is_unique:
                self._frame = find_frame(self.viewer, last.source)
                rows = rows[rows["frame"] == self._frame["frame"]]
            if self._class in [gate.name for gate in result.gates]:
                classes = dict.fromkeys(rows["label"][rows[self._class]], IN_CLASS)
            if result.tracks is not None:
                colours = colour_clusters(rows["track"].to_numpy())
                tracks = dict(zip(rows["label"], colours, strict=True))
        for layer in {*before} - {*self._coloured}:
            get_colouring(layer).paint(layer, "class", None)
            if recurred:  # those colours hold for one frame, and nothing will follow it now
                get_colouring(layer).paint(layer, "track", None)
        for layer in self._coloured:
            get_colouring(layer).paint(layer, "class", classes)
            get_colouring(layer).paint(layer, "track", tracks)

    def drop_deleted(self) -> None:
        """Let go of a result once none of its layers is left."""
        last, viewer = self.outcome, self.viewer
        if last and not (last.layer in viewer.layers or last.output.layers(viewer)):
            self.set_outcome(None)

    def plan_run(self, source: AnySource, keep: bool) -> Step:
        """Segment or cluster the picked layer. With `keep`, earlier layers stay as they are."""
        picked, keywords = self.setup.picked, self.setup.request().keywords()

        def show(answer: tuple[Result, list[LayerData]]) -> None:
            (result, layers), layer = answer, picked.layer
            output = get_outputs(layer, "result")
            if isinstance(source, PointSource):
                self._show_rendering(layer, source)
            is_kept = keep or self._read_edits() is not None or output.differ_in_kind(layers)
            self.show(Outcome(layer, source, result, output), layers, picked.channels, is_kept)
            if isinstance(picked.region, Shapes):
                show_as_numbered_outlines(picked.region)
            if isinstance(layer, Points):
                layer.visible = False  # or hidden noise would show through from it
            if layer is self.setup.picked.layer:
                self.setup.note_chosen(result.settings)

        return partial(run_and_draw, source, **keywords), show

    def show(
        self, outcome: Outcome, made: list[LayerData], channels: Sequence[Image], keep: bool
    ) -> None:
        """Put a result's layers into the viewer, and make it the dock's."""
        (layer, source, result, output), viewer = outcome, self.viewer
        outlines = isinstance(result, ImageResult) and result.noun != "cluster"
        output.show(viewer, made, keep=keep, outlines=outlines)
        output.on_edit.connect(self.painted, unique=True)
        if isinstance(source, ImageSource) and isinstance(result, ImageResult):
            measuring.show_parts(viewer, layer, source, result)
            show_channel(viewer, source, [layer, *channels], result.settings)
        self.set_outcome(outcome)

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

        return partial(source.ask, partial(measure, labels), **keywords), show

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

        return work, show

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


def plan_settings(setup: Setup, source: AnySource | None, reuse: Reuse) -> Callable[[], Settings]:
    """Work that gives the form's settings, with what is left open chosen on the source."""
    request = setup.request()
    saved, is_edited = request.settings, bool(request.parameters or request.options)
    if saved and saved.method == setup.effective.name and not is_edited:
        return lambda: saved.reusing(reuse)
    if source is not None:
        return lambda: source.ask(type(source).estimate, **request.keywords()).reusing(reuse)
    if saved:
        raise InputError("To change loaded settings, open a layer that they can be tried on.")
    typed = _record_typed(setup, None)
    return lambda: typed


def plan_folder(
    setup: Setup,
    source: AnySource | None,
    inputs: Path,
    output: Path,
    *,
    share: bool,
    reuse: Reuse,
    pattern: str | None,
    **passed: Any,
) -> Callable[[], Any]:
    """Work that runs a folder as the command line would, and gives its `BatchResult`.

    With `share`, every file gets the sizes that were estimated on the source.
    """
    picked, request, task = setup.picked, setup.request(), setup.options_kind.task
    if picked.level:
        raise InputError("Files are segmented at their finest level. Choose that as the Level.")
    typed = _record_typed(setup, source)
    estimated = plan_settings(setup, source, reuse) if share or request.settings else None
    declared = *setup.options_kind.declarations(), *setup.effective.declarations()
    lengths = [typed.requested.get(each.name) for each in declared if each.quantity == "length"]
    # Settings say which unit a length is in, so that it is converted or refused. But they must name
    # the method, which for points only the run knows.
    as_settings = estimated or (source and any(lengths) and (task == "segment" or request.method))
    layers = [] if picked.layer is None else [picked.layer, *picked.channels]
    opened_from = {layer.name: layer.source.path for layer in layers}

    def work() -> object:
        with stage("Choosing the settings", 0, 0.02):
            settings, keywords = estimated() if estimated else typed, dict[str, Any]()
            if isinstance(source, ImageSource):
                files = partial(find_inputs, SEGMENT, [inputs], output)
                settings, keywords = _fit_to_files(source, settings, files, opened_from, pattern)
            elif source is not None:
                needs_unit = source.region or (any(lengths) and not as_settings)
                keywords = source.reading | ({"unit": source.unit} if needs_unit else {})
            if source is not None and source.region is not None:
                keywords |= source.arguments()[1]
        if as_settings:
            keywords["settings"] = settings
        else:
            options = settings.requested.keys() - request.parameters.keys()
            keywords |= {"method": request.method} | {n: settings.requested[n] for n in options}
        call = segment_files if task == "segment" else cluster_files
        with stage("Listing the files", 0.02, 1):
            return call(inputs, output, pattern=pattern, **passed, **keywords)

    return work


def _record_typed(setup: Setup, source: AnySource | None) -> Settings:
    request = setup.request()
    return Settings(
        task=setup.options_kind.task,
        method=setup.effective.name,
        unit=source.unit if source else None,
        requested=request.options | request.parameters,
    )


def _fit_to_files(
    source: ImageSource,
    settings: Settings,
    list_files: Callable[[], list[Input]],
    opened_from: Mapping[str, str | None],
    pattern: str | None,
) -> tuple[Settings, dict[str, Any]]:
    """The settings with their channels named as the files do it, and the keywords to read them.

    `opened_from` has the file of each layer by its name.
    """
    own, reading = source.image, dict(source.reading)
    if "C" in source.axes.letters or "S" in own.axes or (source.path and not pattern):
        return settings, reading
    asked = settings.requested.get("channel")
    alone = {"channel": 0} if own.n_channels == 1 else {}
    named = [channel_in(Path(path or ""), pattern) for path in opened_from.values()]
    files = list_files()
    if pattern and all(named):
        counts = {len(each.channels) for each in group_by_pattern(files, pattern, by_channel=True)}
        if asked is None and not alone and max(counts, default=0) > own.n_channels:
            raise InputError("All channels count here; the files have more. Open and tick them.")
        names = dict(zip(own.channel_names, named, strict=True))
        return _rename_channels(settings.with_values(alone), own, names, {}), reading
    found = _find_likeliest_file(source.name, files, opened_from[source.name])
    if found is None or found[1].n_channels == own.n_channels == 1:
        return settings.with_values({"channel": None} if asked == source.name else {}), reading
    path, whole = found
    if whole.n_channels == 1:
        raise InputError(
            f"{path.name} holds one channel, so the Other channels would be missing. Under Names, "
            "say how each channel's files are named, such as {well}_w{channel}.tif, or untick them."
        )
    if alone and asked not in (None, source.name):  # settings that were made on files
        if asked not in whole.channel_names:
            return settings, reading
    else:
        numbers = _identify_channels(own, whole)
        is_part = asked is None and 1 < own.n_channels != whole.n_channels
        unknown = [name for name in own.channel_names if name not in numbers]
        if is_part or unknown:
            raise InputError(
                f"{path.name} has {whole.n_channels} channels, and it is not clear which of them "
                f"{(unknown or [source.name])[0]} stands for. Open one of the files without "
                "splitting it, choose its Channel under Set up, and run the folder again."
            )
        names = {name: whole.channel_names[number] for name, number in numbers.items()}
        settings = _rename_channels(settings.with_values(alone), own, names, numbers)
    # Splitting also loses the unit. Unless the user gave the layer one, the files' own is used.
    if own.unit or not whole.unit:
        return settings, {"spacing": own.spacing, "unit": own.unit}
    if not settings.unit:
        factor = whole.spacing_zyx[-1] / own.spacing_zyx[-1]
        settings = calibrate_settings(settings, whole.unit, factor)
    return settings, {}


def _identify_channels(own: Picture, whole: Picture) -> dict[str, int]:
    """The file's number for each layer that is clearly one of its channels.

    napari keeps no record of a split layer's channel, so one without its name goes by its pixels.
    """
    names = whole.channel_names
    numbers = {name: names.index(name) for name in own.channel_names if name in names}
    if len(numbers) < own.n_channels and own.shape_zyx == whole.shape_zyx:
        stored = _read_middle(whole)
        for name, pixels in zip(own.channel_names, _read_middle(own), strict=True):
            same = [i for i, channel in enumerate(stored) if np.array_equal(channel, pixels, True)]
            if len(same) == 1:
                numbers[name] = same[0]
    return numbers


def _rename_channels(
    settings: Settings, own: Picture, names: dict[str, Any], numbers: dict[str, int]
) -> Settings:
    """Options take a channel's number where only its pixels told it, and gates its name."""
    values: dict[str, Any] = {}
    for option in _CHANNEL_OPTIONS:
        if (asked := settings.requested.get(option)) is not None:
            name = own.channel_names[asked] if isinstance(asked, int) else asked
            values[option] = name if names.get(name, name) == name else (numbers or names)[name]
    if gate := settings.requested.get("gate"):
        values["gate"] = rename_channels(gate, names)
    if levelled := settings.resolved.get("level_names"):
        resolved = settings.resolved | {"level_names": [names.get(n, n) for n in levelled]}
        settings = settings.model_copy(update={"resolved": resolved})
    return settings.with_values(values)


def _find_likeliest_file(
    name: str, files: list[Input], opened_from: str | None
) -> tuple[Path, Picture] | None:
    """The layer's own file, else the one that it is named after, else the first that opens."""
    paths = [each.path for each in files]
    paths.sort(key=lambda path: -len(stem(path)) * name.startswith(stem(path)))
    for path in [Path(opened_from), *paths] if opened_from else paths:
        report()
        with suppress(InputError, IndexError):
            return path, read_image(path, series=list_scenes(path)[0].series)
    return None


def _read_middle(image: Picture) -> np.ndarray:
    """Every channel of a part of the first frame's middle plane."""
    depth, *sides = image.shape_zyx
    plane = slice(depth // 2, depth // 2 + 1)
    return image.read(0, (plane, *middle_window(sides, [_COMPARED] * 2)))
