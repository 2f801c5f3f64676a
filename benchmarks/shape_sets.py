"""Seeded point sets of many shapes with known classes. Class 0 is strays, which don't count."""

from collections.abc import Iterator

import numpy as np
from sklearn import datasets


def simulated_sets(seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each set's name, points and classes."""
    rng = np.random.default_rng(seed)

    def blob(n, centre, spread):
        return rng.normal(centre, spread, (n, len(centre)))

    def box(n, low, high):
        return rng.uniform(low, high, (n, len(low)))

    def arc(n, centre, radius, spread, turn=(0, 1)):
        angle = 2 * np.pi * rng.uniform(*turn, n)
        return radius * np.c_[np.cos(angle), np.sin(angle)] + blob(n, centre, spread)

    def disc(n, centre, radius):
        return arc(n, centre, radius * np.sqrt(rng.random((n, 1))), 0)

    def scattered_blobs(count, n, gap, unlike=0.0):
        centres = [np.zeros(2)]
        while len(centres) < count:
            new = rng.uniform(0, 1.35 * gap * count**0.5, 2)
            centres += [new] * int(np.linalg.norm(centres - new, axis=1).min() > gap)
        return [blob(n, c, rng.uniform(1 - unlike, 1 + unlike, 2)) for c in centres]

    def spiral(n, phase, spread):
        along = np.sqrt(np.linspace(0.05, 1, n))
        angle = 9 * along + phase
        return 14 * along[:, None] * np.c_[np.cos(angle), np.sin(angle)] + blob(n, (0, 0), spread)

    def wave(n, height):
        x = rng.uniform(0, 12, n)
        return np.c_[x, np.sin(x) + height] + blob(n, (0, 0), 0.06)

    def upright(points):
        return np.c_[points, rng.normal(0, 0.07, len(points))]

    diamond = np.array([[1, 1], [-1, 1]]) / 2
    classes = {
        "linked rings": [
            upright(arc(500, (0, 0), 1, 0.07)),
            upright(arc(500, (1, 0), 1, 0.07))[:, [0, 2, 1]],
        ],
        "seven balls": [blob(30, c, 0.4) for c in 3 * np.vstack([np.eye(3), -np.eye(3)])]
        + [blob(32, (0, 0, 0), 0.08)],
        "disc in a ring": [blob(400, (0, 0), 0.2), arc(360, (0, 0), 1.5, 0.1)],
        "touching diamonds": [box(400, (0, 0), (2, 2)) @ diamond + (x, 0) for x in (0, 2.05)],
        "dense and loose": [blob(100, (0, 0), 0.35), blob(100, (7, 7), 2)],
        "line and blob": [box(200, (0, 0), (8, 0.1)), blob(50, (4, 1.2), 0.15)],
        "20 blobs": scattered_blobs(20, 150, 4.5),
        "50 blobs": scattered_blobs(50, 150, 4.5),
        "15 clear blobs": scattered_blobs(15, 330, 6.5, 0.3),
        "15 overlapping blobs": scattered_blobs(15, 330, 3.5, 0.3),
        "10 small blobs": scattered_blobs(10, 60, 4, 0.4),
        "three spirals": [spiral(104, phase, 0.08) for phase in (0, 2.09, 4.19)],
        "two spirals": [spiral(500, phase, 0.4) for phase in (0, 3.14)],
        "four circles": [arc(1000, c, 1, 0.02) for c in ((0, 0), (2.4, 0), (0, 2.4), (2.4, 2.4))],
        "four waves": [wave(2000, height) for height in (0, 1, 2, 3)],
        "face": [
            arc(500, (0, 0), 5, 0.05),
            *(blob(100, (x, 1.5), 0.25) for x in (-2, 2)),
            arc(200, (0, 0), 3, 0.1, (0.58, 0.92)),
            box(100, (-0.1, -1), (0.1, 1)),
        ],
        "blobs in an arc": [
            arc(110, (0, 0), 13, 0.6, (-0.12, 0.62)),
            *(blob(95, (x, 0), 2.3) for x in (-5.5, 5.5)),
        ],
        "two streaks": [blob(200, (x, 0), (0.5, 4)) for x in (0, 3.2)],
        "three small": [blob(n, c, 1) for n, c in ((50, (0, 0)), (40, (7, 1)), (30, (3, 8)))],
        "unlike sizes": [
            blob(n, c, s)
            for n, c, s in (
                (500, (0, 0), 1),
                (200, (6, 0), 0.7),
                (50, (3, 5), 0.4),
                (100, (9, 6), 1),
            )
        ],
        "corridors": [
            *(box(700, (0, y), (10, y + 0.7)) for y in (0, 1.3, 2.6)),
            box(400, (10.6, 0), (11.4, 5)),
            disc(300, (3, 5), 1),
        ],
        "moons": [arc(300, (0, 0), 1, 0.1, (0, 0.5)), arc(300, (1, 0.5), 1, 0.1, (0.5, 1))],
        "blobs in 10-D": [blob(n, rng.normal(0, 1.5, 10), 1) for n in (200, 120, 80, 60)],
        "shapes and strays": [
            arc(2000, (3, 3), 2, 0.2),
            disc(700, (3, 3), 0.8),
            box(1500, (6, 0.5), (7, 6)),
            box(1500, (7.6, 0.5), (12, 1.7)),
            disc(1500, (10, 4.3), 1.5),
        ],
    }
    strays = {"shapes and strays": box(700, (0, 0), (13, 7))}
    for name, parts in classes.items():
        parts = [strays.get(name, parts[0][:0]), *parts]
        yield name, np.vstack(parts), np.repeat(range(len(parts)), list(map(len, parts)))
    for table in (datasets.load_wine(), datasets.load_digits()):
        yield f"{table.data.shape[1]} measured features", table.data, table.target + 1
