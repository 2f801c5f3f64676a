"""Small scenes with known answers."""

import numpy as np
import pandas as pd


def discs(side=96, radius=8, pitch=24, seed=0):
    """A noisy image of discs on a square grid, and their labels."""
    y, x = np.indices((side, side))
    inside = (y % pitch - pitch // 2) ** 2 + (x % pitch - pitch // 2) ** 2 <= radius**2
    labels = inside * (1 + y // pitch * -(-side // pitch) + x // pitch)
    noise = np.random.default_rng(seed).normal(0, 10, inside.shape)
    return (200 + 800 * inside + noise).astype(np.uint16), labels


def blobs(count=4, each=80, noise=0, seed=0):
    """A table of round clusters 100 apart, with x, y and the truth."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(1, count + 1), each)
    centres = 100.0 * np.column_stack(np.divmod(truth - 1, 2))
    places = np.vstack([rng.normal(centres, 4), rng.uniform(-50, 150, (noise, 2))])
    return pd.DataFrame({"x": places[:, 1], "y": places[:, 0], "truth": np.r_[truth, [0] * noise]})


def files_in(folder):
    """The bytes of every visible file, by its path from the folder."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    shown = {name: path for name, path in paths.items() if "/." not in f"/{name}"}
    return {name: path.read_bytes() for name, path in shown.items() if path.is_file()}
