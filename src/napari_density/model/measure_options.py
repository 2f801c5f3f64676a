"""The options of `measure`, which `segment` takes too."""

from typing import Any

import numpy as np
from pydantic import field_validator

from napari_density.model.gates import parse_gates
from napari_density.model.parameters import parameter
from napari_density.model.settings import Options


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
    gate: str = parameter(
        "",
        "Gate",
        "Name a class of objects by a threshold on any column, as in "
        "'positive: mean_intensity_Ki67 > 500'. Separate several gates with semicolons.",
        advanced=True,
    )

    @property
    def is_brief(self) -> bool:
        """Whether place, size and brightness are all that is worth measuring."""
        return False

    @field_validator("spots", mode="before")
    @classmethod
    def _plain_spots_channel(cls, value: Any) -> Any:
        return int(value) if isinstance(value, np.integer) else value

    @field_validator("gate")
    @classmethod
    def _readable_gates(cls, text: str) -> str:
        parse_gates(text)
        return text
