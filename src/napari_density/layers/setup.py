"""What a dock's form holds, and the request that it makes. The form itself only shows this."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from napari.layers import Labels, Layer, Points
from psygnal import Signal

from napari_density.images.job import calibrate_settings
from napari_density.images.targets import TARGET_OPTIONS, TARGETS
from napari_density.layers.image_source import ImageSource, find_split_channels
from napari_density.layers.point_source import PointSource
from napari_density.layers.running import Picked, Request
from napari_density.layers.source import Source
from napari_density.methods import METHODS, method_named
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions, MeasureOptions
from napari_density.model.parameters import Parameters
from napari_density.model.picture import ALL_CHANNELS, nuclear_channel
from napari_density.model.point_options import FeatureOptions, PointOptions
from napari_density.model.settings import Options, Settings
from napari_density.model.units import conversion, round_digits
from napari_density.points.clustering.labelling import carry_counts_over, rescale_point_settings
from napari_density.running.plan import Plan, make_plan

OptionsT = TypeVar("OptionsT", bound=Options)
SourceT = TypeVar("SourceT", bound=Source)
Values = dict[str, Any]
"""Parameters by name. A field whose text cannot be read holds the `InputError` that says why."""
Choices = list[tuple[str, Any]]

_TYPED_DIGITS = 12  # so that 0.3 µm becomes 300 nm, not 300.00000000000006
_CHANNEL_FIELDS = {"channel": "All", "nuclei": "None", "spots": "None"}
_NEEDS = {
    "frame": ("time", "time_window", "frame_interval", "blinking", "blink_distance", "dark_time"),
    "channel": ("by_channel",),
    "z": ("z_radius",),
}


class Loaded(NamedTuple):
    """Saved settings that are in force."""

    settings: Settings
    name: str
    start: Values
    """The fields as loading left them. Only what differs from these is asked for anew."""
    kept: Values
    """What a run takes from the settings."""
    banner: str
    may_rescale: bool


class Setup(Generic[OptionsT, SourceT]):
    """The picked layer, the method and the options. A subclass says which a layer has use for."""

    changed = Signal()
    noted = Signal()
    """`chosen` is new, and the request is as it was."""
    noticed = Signal(str)
    options_kind: type[OptionsT]
    leading: ClassVar[Collection[str]] = ()
    """The options that a newcomer sees."""
    fixed: ClassVar[Collection[str]] = ()
    """The parameters that the task sets itself."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers, self.picked = layers, Picked()
        self.source: SourceT | None = None
        self.method: type[Method] | None = None
        """None leaves the choice to the run."""
        self.typed: defaultdict[type[Parameters], Values] = defaultdict(dict)
        self.loaded: Loaded | None = None
        self.chosen: Settings | None = None
        """Those of the latest run, for as long as they hold."""
        self._unit: str | None = None
        self._surprise: type[Method] | None = None
        """The method that a run chose, where it was not the usual one."""

    @property
    def held(self) -> OptionsT:
        """The options as they stand, unchecked."""
        typed = {n: v for n, v in self.typed[self.options_kind].items() if v is not None}
        return self.options_kind.model_construct(**typed)

    @property
    def automatic(self) -> type[Method]:
        """The method that a run would take if it were given none, as far as is known."""
        if self.loaded:
            return method_named(self.loaded.settings.method)
        return self._surprise or method_named(self.held.default_method)

    @property
    def is_method_known(self) -> bool:
        """Whether `automatic` is certain. Points may get another until they have been run."""
        return bool(self.chosen or self.loaded or self.has_typed(self.automatic))

    @property
    def effective(self) -> type[Method]:
        return self.method or self.automatic

    def has_typed(self, method: type[Method]) -> bool:
        typed = self.typed[method]
        return any(typed.get(d.name) not in (None, d.default) for d in method.declarations())

    def find_unused(self) -> Collection[str]:
        """The options that the source has no use for as the form stands."""
        return ()

    def list_choices(self) -> dict[str, Choices]:
        """The titles and values that an option can take, where only the data know them."""
        return {}

    def list_units(self) -> dict[str, str]:
        return self.source.units() if self.source else {}

    def read_changes(self, kind: type[Parameters], start: Values | None = None) -> Values:
        """The values that differ from `start`, or else from the defaults."""
        start = start or {declared.name: declared.default for declared in kind.declarations()}
        return {name: value for name, value in self._read(kind).items() if value != start[name]}

    def _read(self, kind: type[Parameters]) -> Values:
        """Every parameter. One that is empty, or that these data have no use for, is default."""
        unused, values = self.find_unused() if kind is self.options_kind else self.fixed, {}
        for declared in kind.declarations():
            value = None if declared.name in unused else self.typed[kind].get(declared.name)
            if isinstance(value, InputError):
                raise InputError(str(value))
            values[declared.name] = declared.default if value is None else value
        return values

    def request(self) -> Request:
        """What the form asks for. An `InputError` says what is wrong with it."""
        kind, saved = self.effective, self.loaded.settings if self.loaded else None
        start = self.loaded.start if self.loaded else None
        options = self.read_changes(self.options_kind, start)
        parameters = self.read_changes(kind, start if kind is self.automatic else None)
        if saved and (emptied := [n for n, v in (options | parameters).items() if v is None]):
            saved = saved.with_values(dict.fromkeys(emptied))
        options = {name: value for name, value in options.items() if value is not None}
        self.options_kind(**options)
        method = kind(**parameters) if self.method or parameters else None
        return Request(method, self.name_channels(options), saved)

    def name_channels(self, options: Values) -> Values:
        """Options as settings keep them, from what their fields hold."""
        return options

    def edit(self, kind: type[Parameters], values: Mapping[str, object]) -> None:
        before = self.held
        self.typed[kind].update(values)
        if self.held.default_method != before.default_method:
            self.chosen = self._surprise = None
        self._follow_edit(before)
        self.announce()

    def choose_method(self, method: type[Method] | None) -> None:
        self.method = method
        self.announce()

    def set_parameters(self, method: type[Method], values: Mapping[str, object]) -> None:
        """Set some parameters of a method, and turn to it if another is in effect."""
        self.method = self.method if method is self.effective else method
        self.edit(method, values)

    def note_chosen(self, settings: Settings) -> None:
        """Keep what a run chose, to show it in the fields that were left empty."""
        if settings.unit == self._unit and not self.loaded:
            self.chosen, is_usual = settings, settings.method == self.held.default_method
            if self.method is None:
                self._surprise = None if is_usual else method_named(settings.method)
            self.noted.emit()

    def load(self, settings: Settings, name: str) -> None:
        """Use saved settings. What was asked for is typed in, and what was chosen shown in grey."""
        unit = self._unit if self.source else settings.unit
        plan = make_plan(self.options_kind, unit, None, {}, settings)
        asked = make_plan(self.options_kind, unit, None, {}, settings.reusing("requested"))
        self.method, self._unit, self.chosen = type(plan.method), unit, None
        self.typed[self.options_kind] = self._number_channels(dict(asked.options))
        self.typed[self.method] = dict(asked.method)
        self._drop_unoffered()
        start, offer = self._read(self.options_kind) | self._read(self.method), self._remark(plan)
        banner = " ".join([f"Using the settings of {name}.", *offer])
        kept = dict(plan.options) | dict(plan.method)
        self.loaded = Loaded(settings, name, start, kept, banner, bool(offer))
        self.announce()

    def forget(self) -> None:
        """Leave everything to the data."""
        self.loaded = self.chosen = self.method = self._surprise = None
        self.typed.clear()
        self._choose_channel()
        self.announce()

    def turn_to(self, picked: Picked, source: SourceT | None, is_sized: bool = False) -> None:
        """Follow the picker. `is_sized` says that the change is a pixel size typed in."""
        before, self.picked, self.source, self.chosen = self.picked, picked, source, None
        if self._surprise and not self.has_typed(self._surprise):
            self._surprise = None
        if source is not None:
            self._follow_source(before, source)
            old, self._unit = self._unit, source.unit
            if self.loaded:
                self._load_again(self.loaded, old == source.unit, is_sized)
            elif old != source.unit:
                self._convert_lengths(old, source.unit)
        self.announce()

    def announce(self) -> None:
        self._drop_unoffered()
        self.changed.emit()

    def _drop_unoffered(self) -> None:
        typed = self.typed[self.options_kind]
        for name, choices in self.list_choices().items():
            if not any(value == typed.get(name) for _, value in choices):
                typed[name] = None

    def _convert_lengths(self, old: str | None, new: str | None) -> None:
        reset = []
        for kind, typed in self.typed.items():
            for declared in kind.declarations():
                value = typed.get(declared.name)
                if declared.quantity == "length" and isinstance(value, int | float) and value:
                    try:
                        value *= conversion(old, new)
                        typed[declared.name] = round_digits(value, _TYPED_DIGITS)
                    except InputError:
                        del typed[declared.name]
                        reset.append(declared.title)
        if reset:
            self.noticed.emit(
                f"This layer is in {new or 'pixels'}, not {old or 'pixels'}, so these were reset: "
                f"{', '.join(reset)}."
            )

    def _load_again(self, loaded: Loaded, same_unit: bool, is_sized: bool) -> None:
        """The same settings on another layer, with what was edited since if the unit allows."""
        try:
            edited = self.request()
            saved, source = edited.settings or loaded.settings, self.source
            if is_sized and source and source.unit and not saved.unit:
                before = (saved.sampling.spacing or (1.0,))[-1]
                saved = calibrate_settings(saved, source.unit, source.pixel_length / before)
            self.load(saved, loaded.name)
        except InputError as error:
            if loaded.settings.resolved.get("lesson"):  # it may not be saved yet
                self.loaded = loaded._replace(
                    banner=f"The lesson of {loaded.name} does not fit this layer. Change the layer "
                    "or its pixel size, or press Forget."
                )
            else:
                self.forget()
                self.noticed.emit(f"The settings of {loaded.name} were set aside. {error}")
            return
        if same_unit:
            self.typed[self.options_kind].update(self._number_channels(edited.options))
            if edited.method:
                self.method = type(edited.method)
                self.typed[self.method].update(edited.method.model_dump(exclude_unset=True))

    def _follow_source(self, before: Picked, source: SourceT) -> None:
        """Adapt the options to other data."""

    def _follow_edit(self, before: OptionsT) -> None:
        """Adapt the options to one that has changed."""

    def _choose_channel(self) -> None:
        """Start on the likeliest channel."""

    def _number_channels(self, options: Values) -> Values:
        """Options as their fields hold them."""
        return options

    def _remark(self, plan: Plan[OptionsT]) -> tuple[str, ...]:
        """The offer to rescale loaded settings for this layer, if there is one."""
        return ()


