"""One random example for each network: what it is shown, and what it should answer."""

from functools import cache
from typing import NamedTuple

import camera
import numpy as np
import sources
import specimens
from chance import SIDE, between, per_object, rng, sometimes, texture
from layouts import distance_inside, edges, largest, widths
from scipy import ndimage

from napari_density.images.learned.inputs import (
    CELL_ENLARGEMENT,
    PLANE_OFFSETS,
    WIDTH,
    compress,
    is_flat,
    optical_density,
    remove_background,
)

NOTHING = np.zeros((SIDE, SIDE), np.int32)
HAEMATOXYLIN, EOSIN, DAB = np.array([(0.65, 0.7, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)])
FLUORESCENT = "nuclei/fluorescence", "pictures/nuclei/kromp"
STAINED = "nuclei/stained", "pictures/tissue/tnbc"


class Scene(NamedTuple):
    inputs: np.ndarray
    labels: np.ndarray
    depth: np.ndarray
    width: np.ndarray
    known: np.ndarray
    """Where the labels can be trusted."""
    kind: tuple[int, int] = (0, 0)
    """Whether it shows whole cells, and whether in phase contrast."""


def _width() -> float:
    """Mostly near the working width, but the search for the diameter meets any."""
    return WIDTH * (between(0.25, 6) if sometimes(0.2) else between(0.6, 1.5))


