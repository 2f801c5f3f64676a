"""What the user sees while a command runs."""

import sys
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

_BAR = "{percentage:3.0f}% |{bar:24}| {elapsed} {desc}"


class Terminal:
    """Lines of text above a progress bar. A log file gets the lines alone."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        hidden = quiet or None  # None leaves it to tqdm, which looks for a terminal
        self._bar = tqdm(total=1, bar_format=_BAR, leave=False, disable=hidden, miniters=0)

    def close(self) -> None:
        self._bar.close()

    def progress(self, share: float, message: str) -> None:
        self._bar.set_description_str(message, refresh=False)
        self._bar.update(share - self._bar.n)

    def say(self, line: str) -> None:
        if not self._quiet:
            tqdm.write(line, sys.stdout)
            sys.stdout.flush()

    def say_where(self, paths: Sequence[Path]) -> None:
        self.say(f"Results are in {paths[0].parent.absolute()}: {', '.join(p.name for p in paths)}")

    def complain(self, line: str) -> None:
        tqdm.write(f"napari-density: {line}", sys.stderr)
