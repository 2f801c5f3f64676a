"""How rows, or the columns of any table, become the points that a method clusters."""

import math
from typing import Any, ClassVar, Literal

from pydantic import PositiveFloat, field_validator

from napari_density.model.parameters import parameter
from napari_density.model.settings import Options, Task


class PointOptions(Options):
    """The options of `cluster`, beside the method's own parameters."""

    task: ClassVar[Task] = "cluster"

    diameter: float | None = parameter(
        None,
        "Diameter",
        "The width of one cluster. The method's unset parameters follow it, and clusters that "
        "touch are parted. With nothing set it is estimated, if the clusters share a width. "
        "0 parts none.",
        quantity="length",
        ge=0,
    )
    time: Literal["pool", "frame", "window"] = parameter(
        "pool",
        "Frames",
        "pool: cluster all frames together. frame: cluster each frame alone; a cluster that "
        "persists keeps its id. window: points are neighbours only within the time window.",
    )
    time_window: int | None = parameter(
        None,
        "Time window",
        "With time='window', the most frames between two neighbours.",
        unit="frames",
        unset="needed",
        ge=1,
    )
    frame_interval: float | None = parameter(
        None,
        "Frame interval",
        "Seconds from one frame to the next, for dwell times.",
        unit="s",
        unset="optional",
        gt=0,
    )
    by_channel: bool = parameter(
        False, "Channels apart", "Cluster each channel alone, and compare their clusters."
    )
    blinking: Literal["merge", "keep"] | None = parameter(
        None,
        "Blinking",
        "merge: the repeated localisations of a molecule count as one point. keep: every row "
        "counts. Unset, they are merged if the frames show blinking.",
    )
    blink_distance: float | None = parameter(
        None,
        "Blink distance",
        "How far apart two localisations of one molecule may lie.",
        quantity="length",
        advanced=True,
        gt=0,
    )
    dark_time: int | None = parameter(
        None,
        "Dark time",
        "For how many frames a molecule may go unseen between two localisations. Unset, lone "
        "molecules show it, and there may be no limit, as in DNA-PAINT.",
        unit="frames",
        advanced=True,
        ge=0,
    )
    remove_beads: bool = parameter(
        True, "Remove beads", "Where blinks are merged, fiducial beads are noise.", advanced=True
    )
    correct_drift: bool = parameter(
        True,
        "Correct drift",
        "Where blinks are merged, take out a drift if that makes the whole image sharper.",
        advanced=True,
    )
    z_radius: float | None = parameter(
        None,
        "Radius in z",
        "What the method's radius (eps, bandwidth) is along z. Unset, it is the same as in x.",
        quantity="length",
        gt=0,
    )
    xy_radius: float | None = parameter(
        None,
        "Radius in x and y",
        "For a method with no radius of its own, the distance that matches the radius in z, the "
        "time window and the feature scales.",
        quantity="length",
        advanced=True,
        gt=0,
    )
    feature_scales: dict[str, PositiveFloat] | None = parameter(
        None,
        "Features",
        "Columns that join the position, each with the difference that counts as one radius.",
        advanced=True,
    )
    chance_test: bool = parameter(
        True, "Test against chance", "Give each cluster a p-value against random placement."
    )
    pair_correlation: bool = parameter(
        False, "Pair correlation", "Add the pair correlation and Ripley's function to the result."
    )
    pair_distance: float | None = parameter(
        None, "Longest distance", "How far out the pair correlation goes.", quantity="length", gt=0
    )
    count_by: str | int | None = parameter(
        None,
        "Count by",
        "A column, such as the gene, for each of whose values the points in a region are counted.",
        unset="none",
    )
    filters: dict[str, tuple[float | None, float | None]] | None = parameter(
        None,
        "Filters",
        "For any columns, the lowest and the highest value to keep. Other rows are noise.",
        unset="none",
    )
    region_file: str | None = parameter(
        None,
        "Region file",
        "The file beside each table that holds its regions, such as {name}_cells.zip, where "
        "{name} is the table's name without its suffix.",
        unset="none",
        advanced=True,
    )
    region_pixel_size: float | None = parameter(
        None,
        "Region pixel size",
        "The size of a pixel in a file of ImageJ ROIs, or in a label image that states none.",
        quantity="length",
        unset="from the file",
        advanced=True,
        gt=0,
    )

    @field_validator("region_file")
    @classmethod
    def _empty_is_none(cls, pattern: str | None) -> str | None:
        return pattern.strip() or None if pattern else None

    @field_validator("filters", mode="before")
    @classmethod
    def _infinity_is_open(cls, filters: object) -> object:
        if not isinstance(filters, dict):
            return filters
        return {
            name: [None if end in (math.inf, -math.inf) else end for end in ends]
            if isinstance(ends, tuple | list)
            else ends
            for name, ends in filters.items()
        }

    @field_validator("filters")
    @classmethod
    def _ranges_rise(cls, filters: dict[str, Any] | None) -> dict[str, Any] | None:
        for name, (low, high) in (filters or {}).items():
            if low is not None and high is not None and low > high:
                raise ValueError(f"The filter on {name} runs from {low:g} to {high:g}. Swap them.")
        return filters or None


class FeatureOptions(Options):
    """The options of `cluster` for rows that are measurements, not positions."""

    task: ClassVar[Task] = "cluster"

    columns: tuple[str, ...] = parameter(
        (), "Columns", "Cluster the rows by these columns of measurements, in place of a position."
    )
    scaling: Literal["arcsinh", "robust", "standard", "none"] = parameter(
        "arcsinh",
        "Scaling",
        "How columns in different units are made comparable. robust: by the median and the "
        "middle 80% of the rows, which outliers do not move. arcsinh: likewise, after skewed "
        "columns such as intensities are compressed. standard: by the mean and the standard "
        "deviation.",
    )
    components: int | None = parameter(
        None,
        "Components",
        "Cluster this many principal components in place of more columns; 0 keeps the columns. "
        "Unset, it is 50, unless the method was given a length.",
        ge=0,
    )

    metric: str | None = parameter(
        None,
        "Metric",
        "cosine; for DBSCAN and HDBSCAN also manhattan, precomputed or another of scikit-learn's.",
        unset="euclidean",
    )

    @field_validator("columns", mode="before")
    @classmethod
    def _listed(cls, names: Any) -> object:
        return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))