def _scene(
    planes, labels, *, known=None, kind=(0, 0), nuclei=None, depth=None, width=None, flat=None
) -> Scene:
    """Pad the planes, and prepare them as `segment` does, for a contrast that is roughly right."""
    planes = planes.astype(np.float32)
    if depth is None:
        far = distance_inside(labels)
        depth, width = far / np.minimum(largest(labels, far), WIDTH), widths(labels)
    shown = np.ones(labels.shape, bool)
    if sometimes(0.18):
        area, is_round = camera.padding()
        fill = rng.choice([np.median(planes), planes.min() - between(0.02, 5), between(1, 20)])
        shown = ~area
        if sometimes(0.3):  # a rotation mixes the padding into the next pixels
            soft = ndimage.uniform_filter(area.astype(np.float32), 2)
            planes = np.where(soft > 0.99, np.float32(fill), planes * (1 - soft) + soft * fill)
        elif is_round and sometimes(0.6):
            soft = ndimage.gaussian_filter(area.astype(np.float32), between(0.4, 2))
            planes = planes * (1 - soft) + soft * (fill + 0.01 * texture(0.3))
        else:
            planes = np.where(area, np.float32(fill), planes)
    if labels.any() and np.median(width[labels > 0]) < 6 and sometimes(0.2):
        shown, labels = camera.small_image(), NOTHING
        planes = (
            camera.through_lens(planes, 2) * between(0.1, 1) + between(0.3, 5) + 0.02 * texture(0.4)
        )
        planes = ndimage.uniform_filter(planes * shown, (1, 2, 2))
        depth, kind = 0 * depth, (0, 0)
    own = is_flat(planes[len(planes) // 2]).astype(np.float32)
    flat = own if flat is None else np.where(shown, flat, own)
    signal = remove_background(planes.astype(np.float32))
    if sometimes(0.15):  # few grey levels leave a dim background flat here and there
        patches = (texture(between(0.3, 2)) * rng.random() + rng.uniform(-0.5, 1)).clip(0, 1)
        flat = np.maximum(
            flat,
            patches * (signal.mean(0) < np.quantile(signal, rng.uniform(0.2, 0.7))) * (labels == 0),
        )
    level = signal.mean(0) if len(planes) == 3 else signal[len(planes) // 2]
    inside = (labels > 0) & shown
    if inside.sum() > 20 and np.median(width[inside]) < 3 * WIDTH:
        contrast = max(np.median(level[inside]), 0.3 * np.quantile(level[inside], 0.9), 1e-3)
        contrast *= between(0.01, 3) if sometimes(0.15) else between(0.6, 1.7)
    else:
        contrast = max(np.quantile(level[shown], 0.98) if shown.any() else 1, 0.01) * between(
            0.15, 3
        )
    inputs = [*compress(signal, contrast), flat, *([] if nuclei is None else [nuclei * shown])]
    known = np.ones(labels.shape, bool) if known is None else known
    known = known & ~((labels > 0) & (width > 5.2 * WIDTH))  # these were taken for lighting
    return Scene(
        np.array(inputs, np.float32), labels * shown, depth.clip(0, 1) * shown, width, known, kind
    )


def _imaged(dye: np.ndarray, blur: float = 1.8, noise: float = 0.9) -> np.ndarray:
    return camera.clipped(
        camera.with_noise(camera.through_lens(specimens.with_clutter(dye)[None], blur), noise)
    )


def _real_nuclei(width: float) -> tuple[np.ndarray, np.ndarray]:
    (dye,), labels, _ = sources.view(FLUORESCENT[sometimes(0.35)], width)
    if sometimes(0.3):
        dye = np.sign(dye) * abs(dye) ** between(0.7, 1.5)
    if sometimes(0.3):
        dye = specimens.speckled(dye, labels > 0, width)
    return dye, labels


def fluorescence() -> Scene:
    width, choice = _width(), rng.random()
    if choice < 0.09:
        dye, labels = specimens.drawing(WIDTH * between(0.7, 1.6))
        planes = camera.through_lens(dye[None], 1.3) if sometimes(0.75) else dye[None]
        return _scene(camera.with_noise(planes, 0.1) if sometimes(0.7) else planes, labels)
    if choice < 0.12:
        dye, labels = specimens.dots(between(5, 11))
        return _scene(camera.with_noise(dye[None], 0.5) + between(0.01, 0.3) * texture(50), labels)
    if choice < 0.16:
        dye, labels = specimens.dyed_blobs(between(10, 60), fill=between(0.01, 0.5))
        planes, flat = camera.photon_counts(dye, 20)
        return _scene(planes, labels, flat=flat)
    if choice < 0.53:
        dye, labels = _real_nuclei(width)
        return _scene(_imaged(dye, 1.2) if sometimes(0.55) else dye[None], labels)
    if choice < 0.75:
        dye, labels = specimens.dyed_blobs(width)
        if sometimes(0.2):  # a mask or a clean image
            planes = camera.through_lens(dye[None], 1.6) if sometimes(0.7) else dye[None]
            return _scene(camera.with_noise(planes, 0.1) if sometimes(0.6) else planes, labels)
        return _scene(_imaged(dye), labels)
    if choice < 0.78:  # the gaps between objects are no objects
        dye = (
            specimens.dyed_blobs(width, fill=between(0.3, 1.6))[0]
            if sometimes(0.6)
            else _real_nuclei(width)[0]
        )
        return _scene(-_imaged(dye), NOTHING)
    if choice < 0.83:
        light, labels, clumps = _section(width)
        grey = light.mean(0, keepdims=True) / light.std()
        return _scene(-grey, labels, known=~clumps) if sometimes(0.55) else _scene(grey, NOTHING)
    if choice < 0.93:
        noise, flat = camera.empty_field()
        return _scene(noise, NOTHING, flat=flat)
    width = max(width, 8)
    if choice < 0.96:
        planes = _imaged(specimens.membranes(width)[0], 1.0, 0.3) * rng.choice([-1, 1])
        return _scene(planes, NOTHING, kind=(1, 0))
    if choice < 0.98:
        dye, labels, _ = specimens.cytoplasm(width)
        return _scene(_imaged(dye, 1.0, 0.3), labels, known=NOTHING > 0, kind=(1, 0))
    return _scene(
        _imaged(specimens.phase_contrast(width), 1.0, 0.3), NOTHING, known=NOTHING > 0, kind=(0, 1)
    )


def rare_fluorescence() -> Scene:
    """The same, with more of what is rare there: squares, and spots in strong noise."""
    if sometimes(0.7):
        return fluorescence()
    if sometimes(0.35):
        return _scene(*camera.faint_spots())
    if sometimes(0.25):
        noise, flat = camera.empty_field()
        return _scene(noise, NOTHING, flat=flat)
    dye, labels = specimens.drawing(WIDTH * between(0.6, 2), (1, 0.5, 0.1, 0.2, 3))
    planes = camera.through_lens(dye[None], 0.7)
    if sometimes(0.5):
        return _scene(camera.with_noise(planes, 0.03), labels)
    return _scene(
        planes, labels, flat=ndimage.uniform_filter(1.0 * ~edges(labels), 2) ** rng.random()
    )


def _tinted(stain: np.ndarray, spread: float) -> np.ndarray:
    colour = abs(stain + spread * rng.normal(size=3))
    return (colour / np.linalg.norm(colour))[:, None, None]


def _stroma() -> np.ndarray:
    """Fibres and cytoplasm, with gaps."""
    fibres = np.exp(
        between(0.15, 0.6) * texture(between(0.5, 2), between(1, 7))
        + 0.25 * texture(between(3, 10))
    )
    gaps = texture(between(1.5, 12), between(1, 4)) + 0.4 * texture(1.2) + rng.uniform(0, 2.2)
    return fibres * np.clip(gaps * between(1, 4), 0.03, 1)


def _section(width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transmitted light, labels and clumps of a real or simulated section, often stained anew."""
    if sometimes(0.62):
        light, labels, clumps = sources.view(STAINED[sometimes(0.55)], width)
        density = -np.log(np.clip(light / np.quantile(light, 0.995), 0.02, 1.1))
        if sometimes(0.45):
            mixing = np.eye(3) + 0.12 * rng.normal(size=(3, 3))
            return _photographed(np.tensordot(mixing, density, 1) * between(0.6, 2)), labels, clumps
        stains = np.array([HAEMATOXYLIN, (0.2, 0.85, 0.45)]).T
        nuclear, counter = np.tensordot(np.linalg.pinv(stains), density, 1).clip(0)
    else:
        nuclear, labels = (
            specimens.dyed_blobs(width, fill=between(0.15, 1.6))
            if sometimes(0.6)
            else _real_nuclei(width)
        )
        nuclear, clumps, counter = np.sqrt(nuclear.clip(0, 3) + 0.04) - 0.2, NOTHING > 0, _stroma()
        if sometimes(0.45):  # open chromatin within a dark rim
            hollow = (
                np.clip(distance_inside(labels) - 1, 0, 1.5)
                / 1.5
                * (per_object(labels, 1) > between(0.3, 1.5))
            )
            nuclear *= 1 - rng.uniform(0.3, 0.75) * hollow
        outside = 1 - ndimage.gaussian_filter((labels > 0).astype(np.float32), 0.6) * rng.uniform(
            0.5, 1
        )
        nuclear = (nuclear + between(0.04, 0.5) * counter * outside) * between(0.5, 1.6)
        counter = counter * outside * between(0.15, 0.9)
    return _photographed(_restained(nuclear, counter, labels, width)), labels, clumps


def _restained(
    nuclear: np.ndarray, counter: np.ndarray, labels: np.ndarray, width: float
) -> np.ndarray:
    """The optical density under haematoxylin, with eosin or with DAB in any part of the cells."""
    if sometimes(0.5):
        return (
            _tinted(HAEMATOXYLIN, 0.1) * nuclear
            + _tinted(EOSIN + 0.15, 0.12) * counter * between(0.5, 2)
        ) * between(0.7, 1.9)
    blue, brown = _tinted(np.array([0.72, 0.58, 0.3]), 0.07), _tinted(DAB, 0.06)
    inside = ndimage.gaussian_filter((labels > 0).astype(np.float32), 0.7)
    density = blue * nuclear * between(0.5, 1.4) + _tinted(np.ones(3), 0.25) * counter * between(
        0.1, 0.7
    )
    if sometimes(0.45):
        positive = ndimage.gaussian_filter(
            (per_object(labels, 1) > between(0.3, 2)) * per_object(labels, 0.4), 0.6
        )
        density += nuclear * (
            brown * positive * between(0.6, 2.2) - 0.6 * blue * positive.clip(0, 1) * 0.5
        )
    if sometimes(0.65) and labels.any():
        far, nearest = ndimage.distance_transform_edt(labels == 0, return_indices=True)
        cells = labels[*nearest] * (far < width * between(0.2, 0.9))
        walls = ndimage.gaussian_filter(edges(cells).astype(np.float32), between(0.4, 1.2))
        amount = (
            sometimes(0.6) * between(0.4, 2) * walls
            + between(0.1, 1.2)
            * per_object(cells, 0.5)
            * (counter / (counter.mean() + 0.01)) ** 0.5
        )
        patches = np.clip(texture(between(6, 30)) + rng.uniform(0, 2), 0, 1) * np.exp(
            0.3 * texture(between(0.6, 3))
        )
        density += brown * amount * patches * (1 - 0.9 * inside)
    return density


def _photographed(density: np.ndarray) -> np.ndarray:
    light = camera.through_lens(np.exp(-density).astype(np.float32), 1.0) * rng.uniform(
        0.92, 1, (3, 1, 1)
    )
    light = camera.with_noise(light, 0.07)
    if sometimes(0.3):
        light = (
            np.moveaxis(
                camera.as_jpeg(np.moveaxis(light, 0, -1) * 250, int(rng.integers(50, 95))), -1, 0
            )
            / 250
        )
    return light


def stain() -> Scene:
    light, labels, clumps = _section(min(_width(), 4 * WIDTH))
    flat = None
    if sometimes(0.09):
        noise, flat = camera.empty_field(3)
        light, labels = noise * rng.uniform(0.5, 1, (3, 1, 1)), NOTHING
    elif sometimes(0.03):  # fluorescence in colour, whose gaps are no nuclei
        dye = _imaged(specimens.dyed_blobs(_width(), fill=between(0.3, 1.6))[0])
        light, labels = dye * rng.random((3, 1, 1)) ** 2, NOTHING
    elif sometimes(0.25):  # bare glass beside the tissue
        glass = texture(between(8, 30)) > rng.uniform(-0.5, 1)
        glass = np.where(labels > 0, np.bincount(labels.ravel(), glass.ravel())[labels] > 0, glass)
        soft = ndimage.gaussian_filter(glass.astype(np.float32), between(0.5, 2))
        white = camera.with_noise(
            np.quantile(light, 0.998, axis=(1, 2), keepdims=True) + 0 * light, 0.02
        )
        light, labels = light * (1 - soft) + white * soft, labels * ~glass
    black, white = np.quantile(light[:, ::2, ::2], [0.001, 0.999])
    black -= sometimes(0.5) * rng.uniform(0, 0.2) * (white - black)
    return _scene(
        optical_density((light - black) / (white - black + 1e-6)), labels, known=~clumps, flat=flat
    )


def cells() -> Scene:
    width = max(_width() * CELL_ENLARGEMENT, 8)
    if sometimes(0.05):
        noise, flat = camera.empty_field()
        return _scene(noise, NOTHING, nuclei=NOTHING, flat=flat)
    if sometimes(0.42):
        dye, labels = specimens.membranes(width)
        nuclei = specimens.nuclei_in(labels) if sometimes(0.25) else NOTHING
    else:
        dye, labels, nuclei = specimens.cytoplasm(width)
        nuclei = nuclei if sometimes(0.7) else NOTHING
    if not nuclei.any() and sometimes(0.08):
        return _scene(-_imaged(dye, 1.1, 0.5), NOTHING, nuclei=NOTHING)
    nuclei = nuclei * (rng.random(labels.max() + 1) < 0.97)[labels]
    nuclei = ndimage.gaussian_filter((nuclei * ~edges(labels)).astype(np.float32), 0.5)
    return _scene(_imaged(dye, 1.1, 0.5), labels, nuclei=nuclei)


@cache
def _simulated_volume(_number: int):
    dye, labels = specimens.dyed_blobs(WIDTH, (56, 80, 80), fill=between(0.1, 1.3))
    blur = between(0.4, 1.2)
    return sources.as_volume(
        ndimage.gaussian_filter(dye, (blur * between(1, 3), blur, blur)), labels
    )


def stack() -> Scene:
    choice = rng.random()
    if choice < 0.1:
        noise, flat = camera.empty_field(7)
        return _scene(
            ndimage.gaussian_filter1d(noise, between(0.2, 3), 0, mode="nearest"), NOTHING, flat=flat
        )
    if choice < 0.35:
        stacks = sources.volumes("pictures/volumes/embryos", (1.75, 0.8, 0.8))
    elif choice < 0.5:
        stacks = sources.volumes("nuclei/volume", (0.284, 0.127, 0.127))
    else:
        stacks = [_simulated_volume(int(rng.integers(90)))]
    own, dye, depth, width = stacks[rng.integers(len(stacks))]
    step = own / min(_width(), 60)
    z, *centre = np.unravel_index(rng.choice(np.flatnonzero(depth)), depth.shape)
    z = int(np.clip(z + rng.normal(0, own / 3), 0, len(dye) - 1))
    along = step * (between(0.7, 3) if sometimes(0.2) else between(0.85, 1.2)) * rng.choice([-1, 1])
    ends = (z - rng.integers(8), z + rng.integers(8)) if sometimes(0.12) else (0, len(dye))
    planes = np.add.outer(PLANE_OFFSETS, [-0.7, 0, 0.7]) * along + z
    planes = planes.round().astype(int).clip(*ends).clip(0, len(dye) - 1)
    grid = sources.random_grid(np.array(centre), step)
    seen = ndimage.gaussian_filter(dye[planes].mean(1), (0, step / 3, step / 3))
    seen = np.stack([sources.sampled(plane, grid) for plane in seen])
    if choice > 0.5 or sometimes(0.4):
        if sometimes(0.4):
            seen = seen + between(0.1, 0.7) * ndimage.gaussian_filter(seen.mean(0), between(3, 9))
        seen = seen * np.exp(between(0.02, 0.35) * texture(40)) + between(0.01, 0.3) * texture(50)
        seen = camera.clipped(camera.with_noise(seen, 1.0)) if sometimes(0.93) else seen
    depth, width = sources.sampled(depth[z], grid, 0), sources.sampled(width[z], grid, 0) / step
    if sometimes(0.04):
        return _scene(-seen, NOTHING)
    return _scene(seen, (depth > 0).astype(np.int32), depth=depth, width=width)
