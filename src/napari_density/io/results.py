"""The names of a run's files."""

LABELS, LABEL_STORE, OVERLAY = "labels.tif", "labels.ome.zarr", "overlay.png"
POINTS, VISITS, PLOT = "points.csv", "visits.csv", "plot.png"
TABLE, SETTINGS = "table.csv", "settings.json"
ENDINGS = (LABELS, LABEL_STORE, OVERLAY, POINTS, VISITS, PLOT, TABLE, SETTINGS)
"""What can follow NAME_ in a run's files. They appear in this order, the settings last."""
