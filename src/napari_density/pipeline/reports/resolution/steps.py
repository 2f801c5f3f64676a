"""A step of a resolution report: the same scene at another sampling, and its row in the table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from napari_density.analysis.neighbourhoods import Neighbourhoods
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.settings import Sampling


class StepData(NamedTuple):
    """The data at one sampling."""

    balls: Neighbourhoods
    judge: Callable[[Method], tuple[int, float, np.ndarray | None]]
    """The clusters that a method finds here, how far they agree with the present ones, and which
    of the points it clustered, if its noise is to be counted as it is."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    varied: str
    factor: float
    name: str
    sampling: Sampling
    scene: StepData
    """For a prediction, the present one."""
    predicted: bool
    columns: dict[str, float]
    """What the table says of the sampling."""
    predicted_count: float
    counted: str
    holds: float
    """The neighbourhood that the advice speaks of, and what it holds."""
    equivalent_threshold: float
    changes: dict[str, float]
    on_lattice: bool = False
    """Whether the pixels' size limits what a neighbourhood can hold."""
    stand_in: tuple[float, Method] | None = None
    """For a prediction, the threshold and method that do now what the unchanged ones will then."""


def row_of(step: Step, method: Method, threshold: float) -> dict[str, Any]:
    """The step with the threshold left alone, and with the equivalent one."""
    scene, changed = step.scene, method.replace(**step.changes)
    equivalent = changed.own_count or max(1, round(step.equivalent_threshold))
    quartiles = np.full(3, np.nan) if step.predicted else scene.balls.quartiles()
    if step.stand_in:
        alone = _outcome(scene, *step.stand_in)
        # The equivalent threshold is defined as the one that keeps the present result.
        adapted = _outcome(scene, threshold, method) | {"agreement": np.nan}
    else:
        alone = _outcome(scene, threshold, method)
        same = not step.changes and equivalent == threshold
        adapted = alone if same else _outcome(scene, equivalent, changed)
    return {
        "varied": step.varied,
        "factor": step.factor,
        "step": step.name,
        "predicted": step.predicted,
        **step.columns,
        "radius": scene.balls.radius,
        "predicted_count": step.predicted_count,
        **dict(zip(("count_q1", "median_count", "count_q3"), quartiles, strict=True)),
        "threshold": threshold,
        **alone,
        "equivalent_threshold": equivalent,
        **{f"equivalent_{name}": value for name, value in adapted.items()},
        "use": ", ".join(f"{name} {value:g}" for name, value in step.changes.items()),
    }


def _outcome(scene: StepData, threshold: float, method: Method) -> dict[str, float]:
    clusters: float
    try:
        clusters, agreement, clustered = scene.judge(method)
    except InputError:  # too few points are left for these parameters
        clusters, agreement, clustered = np.nan, np.nan, None
    return scene.balls.shares(threshold, clustered) | {"clusters": clusters, "agreement": agreement}
