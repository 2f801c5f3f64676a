"""Simulated outlines: blobs, cells and tissue."""

import numpy as np
from chance import SIDE, between, rng, sometimes, texture
from scipy import ndimage
from scipy.spatial import cKDTree
from skimage.measure import label as connected

PLACES = np.indices((SIDE, SIDE)).astype(np.float32)


def scatter(width: float, shape: tuple[int, ...], spread: float, closest: float, fill: float):
    """The centres and radii of balls, of which some are placed against an earlier one."""
    count = int(np.clip(fill * np.prod(np.divide(shape, width) + 0.5), 1, 450))
    centres, radii, placed, clumping = (
        np.empty((count, len(shape))),
        np.empty(count),
        0,
        rng.random(),
    )
    for _ in range(3 * count):
        radius = max(1.3, width / 2 * np.exp(spread * rng.uniform(-1.7, 1.5)))
        centre = rng.uniform(-0.03, 1.03, len(shape)) * shape
        if placed and sometimes(clumping):
            other, way = rng.integers(placed), rng.normal(size=len(shape))
            centre = (
                centres[other]
                + way / np.linalg.norm(way) * (radius + radii[other]) * closest * 1.02
            )
        apart = np.linalg.norm(centres[:placed] - centre, axis=1)
        if (
            apart >= closest * (radii[:placed] + radius) + 0.3 * abs(radii[:placed] - radius)
        ).all():
            centres[placed], radii[placed] = centre, radius
            placed += 1
        if placed == count:
            break
    return centres[:placed], radii[:placed]


def blobs(
    width: float,
    shape: tuple[int, ...] = (SIDE, SIDE),
    *,
    spiky: float = 0.0,
    fill: float = 0.0,
    closest: float = 0.0,
):
    """Labels of bent ellipsoids, and each pixel's distance from its centre in radii."""
    spread = rng.uniform(0.4, 1.2) if sometimes(0.25) and not spiky else rng.uniform(0.03, 0.3)
    closest = closest or (rng.uniform(0.66, 0.85) if sometimes(0.3) else rng.uniform(0.8, 1.15))
    long = rng.choice([1.0, 1.25, 1.5, 2.2], p=[0.2, 0.35, 0.35, 0.1])
    long = min(long, 1.25) if closest < 0.78 else long
    rough, corners = rng.choice([0, 0.03, 0.07]) + spiky, 8 if sometimes(0.07) else 2
    labels, nearest = np.zeros(shape, np.int32), np.ones(shape, np.float32)
    balls = scatter(width, shape, spread, closest, fill or between(0.03, 1.6))
    for label, (centre, radius) in enumerate(zip(*balls, strict=True), 1):
        stretch = rng.uniform(1.7, 2.3) if sometimes(0.04) else between(1, long)
        reach = radius * stretch * (1.2 + 4 * rough) + 1
        box = tuple(
            slice(*np.clip([int(c - reach), int(c + reach) + 1], 0, n))
            for c, n in zip(centre, shape, strict=True)
        )
        offsets = np.moveaxis(np.mgrid[box], 0, -1) - centre
        turn = (
            np.linalg.qr(rng.normal(size=(len(shape),) * 2))[0]
            if corners == 2 or sometimes(0.5)
            else np.eye(len(shape))
        )
        offsets = offsets @ turn / (radius * stretch ** np.linspace(-1, 1, len(shape)))
        far = np.linalg.norm(offsets, corners, axis=-1)
        if rough:
            angle, orders = (
                np.arctan2(offsets[..., 0], offsets[..., 1]),
                np.arange(2, 9 if spiky else 5),
            )
            sizes = rough * rng.normal(size=len(orders)) * 2 / np.maximum(orders, 3)
            far /= np.exp(
                np.cos(angle[..., None] * orders + rng.uniform(0, 7, len(orders))) @ sizes
            )
        labels[box][far < nearest[box]] = label
        nearest[box] = np.minimum(nearest[box], far)
    return labels, nearest


def oddments(width: float, odds: tuple[float, ...]) -> np.ndarray:
    """Labels of usual discs among tiny, huge, long and square shapes, which hardly touch."""
    labels, shares = np.zeros((SIDE, SIDE), np.int32), rng.dirichlet(odds)
    for label in range(1, int(between(3, 70))):
        kind, angle = rng.choice(5, p=shares), rng.uniform(0, 7) * sometimes(0.6)
        size = [between(0.8, 1.3), between(0.12, 0.45), between(2, 9), between(0.7, 1.2), 1][kind]
        y, x = (PLACES - rng.uniform(0, SIDE, (2, 1, 1))) / max(size * width / 2, 1.1)
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        along /= between(2, 5) if kind == 3 else between(1, 1.2)
        far = np.maximum(abs(along), abs(across)) if kind == 4 else np.hypot(along, across)
        if not labels[far < 1 + 4 / (size * width)].any():
            labels[far < 1] = label
    return labels


