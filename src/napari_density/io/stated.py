"""What the reader of each image format hands back."""

from typing import Any, NamedTuple

UNNAMED = "?"
"""An axis of which the file says nothing."""
FOREIGN = "!"
"""An axis that the file says is none of ours, such as stage position or angle."""

Sizes = dict[str, tuple[float, str | None]]
"""The pixel size along those of Z, Y and X that have one, each with its canonical unit."""


class StatedPicture(NamedTuple):
    """A picture as its file describes it."""

    data: Any
    axes: str
    sizes: Sizes | None = None
    channel_names: tuple[str, ...] = ()
