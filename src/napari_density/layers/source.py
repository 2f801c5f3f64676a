"""A layer as the input of a run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from napari_density.layers.appearance import LayerData
from napari_density.layers.axes import Axes
from napari_density.layers.place import Place
from napari_density.layers.regions import Marked
from napari_density.model.results import Result
from napari_density.model.settings import Settings, Task

AnswerT = TypeVar("AnswerT")


@dataclass(frozen=True, kw_only=True, eq=False)
class Source(ABC):
    """What a layer held when a run was asked for.

    Making one is quick and happens on the GUI thread. It keeps no layer, so its methods can take
    their time on a worker, whatever becomes of the layer meanwhile.
    """

    task: ClassVar[Task]
    call: ClassVar[Callable[..., Result]]
    estimate: ClassVar[Callable[..., Settings]]
    """Takes the arguments of `call`, and gives the settings that it would end up with."""
    name: str
    place: Place
    axes: Axes
    region: Marked | None
    unit: str | None
    """The unit of every length; None for pixels."""
    pixel_length: float
    """One step along the layer's last axis, in that unit."""
    path: Path | None
    """The file that holds exactly these data, if one is known to."""
    reading: dict[str, Any]
    """The keywords with which `path` is read as it was for this layer."""

    def run(self, **keywords: Any) -> Result:
        """Segment or cluster. `keywords` are those of the public call."""
        result = self.ask(type(self).call, **keywords)
        return replace(result, notes=(*result.notes, *self.axes.notes()))

    def ask(self, question: Callable[..., AnswerT], **keywords: Any) -> AnswerT:
        """Put these data to a public call that takes the arguments of `segment` or `cluster`."""
        data, where = self.arguments()
        return question(data, **where, **keywords)

    @abstractmethod
    def arguments(self) -> tuple[Any, dict[str, Any]]:
        """The data for the public calls, and the keywords that keep them to the region."""

    @abstractmethod
    def layers(self, result: Any) -> list[LayerData]:
        """The layers that show a result, each sitting on this source."""

    @abstractmethod
    def position(self, row: Mapping[str, Any]) -> np.ndarray:
        """Where a row of a result's table lies at `place`; NaN along axes that it is all over."""

    @abstractmethod
    def units(self) -> dict[str, str]:
        """What the lengths and the counts of parameters are in, for these data."""

    @abstractmethod
    def describe(self) -> str:
        """What the layer is taken to be, in a line."""
