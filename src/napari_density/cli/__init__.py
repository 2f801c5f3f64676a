"""The `napari-density` command."""

from napari_density.cli.program import main

__all__ = ["main"]
