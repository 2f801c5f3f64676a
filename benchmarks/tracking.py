"""How well objects are followed through time, and how the time for it grows.

    python benchmarks/tracking.py [--seeds 100 101 ...] [--growth]

Each figure is an F1 over links, then over divisions. The baseline gives each object the track of
the nearest one in the frame before, within a diameter, and calls two such objects daughters.
"""

import argparse
import time

import numpy as np
import pandas as pd
import workloads
from scipy import ndimage, spatial
from scores import tracking_f1

import napari_density as nd
from napari_density.images.tracking import add_tracks

COLONIES = {
    "still": {"step": 0.3},
    "fast": {"step": 5},
    "sparse and very fast": {"count": 10, "step": 10},
    "crowded": {"count": 150},
    "migrating": {"step": 7, "persistence": 0.9},
    "a few run": {"step": 0.5, "runners": 0.15},
    "jolted stage": {"jolt": 12},
    "no divisions": {"dividing": 0},
    "3-D": {"shape": (20, 128, 128), "spacing": (3, 1, 1), "count": 40, "frames": 20},
}


def colony(
    seed,
    shape=(320, 320),
    spacing=(1, 1),
    count=50,
    frames=30,
    step=2.0,
    persistence=0.0,
    runners=0.0,
    jolt=0.0,
    dividing=0.012,
):
    """Cells that halve as they divide and keep their dye: the image, the tracks, the parents."""
    rng, dims = np.random.default_rng(seed), len(shape)
    grid = np.indices(shape).reshape(dims, -1).T * np.array(spacing)
    at = rng.uniform(0, grid[-1], (count, dims))
    cells = pd.DataFrame({"radius": rng.uniform(7, 11, count), "track": np.arange(1, count + 1)})
    cells["dye"] = rng.uniform(200, 500, count)
    cells["step"] = np.where(rng.random(count) < runners, 6, step)
    velocity, parents = rng.normal(size=at.shape), {}
    truth, image = np.zeros((2, frames, len(grid)), np.uint16)
    for frame in range(frames):
        velocity = persistence * velocity + np.sqrt(1 - persistence**2) * rng.normal(size=at.shape)
        at = at + velocity * cells[["step"]].to_numpy()
        cells["radius"] *= 1.008
        for row in np.flatnonzero((cells["radius"] > 8.5) & (rng.random(len(at)) < dividing)):
            away, first = rng.normal(size=dims), count + len(parents) + 1
            away *= cells.loc[row, "radius"] * rng.uniform(0.8, 1.4) / np.linalg.norm(away)
            parents |= dict.fromkeys([first, first + 1], int(cells.loc[row, "track"]))
            cells.loc[len(cells)], share = cells.loc[row], rng.uniform(0.42, 0.58)
            both = [row, len(cells) - 1]
            cells.loc[both, "radius"] *= np.array([share, 1 - share]) ** (1 / dims)
            cells.loc[both, "track"] = first, first + 1
            at, velocity = np.vstack([at, at[row] + away]), velocity[[*range(len(at)), row]]
            at[row] -= away
        radius = cells["radius"].to_numpy()
        for _ in range(4):
            offsets = at[:, None] - at
            far = np.linalg.norm(offsets, axis=-1, keepdims=True) + 1e-9
            overlap = np.maximum((radius[:, None] + radius)[..., None] - far, 0)
            at = at + (offsets / far * overlap).sum(1) / 3
        far, nearest = spatial.KDTree(at + rng.normal(0, jolt, dims) * (frame % 5 == 3)).query(grid)
        inside = far < radius[nearest]
        truth[frame], image[frame] = (
            cells[n].to_numpy()[nearest] * inside for n in ("track", "dye")
        )
    blur = 0, *(1 / size for size in spacing)
    image = rng.poisson(100 + ndimage.gaussian_filter(image.reshape(-1, *shape), blur))
    return image.astype(np.uint16), truth.reshape(-1, *shape), parents


