"""What a channel's name says of its stain."""

import re
from collections.abc import Sequence

ALL_CHANNELS = "all"
"""As a `channel`: all of them together, whatever their names."""
_NUCLEAR = re.compile(
    r"dapi|ho?echst|h33[0-9]{3}|draq|nucblue|nuclei|nucleus|nuclear|h2b|syto|to-?pro|(?<![a-z])dna",
    re.IGNORECASE,
)


def nuclear_channel(names: Sequence[str]) -> int | None:
    """The first channel that is named for a nuclear stain, such as DAPI or Hoechst."""
    return next((number for number, name in enumerate(names) if _NUCLEAR.search(name)), None)
