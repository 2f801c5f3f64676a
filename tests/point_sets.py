"""Small seeded inputs for the kernels' tests, rich in ties and coincident points."""

import numpy as np
from hypothesis import strategies as st


@st.composite
def point_sets(draw, fewest=2, most=150, dims=(1, 2, 3, 5), ties=True):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = int(rng.integers(fewest, most + 1)), draw(st.sampled_from(dims))
    if ties and draw(st.booleans()):
        return rng.integers(0, draw(st.integers(2, 12)), shape).astype(float)
    centres = rng.uniform(0, 10, (4, shape[1]))
    return centres[rng.integers(4, size=shape[0])] + rng.normal(0, 0.8, shape)


def weights_for(points, weighted):
    """Whole numbers, so that sums are exact."""
    return np.random.default_rng(len(points)).integers(1, 4 if weighted else 2, len(points)) * 1.0


def blobs(size=300, dims=2, count=3, seed=0):
    """Well-separated unit Gaussians, and each row's blob."""
    truth = np.arange(size) % count
    return np.random.default_rng(seed).normal(size=(size, dims)) + 15.0 * truth[:, None], truth


def squared_distances(a, b):
    return sum((a[:, None, axis] - b[None, :, axis]) ** 2 for axis in range(a.shape[1]))


def distances(points):
    return np.sqrt(squared_distances(points, points))


def in_lexicographic_order(points):
    return points[np.lexsort(points.T[::-1])]


def by_first_appearance(groups):
    """Labels from 1 in the order in which groups appear; -1 becomes 0."""
    names = {-1: 0}
    return np.array([names.setdefault(group, len(names)) for group in groups])


def merged_by_links(links, volumes, groups, count):
    """Merge the two groups with the most link weight over their volumes, down to `count`."""
    groups = groups.copy()
    while len(names := np.unique(groups)) > count:
        members = 1.0 * (groups == names[:, None])
        strengths = members @ links @ members.T / np.outer(members @ volumes, members @ volumes)
        np.fill_diagonal(strengths, 0)
        if not strengths.any():
            break
        a, b = np.unravel_index(strengths.argmax(), strengths.shape)
        groups[groups == names[b]] = names[a]
    return by_first_appearance(groups)