class ImageSetup(Setup[ImageOptions, ImageSource]):
    """A microscopist thinks in diameters, so the options lead. Channels are held by number."""

    options_kind = ImageOptions
    leading = (
        *("find", "channel", "nuclei", "diameter"),
        *("colour_radius", "position", "sensitivity", "splitting", "track"),
    )
    fixed = frozenset(name for method in METHODS.values() for name in method.on_pixels)
    is_method_known = True
    _names: tuple[str, ...] = ()

    @property
    def finds_pixels(self) -> bool:
        return TARGETS[self.held.find].labels_rows

    def find_unused(self) -> set[str]:
        held, image = self.held, self.source.image if self.source else None
        channels = image is not None and image.n_channels > 1
        used = dict.fromkeys(_CHANNEL_FIELDS, channels) | {
            "stain": image is not None and "S" in image.axes and held.channel is None,
            "track": image is not None and image.n_frames > 1,
            "nucleus_diameter": channels and held.nuclei is not None,
            "diameter": not (self.finds_pixels and self.effective.radius_parameter),
        }
        used["spots"] &= held.find != "spots" and not self.finds_pixels
        used["ring"] = used["exclude_border"] = not self.finds_pixels
        used["spot_diameter"] = used["spot_sensitivity"] = used["spots"] and held.spots is not None
        of_others = TARGET_OPTIONS - TARGETS[held.find].own_options
        return {*of_others, *(name for name in used if not used[name])}

    def list_choices(self) -> dict[str, Choices]:
        channels = [(name, number) for number, name in enumerate(self._names)]
        return {field: [(unset, None), *channels] for field, unset in _CHANNEL_FIELDS.items()}

    def name_channels(self, options: Values) -> Values:
        """A channel goes by its name where it has one, since other files may order them otherwise.

        A layer that was split off is named too, or all the channels of a file would be used.
        """
        names, layer = self._names, self.picked.layer
        if len(names) == 1 and not self.loaded and find_split_channels(self.layers, layer):
            options = options | {"channel": 0}
        chosen = {f: options[f] for f in _CHANNEL_FIELDS if options.get(f) is not None}
        options = options | {f: names[n] for f, n in chosen.items() if names[n] != str(n)}
        is_open = not (self.loaded or self.finds_pixels or chosen.keys() & {"channel", "nuclei"})
        if is_open and len(names) > 1 and nuclear_channel(names) is not None:
            options["channel"] = ALL_CHANNELS  # left unset, it would mean the nuclear stain
        return options

    def _number_channels(self, options: Values) -> Values:
        numbers = {ALL_CHANNELS: None} | {name: number for number, name in enumerate(self._names)}
        named = (field for field in _CHANNEL_FIELDS if options.get(field) in numbers)
        return options | {field: numbers[options[field]] for field in named}

    def _follow_source(self, before: Picked, source: ImageSource) -> None:
        typed, old, self._names = self.typed[ImageOptions], self._names, source.image.channel_names
        if self.picked.channels:
            if not before.channels:
                self._choose_channel()
        elif self._names != old and not self.loaded:
            named = {f: old[typed[f]] for f in _CHANNEL_FIELDS if typed.get(f) is not None}
            typed.update(self._number_channels(named))
            self._choose_channel()
        self._drop_unoffered()

    def _choose_channel(self) -> None:
        """The nuclear stain, or the layer itself if others were ticked. Pixels take them all."""
        typed, names = self.typed[ImageOptions], self._names
        if self.finds_pixels:
            typed["channel"] = None
        elif self.picked.channels:
            typed["channel"] = 0
        else:
            typed[_nuclear_field(self.held)] = nuclear_channel(names) if len(names) > 1 else None

    def _follow_edit(self, before: ImageOptions) -> None:
        held, typed, nuclear = self.held, self.typed[ImageOptions], nuclear_channel(self._names)
        if (held.find, held.channel) != (before.find, before.channel):
            self.chosen = None
        if self.loaded:
            return
        old, new = _nuclear_field(before), _nuclear_field(held)
        if old != new and nuclear is not None and typed.get(old) == nuclear:
            typed[old], typed[new] = None, nuclear
        if TARGETS[before.find].labels_rows != self.finds_pixels:
            self._choose_channel()