def spoil(truth, seed, rate):
    """Labels in which objects are missed, cut in two or joined to a neighbour, each at `rate`."""
    rng, labels = np.random.default_rng(seed), truth.astype(np.int32)
    for frame in labels:
        for track, box in enumerate(ndimage.find_objects(frame), 1):
            fate, own = rng.random() / rate, frame == track
            if box and fate < 1:
                frame[own] = 0
            elif box and fate < 2:
                own[..., : (box[-1].start + box[-1].stop) // 2 + rng.integers(-3, 4)] = False
                frame[own] = frame.max() + 1
            elif box and fate < 3:
                touching = frame[ndimage.binary_dilation(own, iterations=3) & ~own]
                frame[own] = touching.max(initial=0) or track
        frame[:] = np.r_[0, rng.permutation(frame.max()) + 1][frame]
    return labels


def follow_nearest(table):
    """The baseline."""
    table, before = table.assign(track=np.arange(1, len(table) + 1), parent_track=0), None
    for _, now in table.groupby("frame"):
        places = now.filter(regex="^centroid_").to_numpy()
        if before is not None:
            far, nearest = before[0].query(places)
            close = far < table["equivalent_diameter"].median()
            old = table.loc[before[1][nearest[close]], "track"].to_numpy()
            alone = ~pd.Index(old).duplicated(keep=False)
            table.loc[now.index[close][alone], "track"] = old[alone]
            table.loc[now.index[close][~alone], "parent_track"] = old[~alone]
        before = spatial.KDTree(places), now.index
    return table


def score(truth, parents, labels, table):
    found = np.zeros(labels.shape, int)
    for frame, rows in table.groupby("frame"):
        tracks = np.zeros(labels[frame].max() + 1, int)
        tracks[rows["label"]] = rows["track"]
        found[frame] = tracks[labels[frame]]
    return tracking_f1(truth, parents, found, dict(table.groupby("track")["parent_track"].first()))


def quality(seeds):
    print(f"{'':40} {'tracked':>12} {'baseline':>12}")
    for name, how in {"movie": None, **COLONIES}.items():
        scores = {}
        for seed in seeds:
            image, truth, parents = workloads.movie(seed) if how is None else colony(seed, **how)
            given = {"track": True, "spacing": (how or {}).get("spacing")}
            results = {"segmented": nd.segment(image, **given)}
            if name in ("movie", "crowded"):
                results["6% spoiled"] = nd.measure(spoil(truth, seed, 0.02), image, **given)
            for way, result in results.items():
                tables = result.table, follow_nearest(result.table)
                both = [score(truth, parents, result.labels, table) for table in tables]
                scores.setdefault(way, []).append([*np.ravel(both), result.totals["divisions"]])
        for way, own in scores.items():
            figures = "  {:.3f} {:.3f}  {:.3f} {:.3f}  {:.0f} divisions".format(*np.mean(own, 0))
            print(f"{name + ', ' + way:40}{figures}", flush=True)


def growth():
    for frames, count in (10, 1000), (100, 1000), (1000, 1000), (100, 10_000):
        rng = np.random.default_rng(0)
        places = rng.normal(0, 2, (frames, count, 2)).cumsum(0)
        places += rng.uniform(0, 50 * np.sqrt(count), (count, 2))
        table = pd.DataFrame(places.reshape(-1, 2), columns=["centroid_y", "centroid_x"])
        table["frame"] = np.repeat(np.arange(frames), count)
        for name, usual in ("equivalent_diameter", 20), ("mean_intensity", 300):
            own = usual * rng.uniform(0.8, 1.2, count) * rng.normal(1, 0.02, (frames, count))
            table[name] = own.ravel()
        began = time.process_time()
        add_tracks(table, True)
        print(f"{frames:,} frames of {count:,} objects: {time.process_time() - began:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 105))
    parser.add_argument("--growth", action="store_true")
    arguments = parser.parse_args()
    growth() if arguments.growth else quality(arguments.seeds)
