"""What each constant of the choice of parameters is worth: python benchmarks/point_ablation.py

Each is set a third as large and three times as large (a share, by its odds), with nothing else
changed. Its line names the first field on which `cluster` then scores at least 0.03 less.
Give names to try only those. Needs NAPARI_DENSITY_DATA.
"""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from point_fields import clustered, curves, packed, tracked, uniform
from point_quality import PLAIN_SETS
from point_recordings import cluster_f1, recording
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.points.choice import mixture, reference, scale, views, width

FACTOR, LOSS = 3, 0.03


def make_fields(folder):
    """Each field's name, its points, its answers, and the keywords of `cluster`."""
    for name, make in PLAIN_SETS.items():
        yield name, *make(100), {"method": "dbscan"}
    for name, drawn in curves(0).items():
        yield name, *drawn, {}
    for kind, numbers in ("molecules", (4, 5, 6, 7, 8, 9)), ("blinking", (2, 4, 7, 10)):
        for number in numbers:
            table = pd.read_csv(folder / "localisations" / kind / f"scenario{number:02}_1.csv")
            yield f"{kind} {number}", table[["y", "x"]].to_numpy(), table["index"], {}
    for size in (40, 2000):
        yield f"{size} random points", uniform(size, 0), np.zeros(size, int), {}
    for layout in ("small_clusters", "mixed_clusters", "cell"):
        table = recording(layout, "palm", 0, precision=12)
        yield layout, table[["frame", "x [nm]", "y [nm]"]], table["truth"], {}
    for shape, layout in ("disc", "grid"), ("gaussian", "pairs"):
        yield f"{shape} {layout}", *packed(0, shape, layout, members=20), {"unit": "nm"}
    corners = np.random.default_rng(0).integers(16 * 12, size=3000)
    places = 400 * np.c_[divmod(corners // 12, 4)] + 20 * np.c_[divmod(corners % 12, 4)]
    yield "origami", np.random.default_rng(0).normal(places, 2), corners // 12 + 1, {"unit": "nm"}
    yield "slab", *clustered(0, sides=(500, 2000, 2000)), {}
    for method in ("hdbscan", "meanshift"):
        yield method, *clustered(0), {"method": method}
    yield "count given", *clustered(0), {"method": nd.DBSCAN(min_samples=8)}
    points, truth = clustered(2)
    yield "bead", np.vstack([points, np.random.default_rng(0).normal(900, 4, (1500, 2))]), truth, {}
    for name, kind in {"traps": {"traps": 8}, "stuck": {"stuck": 0.2}, "free tracks": {}}.items():
        data, truth = tracked(0, **kind)
        yield name, data.pop("points"), truth, data
    yield "rare", *clustered(3, clusters=2, members=80, loose=60_000, sides=(14_000, 14_000)), {}
    yield "large", *make_blobs(60_000, centers=[[0, 0], [12, 0]], random_state=0), {}


def score(points, truth, keywords):
    """The mean of ARI and F1, since each overlooks what the other counts."""
    try:
        labels = nd.cluster(points, chance_test=False, **keywords).labels[: len(truth)]
    except (ArithmeticError, LookupError, ValueError):  # the value is not even possible
        return 0.0
    return (adjusted_rand_score(truth, labels) + cluster_f1(truth, labels)) / 2


def score_and_trace(field):
    """Also the global names in all functions that ran, so that other fields can be passed over."""
    codes = set()
    sys.setprofile(lambda frame, *_: codes.add(frame.f_code))
    found = score(*field)
    sys.setprofile(None)
    return found, {(code.co_filename, name) for code in codes for name in code.co_names}


def vary(value, factor):
    if isinstance(value, tuple):
        return tuple(vary(each, factor) for each in value)
    if isinstance(value, int):
        return round(value * factor) or int(np.sign(value))
    if 0 < value < 1:
        return value * factor / (value * factor + 1 - value)
    return 1 + (value - 1) * factor if 1 < value < 1.5 else value * factor


def find_loss(module, name, fields, usual):
    for title, field in fields.items():
        before, names = usual[title]
        for factor in (FACTOR, 1 / FACTOR) if (module.__file__, name) in names else ():
            with patch.object(module, name, vary(getattr(module, name), factor)):
                if (after := score(*field)) <= before - LOSS:
                    return f"times {factor:.2g}: {title} falls from {before:.2f} to {after:.2f}"
    return "no loss"


if __name__ == "__main__":
    fields = {
        title: field for title, *field in make_fields(Path(os.environ["NAPARI_DENSITY_DATA"]))
    }
    usual = {title: score_and_trace(field) for title, field in fields.items()}
    for module in (views, mixture, reference, width, scale):
        for name, value in list(vars(module).items()):
            is_constant = name.startswith("_") and name.isupper() and not isinstance(value, range)
            if is_constant and name in (sys.argv[1:] or [name]):
                place = f"{module.__name__.rpartition('.')[2]}.{name}"
                print(f"{place:32}", find_loss(module, name, fields, usual), flush=True)
