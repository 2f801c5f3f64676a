"""Segment images and cluster point clouds by density, in napari or headless."""

import lazy_loader

# The public names stand in __init__.pyi, and each loads when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
