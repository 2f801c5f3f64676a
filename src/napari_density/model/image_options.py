"""The options of `measure`, and those of `segment`, which include them."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import field_validator

from napari_density.model.gates import parse_gates
from napari_density.model.parameters import Declaration, parameter
from napari_density.model.settings import Options, Task

Stain = Literal["none", "any", "haematoxylin", "eosin", "dab"]

_ALL, _SIZES = ("all",), ("smoothing", "min_diameter", "method")


class MeasureOptions(Options):
    """What to measure beyond each object's shape and intensity."""

    ring: float | None = parameter(
        None,
        "Ring",
        "Also measure a band of this width around each object, such as the cytoplasm around a "
        "nucleus, and the ratio of the two. A band overlaps no object and no other band.",
        quantity="length",
        unset="none",
        gt=0,
    )
    background: float | None = parameter(
        None,
        "Background",
        "The pixel value where there is no cell, such as the camera's offset, which ratios leave "
        "out. Unset, each channel's is that of the darkest unlabelled parts of the frame.",
        advanced=True,
    )
    spots: int | str | None = parameter(
        None,
        "Count spots in",
        "The channel whose spots to count in each object, by name or by number from 0.",
        unset="none",
    )
    spot_diameter: float | None = parameter(
        None,
        "Spot diameter",
        "The width of a typical spot among those that are counted.",
        quantity="length",
        advanced=True,
        gt=0,
    )
    spot_sensitivity: float = parameter(
        0.5, "Spot sensitivity", "Higher counts fainter spots.", advanced=True, ge=0, le=1
    )
    track: bool = parameter(
        False,
        "Track over time",
        "Follow the objects of a time-lapse from frame to frame, through divisions and gaps of up "
        "to two frames.",
    )
    gate: str = parameter(
        "",
        "Gate",
        "Name a class of objects by a threshold on any column, as in "
        "'positive: mean_intensity_Ki67 > 500'. Separate several gates with semicolons.",
        advanced=True,
    )

    @field_validator("spots", "channel", "nuclei", mode="before", check_fields=False)
    @classmethod
    def _make_channel_plain(cls, value: object) -> object:
        return int(value) if isinstance(value, np.integer) else value

    @field_validator("gate")
    @classmethod
    def _readable_gates(cls, text: str) -> str:
        parse_gates(text)
        return text


