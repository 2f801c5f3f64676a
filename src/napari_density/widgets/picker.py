"""Choosing a layer, and how it is to be read."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf, isnan

from magicgui.widgets import LineEdit
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Shapes
from napari.utils.events import Event
from psygnal import Signal

from napari_density.layers.appearance import MADE_HERE
from napari_density.layers.axes import MOST_AXES, read_axes, set_pixel_size, show_to_scale
from napari_density.layers.image_source import can_be_channel, find_split_channels, read_sizes
from napari_density.layers.running import AnySource, Picked
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, nuclear_channel
from napari_density.model.units import is_length
from napari_density.widgets.controls import Fold, Group, Row, plain, tip
from napari_density.widgets.fields import Choice, Number, Ticks
from napari_density.widgets.run_bar import add_controls

_ROLES_HELP = "A letter for each axis, such as TYX: T is time, C channels and Z depth."
_CHANNELS_HELP = "Layers to measure as channels of this image."
_READ_AGAIN = {
    *("name", "data", "paint", "features", "axis_labels", "units"),
    *("scale", "translate", "rotate", "shear", "affine"),
}


class PixelSize(Group):
    """The width of a pixel and, for a stack, its z step. Those in force are shown in grey."""

    def __init__(self) -> None:
        self.across = tip(Number("The pixel size", "", narrow=True), "The width of a pixel.")
        self.depth = tip(Number("The z step", "", narrow=True), "The distance between planes.")
        self._known: dict[str, float] = {}
        self._axes, self.unit, self._z = "YX", "µm", plain("z")
        super().__init__(self.across, self._z, self.depth, across=True)

    def show_sizes(self, layer: Image, letters: str) -> None:
        image = read_sizes(layer, letters + "S" * layer.rgb)[0]
        unit, is_stack = image.unit if is_length(image.unit) else None, image.shape_zyx[0] > 1
        sizes = zip(SPACE, image.spacing_zyx, strict=True)
        known = self._known = {axis: size for axis, size in sizes if unit and not isnan(size)}
        self._axes, self.unit = "ZYX" if is_stack else "YX", unit or "µm"
        for field, axis in (self.across, "X"), (self.depth, "Z"):
            field.show_chosen(None, f"{known[axis]:.4g}" if axis in known else "not given")
        self._z.visible = self.depth.visible = is_stack

    def read_typed(self) -> dict[str, float] | None:
        """The size along each axis, or None if nothing new was typed."""
        typed = {"Z": self.depth.value, "Y": self.across.value, "X": self.across.value}
        typed = {axis: typed[axis] for axis in self._axes if typed[axis] is not None}
        if not all(0 < size < inf for size in typed.values()):
            raise InputError("The pixel size must be greater than 0.")
        sizes = self._known | typed
        if typed and not set(self._axes) <= sizes.keys():
            raise InputError("Type both the pixel size and the z step.")
        return {axis: sizes[axis] for axis in self._axes} if typed else None


class Picker(Group):
    """A layer of the viewer, the topmost first."""

    picked = Signal(object, object, bool)
    """The arguments of `Setup.turn_to`, whenever the layer or the way to read it has changed."""

    def __init__(self, viewer: ViewerModel, kinds: tuple[type[Layer], ...], title: str) -> None:
        # napari hands plugins a proxy, under which a layer is not itself from one look to the next.
        self.viewer: ViewerModel = getattr(viewer, "__wrapped__", viewer)
        self._kinds, self.layers, self.about = kinds, Choice(), plain(style="font-style: italic")
        self._watched: list[Layer] = []
        self.first_row = Row(title, self.layers, "The layer to work on.")
        super().__init__(self.first_row, self.about)
        self.layers.changed.connect(self._on_layer)

    @property
    def layer(self) -> Layer | None:
        return self.layers.value

    def suits(self, layer: Layer) -> bool:
        return isinstance(layer, self._kinds) and MADE_HERE not in layer.metadata

    def start_on(self, layer: Layer) -> None:
        """Pick a layer, or among the channels that it was split from, the nuclear stain."""
        candidates = [layer, *find_split_channels(self.viewer.layers, layer)]
        self.layers.select(candidates[nuclear_channel([each.name for each in candidates]) or 0])

    def list_layers(self, layers: list[Layer]) -> None:
        """Offer those that suit. With none, it lets go of every layer."""
        self.layers.offer((layer.name, layer) for layer in layers if self.suits(layer))

    def refresh(self) -> None:
        """Read the layer again, since it or the way of reading it has changed."""

    def _on_layer(self) -> None:
        self.refresh()

    def _watch(self, layers: list[Layer | None]) -> None:
        for layer in self._watched:
            layer.events.disconnect(self._on_layer_event)
        self._watched = [layer for layer in layers if layer is not None]
        for layer in self._watched:
            layer.events.connect(self._on_layer_event)

    def _on_layer_event(self, event: Event) -> None:
        # napari reports "adding" first, and "added" once it is done.
        if event.type in _READ_AGAIN and not str(getattr(event, "action", "")).endswith("ing"):
            self.refresh()


class SourcePicker(Picker):
    """The layer, the roles of its axes, its pixel size and level, more channels and the region."""

    def __init__(self, viewer: ViewerModel, kinds: tuple[type[Layer], ...], title: str) -> None:
        super().__init__(viewer, kinds, title)
        self.level, self.region, self.channels = Choice(), Choice(), Ticks(_CHANNELS_HELP)
        self.axes, self.pixel_size, self._is_read = LineEdit(), PixelSize(), False
        self._size_row = Row("Pixel size", self.pixel_size, "It sets the layer's scale.")
        self._axes_row = Row("Axes", self.axes, _ROLES_HELP)
        self._level_row = Row("Level", self.level, "The level of the pyramid, and its size.")
        self._channels_row = Row("Other channels", self.channels, _CHANNELS_HELP)
        region = Row("Region", self.region, "Work only inside the shapes or labels of a layer.")
        rows = self._size_row, self._axes_row, self._level_row, self._channels_row, region
        title = "Pixel size, channels and region" if Image in kinds else "Region and axes"
        self.details = Fold(title, "How the layer is read.", *rows)
        self.append(self.details)
        for field in self.pixel_size.across, self.pixel_size.depth:
            field.box.editingFinished.connect(self._on_pixel_size)
        self.axes.native.editingFinished.connect(self.refresh)
        for control in (self.level, self.channels, self.region):
            control.changed.connect(self.refresh, max_args=0)

    @property
    def value(self) -> Picked:
        level, channels = self.level.value or 0, tuple(self.channels.value)
        return Picked(
            self.layer, self.axes.value.strip() or None, level, channels, self.region.value
        )

    def read_source(self) -> AnySource:
        """The layer as it is now. An `InputError` says what stands in the way."""
        self._take_pixel_size()
        return self._read(self.value)

    def _read(self, picked: Picked) -> AnySource:
        if picked.layer is None:
            what = "Open an image" if Image in self._kinds else "Import a table of points"
            raise InputError(f"{what}, or try File ▸ Open Sample ▸ Density Clustering.")
        return picked.read()

    def list_layers(self, layers: list[Layer]) -> None:
        before = self.value
        super().list_layers(layers)
        marks = [
            (layer.name, layer)
            for layer in layers
            if isinstance(layer, Shapes | Labels) and layer.metadata.get(MADE_HERE) != "preview"
        ]
        self.region.offer([("Everywhere", None), *marks])
        self._list_channels()
        self._show_to_scale()
        if before.channels != self.value.channels or not self._is_read:
            self.refresh()

    def _list_channels(self) -> None:
        others = self.viewer.layers if isinstance(self.layer, Image) else []
        fitting = [each for each in others if self.suits(each) and can_be_channel(each, self.layer)]
        self.channels.offer((layer.name, layer) for layer in fitting)
        self._channels_row.visible = bool(fitting)

    def _on_layer(self) -> None:
        self.axes.value, self.pixel_size.across.value, self.pixel_size.depth.value = "", None, None
        self._show_to_scale()
        shapes = self.layer.level_shapes if self.layer is not None and self.layer.multiscale else []
        with self.level.changed.blocked():
            self.level.offer(
                (f"{n}: {' × '.join(map(str, own[-2:]))}", n) for n, own in enumerate(shapes)
            )
            self.level.select(0)
        self.refresh()

    def _read_letters(self) -> str:
        return read_axes(self.layer, self.value.axes).letters

    def _show_to_scale(self) -> None:
        if isinstance(layer := self.layer, Image) and layer in self.viewer.layers:
            with suppress(InputError), self._unwatched():
                show_to_scale(self.viewer, layer, self._read_letters())

    def _on_pixel_size(self) -> None:
        try:
            self._take_pixel_size()
        except InputError as error:
            self.about.value = str(error)

    def _take_pixel_size(self) -> None:
        if isinstance(layer := self.layer, Image) and (sizes := self.pixel_size.read_typed()):
            self.pixel_size.across.value = self.pixel_size.depth.value = None
            with self._unwatched():
                letters = self._read_letters()
                set_pixel_size(self.viewer, layer, letters, sizes, self.pixel_size.unit)
            self.refresh(is_sized=True)

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        """Scale and units change in turn, and no form should see one without the other."""
        watched = self._watched
        self._watch([])
        try:
            yield
        finally:
            self._watch(watched)

    def refresh(self, is_sized: bool = False) -> None:
        layer, source = self.layer, None
        self._list_channels()
        self._watch([layer, self.region.value, *self.channels.value])
        if layer is not None:
            with suppress(InputError):
                self.axes.native.setPlaceholderText(letters := self._read_letters())
                if isinstance(layer, Image):
                    self.pixel_size.show_sizes(layer, letters)
        picked = self.value
        try:
            source = self._read(picked._replace(region=None))  # which may be half drawn
            within = "" if picked.region is None else f", within {picked.region.name}"
            self.about.value = source.describe() + within
        except InputError as error:
            self.about.value = add_controls(str(error))
        if layer is not None and source is None:
            self.details.set_open(True)
        self._is_read = source is not None
        self._axes_row.visible = layer is not None and 2 < layer.ndim <= MOST_AXES
        self._level_row.visible = len(self.level) > 0
        self._size_row.visible = isinstance(layer, Image)
        self._size_row.show_unit(self.pixel_size.unit)
        self.picked.emit(picked, source, is_sized)
