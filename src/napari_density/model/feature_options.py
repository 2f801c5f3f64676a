"""How the columns of a table become the points that a method clusters."""

from typing import Any, ClassVar, Literal

from pydantic import field_validator

from napari_density.model.parameters import parameter
from napari_density.model.settings import Options, Task


class FeatureOptions(Options):
    """The options of `cluster` for rows that are measurements, not positions."""

    task: ClassVar[Task] = "cluster"

    columns: tuple[str, ...] = parameter(
        (),
        "Columns",
        "Cluster the rows by these columns of measurements, in place of a position.",
    )
    scaling: Literal["robust", "standard", "none"] = parameter(
        "robust",
        "Scaling",
        "How columns in different units are made comparable. robust: by the median and the "
        "middle 80% of the rows, which outliers do not move. standard: by the mean and the "
        "standard deviation.",
    )

    @field_validator("columns", mode="before")
    @classmethod
    def _listed(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))
