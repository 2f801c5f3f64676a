"""The public call on napari layers, and the request that a dock makes of it."""

from collections.abc import Sequence
from dataclasses import replace
from pprint import pformat
from textwrap import indent
from typing import Any, NamedTuple

from napari.layers import Image, Layer, Points, Tracks

from napari_density.images.targets import TARGETS
from napari_density.layers.appearance import LayerData
from napari_density.layers.image_source import ImageSource
from napari_density.layers.output_layers import protect
from napari_density.layers.point_source import PointSource
from napari_density.layers.source import Source
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.results import Result
from napari_density.model.settings import Settings
from napari_density.model.whole_files import FilePath

AnySource = ImageSource | PointSource


def run(
    layer: Layer,
    settings: Settings | FilePath | None = None,
    *,
    method: Method | str | None = None,
    axes: str | None = None,
    level: int = 0,
    channels: Sequence[Image] = (),
    region: Layer | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> list[LayerData]:
    """Segment an Image layer, or cluster a Points or Tracks layer, as the widgets do. Needs no Qt.

    Parameters
    ----------
    layer
        Lengths are in its `units`, as its `scale` and `affine` give them.
    settings
        Those of an earlier run, or their file. Other arguments win over them.
    method
        A method such as ``nd.DBSCAN()``, or its name.
    axes
        A letter for each axis of the layer, from T, C, Z, Y and X. Unset, they are read from its
        axis labels, units and file.
    level
        The level of a multiscale image; 0 is the finest.
    channels
        Further Image layers, which are measured as channels of `layer`.
    region
        A Shapes or Labels layer that marks where to work.
    progress
        Called with the share done and the present step. Return False to cancel.
    **options
        Further keywords of `segment` or `cluster`.

    Returns
    -------
    list of LayerDataTuple
        Labels for an image; for points, Labels of the clusters' footprints and Points in their
        colours. The `metadata` of each holds the `table`, `settings` and `summary`.

    Examples
    --------
    >>> from napari.layers import Image, Layer
    >>> image = Image(nd.read_image("sample_images/nuclei_2d.tif").data, scale=(0.4, 0.4))
    >>> labels = Layer.create(*nd.run(image)[0])
    """
    source = Picked(layer, axes, level, tuple(channels), region).read()
    target = TARGETS.get(options.get("find", ""))
    if channels and settings is None and not (target and target.labels_rows):
        options.setdefault("channel", layer.name)
    with reporting(progress):
        return run_and_draw(source, method=method, settings=settings, **options)[1]


def run_and_draw(source: Source, **keywords: Any) -> tuple[Result, list[LayerData]]:
    """The one way from a source to what the viewer shows."""
    with stage("Reading the layer", 0, 0.95):
        result = source.ask(type(source).call, **keywords)
        result = replace(result, notes=(*result.notes, *source.axes.notes()))
    with stage("Drawing", 0.95, 1):
        return result, source.layers(result)


class Picked(NamedTuple):
    """A layer and how it is to be read."""

    layer: Layer = None
    axes: str | None = None
    level: int = 0
    channels: tuple[Image, ...] = ()
    region: Layer | None = None

    def read(self) -> AnySource:
        """What the layer holds now, for a run that may come later."""
        layer, axes, level, channels, region = self
        if region is not None:
            protect(region)
        if isinstance(layer, Image):
            return ImageSource.of(layer, axes=axes, level=level, channels=channels, region=region)
        if not isinstance(layer, Points | Tracks):
            kind = type(layer).__name__
            raise InputError(f"Choose an Image, Points or Tracks layer, not {kind}.")
        if level or channels:
            raise InputError("level and channels are for Image layers.")
        return PointSource.of(layer, axes=axes, region=region)


class Request(NamedTuple):
    """A method and options. With `settings`, they hold only what was changed since loading."""

    method: Method | None
    options: dict[str, Any]
    settings: Settings | None = None

    @property
    def parameters(self) -> dict[str, Any]:
        """Those that were set on the method."""
        return self.method.model_dump(exclude_unset=True) if self.method else {}

    def keywords(self) -> dict[str, Any]:
        saved = {"settings": self.settings} if self.settings else {}
        return {"method": self.method, **saved, **self.options}

    def write_python(self, source: Source, picked: Picked) -> str:
        """The code for this run: on the file if the source has one, else on the viewer's layer."""
        keywords = {name: repr(value) for name, value in self.options.items()}
        if self.method:
            values = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
            keywords = {"method": f"nd.{type(self.method).__name__}({values})"} | keywords
        lines = ["import napari_density as nd", ""]
        if self.settings:
            saved = pformat(self.settings.model_dump(mode="json"), sort_dicts=False)
            lines.append(f"settings = nd.Settings.model_validate(\n{indent(saved, '    ')}\n)")
            keywords["settings"] = "settings"
        reading = {name: repr(value) for name, value in source.reading.items()}
        if source.path is None or source.region is not None:
            taken = {name: _spell(value) for name, value in picked._asdict().items() if value}
            lines.append(_call("layers = nd.run", taken.pop("layer"), taken | keywords))
        elif source.task == "segment":
            lines.append(_call("result = nd.segment", repr(str(source.path)), reading | keywords))
        else:
            lines.append(_call("points = nd.read_points", repr(str(source.path)), reading))
            lines.append(_call("result = nd.cluster", "points", keywords))
        return "\n".join(lines) + "\n"


def _spell(value: object) -> str:
    """A value as code, with layers as napari's console knows them."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spell, value))}]"
    return f"viewer.layers[{value.name!r}]" if isinstance(value, Layer) else repr(value)


def _call(start: str, first: str, keywords: dict[str, str]) -> str:
    arguments = [first, *(f"{name}={code}" for name, code in keywords.items())]
    return f"{start}(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"