def _nuclear_field(options: ImageOptions) -> str:
    """Cells are found in another channel than their nuclei."""
    return "nuclei" if "nuclei" in TARGETS[options.find].own_options else "channel"


class PointSetup(Setup[PointOptions, PointSource]):
    """An analyst thinks in the method's own terms, so those lead."""

    options_kind = PointOptions
    leading = ("diameter",)

    def find_unused(self) -> set[str]:
        held, has = self.held, self.source.has if self.source else lambda _: False
        used = {
            "time_window": held.time == "window",
            "frame_interval": has("track"),
            "blinking": not has("track"),
            "pair_distance": held.pair_correlation,
            "count_by": self.picked.region is not None or held.count_by is not None,
            "xy_radius": self.effective.radius_parameter is None,
        }
        lacking = {name for role, names in _NEEDS.items() if not has(role) for name in names}
        return lacking | {name for name in used if not used[name]}

    def list_choices(self) -> dict[str, Choices]:
        names = self.source.features.select_dtypes(exclude="floating") if self.source else ()
        return {"count_by": [("Nothing", None), *((str(name), name) for name in names)]}

    def list_units(self) -> dict[str, str]:
        used = self.loaded.settings if self.loaded else self.chosen
        blinking = self.held.blinking or (used and used.resolved.get("blinking"))
        return super().list_units() | ({"count": "molecules"} if blinking == "merge" else {})

    def request(self) -> Request:
        if (held := self._read(PointOptions))["time"] == "window" and not held["time_window"]:
            raise InputError("Type a Time window: how many frames apart neighbours may be.")
        return super().request()

    def rescale(self) -> None:
        """Adapt the counts of the loaded settings to this many rows."""
        if self.loaded and self.source and (rows := len(self.source.data)):
            rescaled = rescale_point_settings(self.loaded.settings, rows)
            self.load(rescaled, f"{self.loaded.name}, rescaled to {rows:,} rows")

    def _remark(self, plan: Plan[PointOptions]) -> tuple[str, ...]:
        rows = len(self.source.data) if self.source else 0
        return carry_counts_over(plan, rows, rescale=False)[1]


class MeasureSetup(Setup[MeasureOptions, ImageSource]):
    """Spots may be those of a channel, or of any Points or Labels layer."""

    options_kind = MeasureOptions
    leading = ("ring", "spots", "track")

    def find_unused(self) -> Collection[str]:
        return () if self.source and self.source.image.n_frames > 1 else ("track",)

    def list_choices(self) -> dict[str, Choices]:
        names = self.source.image.channel_names if self.source else ()
        spots: Choices = [("None", None), *((f"Channel {name}", name) for name in names)]
        layers = (each for each in reversed(self.layers) if isinstance(each, Points | Labels))
        return {"spots": spots + [(layer.name, layer) for layer in layers]}


class FeatureSetup(Setup[FeatureOptions, Source]):
    options_kind = FeatureOptions
    leading = ("scaling",)

    def find_unused(self) -> Collection[str]:
        return ("columns",)  # they are ticked in the picker
