"""What every dock widget shares."""

from napari_density.widgets.panel.base import Panel, shows_errors

__all__ = ["Panel", "shows_errors"]