def tissue(width: float, most_stretch: float = 1.6) -> np.ndarray:
    """Labels of cells that lie wall to wall."""
    stretch, angle = between(1, most_stretch), rng.uniform(0, np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [
        stretch,
        1 / stretch,
    ]
    bend = rng.uniform(0, 0.1) * width
    places = PLACES + [
        bend * texture(width / 2) + width * rng.uniform(0.1, 0.5) * texture(2 * width)
        for _ in range(2)
    ]
    places = places.reshape(2, -1).T @ turn
    seeds = places[rng.integers(len(places), size=int(5 * (SIDE / width) ** 2) + 4)]
    pairs, kept = (
        cKDTree(seeds).query_pairs(width * rng.uniform(0.5, 0.75), output_type="ndarray"),
        np.ones(len(seeds), bool),
    )
    for first, second in pairs[np.argsort(pairs[:, 0])].tolist():
        kept[second] &= ~kept[first]
    return cKDTree(seeds[kept]).query(places)[1].reshape(SIDE, SIDE).astype(np.int32) + 1


def packed(width: float, shape: tuple[int, ...]) -> np.ndarray:
    """Labels of a volume of cells that lie wall to wall, and may be flat or long."""
    places = np.indices(shape) + width / 3 * rng.random() * np.array(
        [texture(width, shape=shape) for _ in shape]
    )
    stretch = np.array([between(0.8, 2), between(0.6, 1), 1.0])
    places = places.reshape(3, -1).T * stretch / np.cbrt(stretch.prod())
    seeds = places[rng.integers(len(places), size=int(5 * len(places) / width**3))]
    kept = np.ones(len(seeds), bool)
    for first, second in sorted(cKDTree(seeds).query_pairs(width * rng.uniform(0.5, 0.75))):
        kept[second] &= ~kept[first]
    return cKDTree(seeds[kept]).query(places)[1].reshape(shape).astype(np.int32) + 1


def edges(labels: np.ndarray) -> np.ndarray:
    """The pixels that share a face with another label."""
    found = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        turned, marks = np.moveaxis(labels, axis, 0), np.moveaxis(found, axis, 0)
        differs = turned[1:] != turned[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    return found


def distance_inside(labels: np.ndarray) -> np.ndarray:
    """From each pixel to its object's outline."""
    outline = edges(labels)
    far = ndimage.distance_transform_edt(~outline) if outline.any() else SIDE
    return ((far + 0.5) * (labels > 0)).astype(np.float32)


def largest(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each pixel, the greatest value in its object."""
    tops = np.full(labels.max() + 1, 1e-6, np.float32)
    np.maximum.at(tops, labels.ravel(), values.ravel())
    return tops[labels]


def widths(labels: np.ndarray) -> np.ndarray:
    """For each pixel, its object's equivalent diameter."""
    sizes = np.maximum(np.bincount(labels.ravel()), 1)
    return ((4 if labels.ndim == 2 else 6) / np.pi * sizes)[labels].astype(np.float32) ** (
        1 / labels.ndim
    )


def centres_of(labels: np.ndarray, far: np.ndarray) -> np.ndarray:
    """For each pixel, the place (2, Y, X) that lies deepest in its object."""
    order, deepest = np.argsort(far.ravel(), kind="stable"), np.zeros(labels.max() + 1, int)
    deepest[labels.ravel()[order]] = order
    return np.array(np.unravel_index(deepest[labels], labels.shape), np.float32)


def spread_shape() -> np.ndarray:
    """The mask of a cell that has crawled out into tapering, bent arms, most along one axis."""
    y, x = np.indices((128, 128), np.float32) - 64
    body, long = between(4, 14), between(1, 2.5)
    field = body - np.hypot(y * long**0.5, x / long**0.5)
    for arm in range(rng.integers(1, 6)):
        angle = np.pi * arm + rng.normal() * (0.25 if arm < 2 else 2)
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        length = rng.uniform(15, 60 if arm < 2 else 38)
        share = (along / length).clip(0, 1)
        tip = between(3, 10) if sometimes(0.25) else between(0.6, 2)
        half = tip * share + body * rng.uniform(0.5, 1) * (1 - share) ** between(1, 3)
        bend = rng.normal() * 0.18 * length * share**2
        field = np.maximum(field, half - np.hypot(across - bend, along - share * length))
    field += between(0.1, 1) * texture(between(1.5, 4), shape=field.shape)
    pieces = ndimage.label(ndimage.gaussian_filter(field, between(0.5, 1.2)) > 0)[0]
    return pieces == max(pieces[64, 64], 1)


def rod_shape() -> np.ndarray:
    """The mask of a bacterium, which may be bent."""
    y, x = np.indices((128, 128), np.float32) - 64
    half = between(5, 55)
    return np.hypot(y - rng.normal() * x * x / 350, x - x.clip(-half, half)) < 7


def crystal_shapes() -> list[np.ndarray]:
    """The masks of a few particles of one habit: spheres, cubes, plates, rods or grains."""
    y, x = np.indices((64, 64), np.float32) - 32
    sides = rng.choice([3, 4, 6, 7, 24], p=[0.06, 0.24, 0.12, 0.18, 0.4])
    long, uneven, shapes = between(1.5, 5) ** sometimes(0.25), between(0.01, 0.2) * (sides < 24), []
    for _ in range(4):
        angles = 2 * np.pi * (np.arange(sides) + uneven * rng.normal(size=sides)) / sides
        across = y * long * between(1, 1.2)
        faces = np.multiply.outer(np.cos(angles), x) + np.multiply.outer(np.sin(angles), across)
        faces *= 1 + uneven * rng.uniform(-1, 1, (sides, 1, 1))
        shapes.append(np.linalg.norm(faces.clip(0), between(8, 30), 0) < (14 if sides == 3 else 23))
    return shapes


def strewn(shapes: list[np.ndarray], width: float, fill: float, overlap: float) -> np.ndarray:
    """Labels of some of these masks, laid down in turn. Each may lie partly under earlier ones."""
    labels, spread, order = np.zeros((SIDE, SIDE), np.int32), rng.uniform(0.05, 0.3), rng.random()
    heading = rng.uniform(0, 7) + texture(between(20, 36)) * rng.uniform(0, 1)
    for label in range(1, int(np.clip(fill * (SIDE / width + 0.5) ** 2, 2, 170))):
        shape, centre = shapes[rng.integers(len(shapes))], rng.uniform(0, SIDE, 2)
        if labels[*centre.astype(int)]:
            continue
        step = np.sqrt(4 / np.pi * shape.sum()) / width / np.exp(spread * rng.normal())
        angle = heading[*centre.astype(int)] + rng.normal() * 2 * order**2
        turn = step * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        reach = max(shape.shape) / 2 / step
        low, high = (np.clip(centre + sign * reach, 0, SIDE).astype(int) for sign in (-1, 1))
        offset = np.divide(shape.shape, 2) + turn @ (low - centre)
        mask = ndimage.affine_transform(shape, turn, offset, np.maximum(high - low, 1), order=0)
        under = labels[low[0] : low[0] + len(mask), low[1] : low[1] + mask.shape[1]]
        if under.shape == mask.shape and np.count_nonzero(under[mask]) <= overlap * mask.sum():
            under[mask & (under == 0)] = label
    pieces = connected(labels, connectivity=2)  # what an earlier cell cuts off is left out
    sizes = np.bincount(pieces.ravel()).astype(np.float32)[pieces]
    return pieces * (sizes == largest(labels, sizes))


def rounded(labels: np.ndarray, radius: float, gap: float = 0.0) -> np.ndarray:
    """What a disc of this radius can reach from within each object."""
    core = distance_inside(labels) > radius
    if not core.any():
        return labels
    far, nearest = ndimage.distance_transform_edt(~core, return_indices=True)
    return labels[*nearest] * (far <= radius - gap)


def colony(width: float) -> np.ndarray:
    """Labels of rods that lie side by side and end to end, in patches of one direction."""
    long = between(2, 6)
    across, patches = width / np.sqrt(1.2 * long), tissue(min(width * between(2, 6), 120))
    angle = rng.uniform(0, np.pi, patches.max() + 1)[patches]
    y, x = PLACES + [width * rng.uniform(0.1, 0.5) * texture(1.2 * width) for _ in range(2)]
    lanes = np.floor((y * np.cos(angle) - x * np.sin(angle)) / across).astype(int) % 199
    own = (lanes + 31 * patches) % 199
    along = (x * np.cos(angle) + y * np.sin(angle)) / (
        across * long * rng.uniform(0.7, 1.4, 199)[own]
    )
    along += 9 * rng.random(199)[own]
    cuts = np.floor(along + 0.25 * np.sin(2.3 * along)).astype(int) % 97
    labels = connected(1 + cuts + 97 * (lanes + 199 * patches))
    labels = rounded(labels, across * rng.uniform(0.3, 0.4), rng.uniform(0, 0.06) * across)
    cover = texture(width * between(1, 4)) + rng.uniform(-0.5, 2)
    kept = np.bincount(labels.ravel(), cover.ravel()) > 0
    kept &= np.bincount(labels.ravel()) > 1.1 * across**2
    return labels * (kept & (rng.random(len(kept)) < rng.uniform(0.7, 1.3)))[labels]
