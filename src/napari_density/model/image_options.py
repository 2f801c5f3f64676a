"""The options of `segment`."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import field_validator

from napari_density.model.parameters import parameter
from napari_density.model.settings import Options, Task

Stain = Literal["none", "any", "haematoxylin", "eosin", "dab"]


class ImageOptions(Options):
    """What to find in a picture. None means "estimate it"."""

    task: ClassVar[Task] = "segment"

    find: Literal["objects", "regions"] = parameter(
        "objects",
        "Find",
        "objects: nuclei, cells or spots on a background. regions: areas of like colour that "
        "cover the picture.",
    )
    channel: int | str | None = parameter(
        None,
        "Channel",
        "The channel to segment on, by name or by number from 0. Unset, all are used together. "
        "Every channel is measured.",
    )
    diameter: float | None = parameter(
        None,
        "Diameter",
        "The width of a typical object or region.",
        quantity="length",
        gt=0,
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
    )
    min_diameter: float | None = parameter(
        None,
        "Smallest size",
        "An object with a smaller equivalent diameter is dropped; such a region joins a neighbour.",
        quantity="length",
        ge=0,
    )
    exclude_border: bool = parameter(
        False, "Drop border objects", "Drop what touches the edge of the picture or of the mask."
    )
    stain: Stain | None = parameter(
        None,
        "Stain",
        "The stain that marks the objects of an RGB picture. any takes all stains together, and "
        "none the plain brightness.",
    )
    polarity: Literal["bright", "dark"] | None = parameter(
        None,
        "Objects are",
        "Whether objects are brighter or darker than their background.",
        advanced=True,
    )
    smoothing: float | None = parameter(
        None,
        "Smoothing",
        "The standard deviation of the blur that quietens noise and texture.",
        quantity="length",
        advanced=True,
        ge=0,
    )
    black: float | None = parameter(
        None,
        "Black level",
        "The pixel value at the dark end of the picture's range.",
        quantity="level",
        advanced=True,
    )
    white: float | None = parameter(
        None,
        "White level",
        "The pixel value at the bright end of the picture's range.",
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
        "Least contrast",
        "How far an object must stand out from its background, or a colour from its neighbour, "
        "as a share of the range from black to white.",
        quantity="level",
        advanced=True,
        ge=0,
    )

    @field_validator("channel", mode="before")
    @classmethod
    def _plain_number(cls, value: Any) -> Any:
        return int(value) if isinstance(value, np.integer) else value
