"""napari layers to data, and results to layer data. Needs no Qt."""