class ImageOptions(MeasureOptions):
    """What to find in an image. None means "estimate it"."""

    task: ClassVar[Task] = "segment"

    find: Literal["objects", "cells", "spots", "pixels", "regions", "taught"] = parameter(
        "objects",
        "What to find",
        "objects: nuclei and other blobs. cells: whole cells, stained or unstained. "
        "spots: foci and FISH spots. pixels: clusters of pixels by position and colour, with "
        "the noise left out. regions: areas of like colour that cover the image. "
        "taught: what your own examples showed.",
        outdates=_ALL,
    )
    channel: int | str | None = parameter(
        None,
        "Channel",
        'The channel to segment on, by name or by number from 0. "all" uses them together. Unset, '
        "a channel named for a nuclear stain gives the nuclei, or else all are used together. "
        "Every channel is measured.",
        outdates=_ALL,
    )
    nuclei: int | str | None = parameter(
        None,
        "Nuclei",
        "The channel that shows the cells' nuclei, by name or by number from 0. Each nucleus then "
        "gives one cell, which has its id.",
        unset="none",
        outdates=_ALL,
    )
    diameter: float | None = parameter(
        None,
        "Diameter",
        "The width of a typical object, cell, spot or region. For pixels, that of a neighbourhood.",
        quantity="length",
        gt=0,
        outdates=_SIZES,
    )
    colour_radius: float | None = parameter(
        None,
        "Colour radius",
        "The difference in colour that counts as one radius: in Lab for RGB, and else in percent "
        "of each channel's range. Larger merges more, and leaves less noise.",
        gt=0,
    )
    position: bool = parameter(
        True,
        "Use position",
        "Without it, pixels fall into classes by their colour alone.",
        outdates=_ALL,
    )
    sensitivity: float = parameter(
        0.5,
        "Sensitivity",
        "Higher finds dimmer objects, or fainter edges between regions.",
        ge=0,
        le=1,
    )
    splitting: float = parameter(
        0.5,
        "Splitting",
        "Higher parts touching objects, or similar regions, more eagerly.",
        ge=0,
        le=1,
        outdates=("method",),
    )
    min_diameter: float | None = parameter(
        None,
        "Smallest size",
        "An object with a smaller equivalent diameter is dropped; such a region joins a neighbour.",
        quantity="length",
        ge=0,
    )
    exclude_border: bool = parameter(
        False, "Drop border objects", "Drop what touches the edge of the image or of the mask."
    )
    stain: Stain | None = parameter(
        None,
        "Stain",
        "The stain that marks the objects of an RGB image. any takes all stains together, and "
        "none the plain brightness.",
        outdates=_ALL,
    )
    nucleus_diameter: float | None = parameter(
        None,
        "Nucleus diameter",
        "The width of a typical nucleus in the cells.",
        quantity="length",
        advanced=True,
        gt=0,
        outdates=_SIZES,
    )
    plane_step: float | None = parameter(
        None,
        "Plane step",
        "For a stack with no voxel size: the distance between its planes, in pixels. It serves "
        "to find the objects, not to measure them.",
        advanced=True,
        ge=0.1,
        le=100,
        outdates=_SIZES,
    )
    polarity: Literal["bright", "dark"] | None = parameter(
        None,
        "Objects are",
        "Whether objects are brighter or darker than their background.",
        advanced=True,
        outdates=_ALL,
    )
    smoothing: float | None = parameter(
        None,
        "Smoothing",
        "The standard deviation of a blur that is applied first.",
        unset="none",
        quantity="length",
        advanced=True,
        ge=0,
    )
    black: float | None = parameter(
        None,
        "Black level",
        "The pixel value at the dark end of the image's range.",
        quantity="level",
        advanced=True,
    )
    white: float | None = parameter(
        None,
        "White level",
        "The pixel value at the bright end of the image's range.",
        quantity="level",
        advanced=True,
    )
    contrast: float | None = parameter(
        None,
        "Usual contrast",
        "How far a typical object stands out from its background, as a share of the range from "
        "black to white.",
        quantity="level",
        advanced=True,
        gt=0,
    )
    threshold: float | None = parameter(
        None,
        "Threshold",
        "Find objects by this pixel value, in place of the network. On whole-number pixels, a "
        "fraction below 1 is a share of the range from black to white. For regions, the share by "
        "which a colour must differ from its neighbour.",
        quantity="level",
        unset="none",
        advanced=True,
    )
    threshold_is_share: bool = parameter(
        False,
        "Share",
        "Set by older settings, whose threshold is a share on any image.",
        hidden=True,
    )
    channel_levels: tuple[tuple[float, float, float], ...] | None = parameter(
        None,
        "Channel levels",
        "For each channel that is scaled by itself: the end of its range on the background's side, "
        "the other end, and the usual contrast.",
        quantity="level",
        hidden=True,
    )
    level_names: tuple[str, ...] | None = parameter(
        None, "Names", "The channels that have those levels.", quantity="level", hidden=True
    )
    lesson: str | None = parameter(
        None, "Lesson", "What `teach` learned.", hidden=True, outdates=_ALL
    )

    @classmethod
    def declarations(cls, *, hidden: bool = False) -> list[Declaration]:
        """What to find comes before what to measure."""
        declared = super().declarations(hidden=hidden)
        return sorted(declared, key=lambda each: each.name in MeasureOptions.model_fields)

    @property
    def default_method(self) -> str:
        """Mean shift cuts an even area into basins, where DBSCAN keeps it whole."""
        return "dbscan" if self.find == "pixels" and self.position else "meanshift"

    @property
    def width(self) -> float:
        """The diameter, or 0 while there is none."""
        return self.diameter or 0.0
