"""One random example for the network: what it is shown, and what it should answer."""

from functools import cache
from typing import NamedTuple

import camera
import numpy as np
import optics
import sources
import specimens
from chance import SIDE, between, per_object, rng, sometimes, texture
from layouts import PLACES, blobs, distance_inside, edges, largest, widths
from scipy import ndimage

from napari_density.images.learned.inputs import (
    CELL_WIDTH,
    PLANE_STEP,
    WIDTH,
    Seek,
    assemble,
    guess_contrast,
    is_mostly_dark,
    measure_contrast,
    optical_density,
    take_details,
)

NOTHING = np.zeros((SIDE, SIDE), np.int32)
HAEMATOXYLIN, EOSIN, DAB = np.array([(0.65, 0.7, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)])
FLUORESCENT = {
    "nuclei/fluorescence": 10,
    "pictures/nuclei/kromp": 5,
    "pictures/nuclei/bbbc039": 2,
    "pictures/nuclei/cellbindb_nuclei": 2,
}
STAINED = {"nuclei/stained": 4, "pictures/tissue/tnbc": 5, "pictures/tissue/cellbindb_he": 1}
CELLS = {
    "pictures/unstained/usiigaci": 20,
    "pictures/unstained/bbbc030": 7,
    "pictures/unstained/baby_yeast": 1.5,
    "pictures/cells/ecoli_dapi": 2,
    "pictures/cells/cellbindb_membranes": 1,
    "pictures/volumes/plant_patch": 2,
    "pictures/other/axons": 1.5,
    "pictures/other/pebbles": 2,
}

VOLUMES = {
    ("pictures/volumes/embryos", (1.75, 0.8, 0.8)): 25,
    ("nuclei/volume", (0.284, 0.127, 0.127)): 20,
    ("pictures/volumes/stardist_3d", (2, 1, 1)): 5,
    None: 50,
}
CELL_VOLUMES = {("pictures/volumes/plant_patch", (1.2, 1, 1)): 25, None: 75}
"""Each with its voxel size. None stands for the simulated ones."""
_FILLED = 18  # of the 60 simulated volumes of cells; the rest have stained walls

LIGHTS = {
    optics.adherent: (0.26, 0.2, 0.22, 0.03, 0.29),
    optics.suspended: (0.25, 0.4, 0.25, 0.05, 0.05),
    optics.bacteria: (0.6, 0.08, 0.12, 0.02, 0.18),
}
"""How often each specimen is seen in each light."""
DYED = {optics.filamentous: 10, specimens.cytoplasm: 7, specimens.ringed: 3}


class Scene(NamedTuple):
    inputs: np.ndarray
    labels: np.ndarray
    depth: np.ndarray
    width: np.ndarray
    known: np.ndarray
    """Where the labels can be trusted."""
    has_cells: bool = False
    """Whether it shows whole cells, and not nuclei or other plain blobs."""
    is_bright: bool = True
    is_flat: bool = True
    """Whether the depth is that within the plane."""


def pick(odds: dict):
    return list(odds)[rng.choice(len(odds), p=np.divide([*odds.values()], sum(odds.values())))]


def _width(seek: Seek, usual: float = WIDTH) -> float:
    """Mostly near the working width, but the search for the diameter meets any."""
    strays = {"anything": 0.45, "cells": 0.14, "bright": 0.07}[seek]
    return usual * (between(0.25, 6) if sometimes(strays) else between(0.62, 1.45))


def _padded(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With a frame, a missing tile, a scale bar or a well's surround; and where that is not."""
    area, is_round = camera.padding()
    fill = rng.choice([np.median(planes), planes.min() - between(0.02, 12), between(1, 30)])
    soft = area.astype(np.float32)
    if is_round and sometimes(0.6):
        soft, fill = ndimage.gaussian_filter(soft, between(0.4, 2)), fill + 0.01 * texture(0.3)
    elif sometimes(0.7):  # resizing mixes the padding into the next pixels
        soft = ndimage.gaussian_filter(soft, between(0.4, 1))
    return planes * (1 - soft) + soft * fill, ~area


def _scene(
    seek: Seek,
    planes,
    labels,
    *,
    known=None,
    has_cells=False,
    is_bright=True,
    nuclei=None,
    depth=None,
    width=None,
) -> Scene:
    """Prepare one plane, three colours or seven planes as `segment` does."""
    is_flat, shown = depth is None, np.ones(labels.shape, bool)
    if sometimes(0.06 if has_cells else 0.17):
        planes, shown = _padded(planes)
    known = np.ones(labels.shape, bool) if known is None else known
    if is_flat and sometimes(0.1):  # beyond an image's edge, its last pixels go on
        y, x = (np.arange(SIDE).clip(*rng.integers((0, 100), (60, 170))) for _ in range(2))
        known = known & np.outer(y == np.arange(SIDE), x == np.arange(SIDE))
        planes, labels, shown = (each[..., y[:, None], x] for each in (planes, labels, shown))
        nuclei = None if nuclei is None else nuclei[y[:, None], x]
    if is_flat:
        labels = labels * shown  # an object that padding cuts has a core of its own
        far = distance_inside(labels)
        depth, width = far / np.minimum(largest(labels, far), WIDTH), widths(labels)
    if labels.any() and np.median(width[labels > 0]) < 7.5 and sometimes(0.2):
        shown, labels, depth = camera.small_image(), NOTHING, 0 * depth
        planes = camera.through_lens(planes, 2) * between(0.1, 1) + between(0.3, 5)
        planes = ndimage.uniform_filter((planes + 0.02 * texture(0.4)) * shown, (1, 2, 2))
    planes = planes.astype(np.float32)
    details = take_details(planes[:, None] if len(planes) == 3 else planes[None])
    z, inside = details.shape[1] // 2, (labels > 0) & shown
    if seek != "bright" and len(planes) != 3 and is_mostly_dark(details) != sometimes(0.12):
        details, is_bright = -details, False
    contrasts = measure_contrast(details[:, z, None])[0]
    usual = inside & (width < 3 * WIDTH)
    if usual.sum() > 20 and sometimes(0.3 if seek == "anything" else 0.8):
        contrast = max(np.median(contrasts[usual]), 1e-3) * between(0.55, 1.8)
    else:
        contrast = guess_contrast(contrasts) * between(0.35, 2.5 if inside.any() else 5)
    nuclei = None if nuclei is None else np.broadcast_to(nuclei * shown, details.shape[1:])
    inputs = assemble(details, z, contrast, seek, nuclei)
    answers = labels * shown, depth.clip(0, 1) * shown, width, known
    return Scene(inputs, *answers, has_cells, is_bright, is_flat)


def _imaged(dye: np.ndarray, blur: float = 1.8, noise: float = 0.9) -> np.ndarray:
    return camera.clipped(
        camera.with_noise(camera.through_lens(specimens.with_clutter(dye)[None], blur), noise)
    )


def _real_nuclei(width: float) -> tuple[np.ndarray, np.ndarray]:
    (dye,), labels, _ = sources.view(pick(FLUORESCENT), width)
    if sometimes(0.3):
        dye = np.sign(dye) * abs(dye) ** between(0.7, 1.5)
    if sometimes(0.3):
        dye = specimens.speckled(dye, labels > 0, width)
    return dye, labels


def _with_glare(dye: np.ndarray, labels: np.ndarray, width: float):
    """With one object that is far wider or far brighter than the rest."""
    far = np.linalg.norm(PLACES - rng.uniform(0, SIDE, (2, 1, 1)), axis=0)
    radius = width * between(0.7, 4.5)
    covered = np.isin(labels, labels[far < radius + 1]) & (labels > 0)
    dye = np.where(
        far < radius, between(0.8, 200) if radius < width else between(0.8, 12), dye * ~covered
    )
    return dye, np.where(far < radius, labels.max() + 1, labels * ~covered)


def nuclei(seek: Seek | None) -> Scene:
    """Fluorescent nuclei, and other bright blobs."""
    seek = seek or pick({"bright": 73, "anything": 25, "cells": 2})
    width, choice = _width(seek), rng.random()
    if choice < 0.44:
        dye, labels = _real_nuclei(width)
        planes = _imaged(dye, 1.4) if sometimes(0.5) else dye[None]
    elif choice < 0.61:
        dye, labels = specimens.crowded_nuclei(max(width, 8))
        planes = _imaged(dye, 1.0, 0.4) if sometimes(0.6) else camera.with_noise(dye[None], 0.2)
    elif choice < 0.68:
        dye, labels = specimens.dyed_blobs(between(12, 70), fill=between(0.01, 0.7))
        planes = camera.photon_counts(dye, 20)
    else:
        dye, labels = specimens.dyed_blobs(width)
        if sometimes(0.15):
            dye, labels = _with_glare(dye, labels, width)
        planes = _imaged(dye, 2.2)
        if sometimes(0.2):  # a mask or a clean image
            planes = camera.through_lens(dye[None], 2) if sometimes(0.7) else dye[None]
            planes = camera.with_noise(planes, 0.1) if sometimes(0.6) else planes
    if seek == "bright" and sometimes(0.03):  # the gaps between objects are no objects
        return _scene(seek, -planes, NOTHING)
    if seek == "anything" and sometimes(0.3):  # a colour image is first taken for a stained one
        light = planes / np.quantile(planes, 0.999).clip(0.5) * rng.random((3, 1, 1)) ** 2
        return _scene(seek, optical_density(light.clip(0, 1)), labels, is_bright=False)
    return _scene(seek, planes, labels)


def drawn(seek: Seek | None) -> Scene:
    """Even shapes of very different sizes, and spots."""
    seek, choice = seek or pick({"bright": 65, "anything": 35}), rng.random()
    if choice < 0.11:
        return _scene(seek, *camera.faint_spots())
    if choice < 0.22:
        dye, labels = specimens.dots(between(6, 14))
        planes = camera.with_noise(dye[None], 0.5) + between(0.01, 0.3) * texture(50)
        return _scene(seek, planes, labels)
    if choice < 0.52:  # even discs that touch, and may differ much in brightness
        width = WIDTH * (between(0.4, 3) if sometimes(0.3) else between(0.7, 1.5))
        labels = blobs(width, fill=between(0.02, 1.5), closest=rng.uniform(0.62, 1.05))[0]
        planes = camera.through_lens(per_object(labels, rng.choice([0, 0, 0.2, 1.1]))[None], 3)
        return _scene(seek, camera.with_noise(planes, 0.9) if sometimes(0.75) else planes, labels)
    odds = (1, 0.5, 0.1, 0.2, 3) if sometimes(0.2) else (1.5, 1.5, 0.2, 0.3, 0.5)
    dye, labels = specimens.drawing(WIDTH * between(0.6, 1.8), odds)
    if sometimes(0.12):
        dye, labels = _with_glare(dye, labels, WIDTH)
    planes = camera.through_lens(dye[None], 1.8) if sometimes(0.8) else dye[None]
    planes = planes + sometimes(0.2) * between(0.1, 1) * texture(36)
    return _scene(seek, camera.with_noise(planes, 0.25) if sometimes(0.7) else planes, labels)


def particles(seek: Seek | None) -> Scene:
    seek = seek or pick({"bright": 65, "anything": 35})
    shown, labels = specimens.particles(max(_width(seek), 7))
    return _scene(seek, camera.with_noise(camera.through_lens(shown[None], 1.3), 0.5), labels)


def empty(seek: Seek | None, planes: int = 0) -> Scene:
    seek = seek or pick({"bright": 35, "anything": 50, "cells": 15})
    count = planes or pick({1: 70, 3: 15 * (seek != "cells"), 7: 15})
    noise = camera.empty_field(count)
    if count == 7:
        noise = ndimage.gaussian_filter1d(noise, between(0.2, 3), 0, mode="nearest")
    noise = noise * (rng.uniform(0.5, 1, (3, 1, 1)) if count == 3 else 1)
    return _scene(seek, noise + sometimes(0.3) * between(0.05, 2) * texture(36), NOTHING)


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
        light, labels, clumps = sources.view(pick(STAINED), width)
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


def section(seek: Seek | None) -> Scene:
    """Stained tissue, mostly in colour."""
    seek = seek or pick({"bright": 75, "anything": 25})
    light, labels, clumps = _section(min(_width(seek), 4 * WIDTH))
    if sometimes(0.25):  # bare glass beside the tissue
        glass = texture(between(8, 30)) > rng.uniform(-0.5, 1)
        glass = np.where(labels > 0, np.bincount(labels.ravel(), glass.ravel())[labels] > 0, glass)
        soft = ndimage.gaussian_filter(glass.astype(np.float32), between(0.5, 2))
        white = camera.with_noise(
            np.quantile(light, 0.998, axis=(1, 2), keepdims=True) + 0 * light, 0.02
        )
        light, labels = light * (1 - soft) + white * soft, labels * ~glass
    if sometimes(0.15):
        return _scene(seek, -light.mean(0, keepdims=True) / light.std() / 2, labels, known=~clumps)
    black, white = np.quantile(light[:, ::2, ::2], [0.001, 0.999])
    black -= sometimes(0.5) * rng.uniform(0, 0.2) * (white - black)
    planes = optical_density((light - black) / (white - black + 1e-6))
    return _scene(seek, planes, labels, known=~clumps)


def _real_cells(width: float) -> tuple[np.ndarray, np.ndarray]:
    """Often as other optics might have shown them."""
    (light,), labels, _ = sources.view(folder := pick(CELLS), width)
    if "unstained" in folder and sometimes(0.35):
        down, across = np.gradient(light)
        blurred = ndimage.gaussian_filter(light, between(0.7, 4))
        light = rng.normal() * light + rng.normal() * blurred + rng.normal() * 2 * (down + across)
        light /= np.quantile(abs(light), 0.9) + 1e-3
    if sometimes(0.3):
        light = np.sinh(np.arcsinh(light) * np.where(light > 0, *rng.uniform(0.6, 1.4, 2)))
    return light, labels


def _pillars(thickness: np.ndarray, labels: np.ndarray, width: float):
    """With the posts that hold up a microfluidic chamber, which are no cells."""
    far = np.linalg.norm(PLACES - rng.uniform(0, SIDE, (2, 1, 1)), between(2, 5), axis=0)
    radius = width * between(0.6, 1.3)
    covered = np.isin(labels, labels[far < radius]) & (labels > 0)
    return np.where(far < radius, between(0.8, 2), thickness * ~covered), labels * ~covered


def cells(seek: Seek | None) -> Scene:
    """Whole cells in any light, and for some the mask of their nuclei."""
    seek = seek or pick({"cells": 80, "anything": 20})
    width, nuclei = max(_width(seek, CELL_WIDTH if seek == "cells" else WIDTH * 1.15), 8), None
    kind = pick({"real": 28, "living": 44, "membranes": 8, "dyed": 20})
    if kind == "real":
        light, labels = _real_cells(width)
        planes = light[None] + sometimes(0.3) * between(0.05, 0.7) * texture(36)
        if sometimes(0.5):
            planes = camera.with_noise(camera.through_lens(planes, 1.1), 0.5)
    elif kind == "living":
        specimen = pick({optics.adherent: 55, optics.suspended: 24, optics.bacteria: 21})
        thickness, labels, nuclei = specimen(width)
        if specimen is optics.bacteria and sometimes(0.3):
            thickness, labels = _pillars(thickness, labels, width)
        light = optics.through_optics(thickness, width, LIGHTS[specimen])
        planes = camera.clipped(
            camera.with_noise(camera.through_lens(light[None], 1.4), between(0.08, 0.4))
        )
    else:
        if kind == "membranes":
            dye, labels = specimens.membranes(width)
        else:
            dye, labels, nuclei = pick(DYED)(width)
        planes = _imaged(dye, 1.2, 0.5)
    if sometimes(0.07):  # one layer of cells, in a series of focal planes
        defocus = between(0.05, 1) * abs(np.arange(-3, 4) + rng.normal())
        planes = np.stack([ndimage.gaussian_filter(planes[0], blur) for blur in defocus])
        planes = camera.with_noise(planes, 0.3)
    elif seek == "anything" and sometimes(0.12):  # a colour image is first taken for a stained one
        low, high = np.quantile(planes, [0.001, 0.999])
        planes = optical_density((planes - low) / (high - low + 1e-6) * rng.random((3, 1, 1)))
    if seek == "cells" and sometimes(0.45 if kind == "dyed" else 0.33):
        nuclei = optics.round_nuclei(labels, width)[0] if nuclei is None else nuclei
        nuclei = nuclei * (rng.random(labels.max() + 1) < 0.97)[labels] * ~edges(labels)
        nuclei = ndimage.gaussian_filter(nuclei.astype(np.float32), 0.5)
    else:
        nuclei = None
    return _scene(seek, planes, labels, has_cells=True, nuclei=nuclei)


@cache
def _simulated_volume(number: int, has_cells: bool):
    if has_cells:
        dye, labels = specimens.cells_in_depth(20, (56, 88, 88), number >= _FILLED)
    else:
        dye, labels = specimens.dyed_blobs(16, (56, 80, 80), fill=between(0.1, 1.3))
    blur = between(0.4, 1.2)
    return sources.as_volume(
        ndimage.gaussian_filter(dye, (blur * between(1, 3), blur, blur)), labels
    )


def stack(seek: Seek | None, has_cells: bool = False) -> Scene:
    """Seven planes through nuclei, or through whole cells."""
    seek = seek or pick({"cells" if has_cells else "bright": 80, "anything": 20})
    source = pick(CELL_VOLUMES if has_cells else VOLUMES)
    # Evenly filled round cells cannot be told from nuclei.
    number = int(rng.integers(_FILLED * (has_cells and seek == "anything"), 60))
    stacks = sources.volumes(*source) if source else [_simulated_volume(number, has_cells)]
    own, dye, depth, width = stacks[rng.integers(len(stacks))]
    step = own / min(_width(seek, CELL_WIDTH if seek == "cells" else WIDTH), 70)
    z, *centre = np.unravel_index(rng.choice(np.flatnonzero(depth)), depth.shape)
    z = int(np.clip(z + rng.normal(0, own / 3), 0, len(dye) - 1))
    along = step * (between(0.7, 3) if sometimes(0.2) else between(0.85, 1.2)) * rng.choice([-1, 1])
    ends = (z - rng.integers(8), z + rng.integers(8)) if sometimes(0.12) else (0, len(dye))
    planes = np.add.outer(PLANE_STEP * np.arange(-3, 4), [-1, 0, 1]) * along + z
    planes = planes.round().astype(int).clip(*ends).clip(0, len(dye) - 1)
    grid = sources.random_grid(np.array(centre), step)
    seen = ndimage.gaussian_filter(dye[planes].mean(1), (0, step / 3, step / 3))
    seen = np.stack([sources.sampled(plane, grid) for plane in seen])
    if not source or sometimes(0.4):
        if sometimes(0.4):
            seen = seen + between(0.1, 0.7) * ndimage.gaussian_filter(seen.mean(0), between(3, 9))
        seen = seen * np.exp(between(0.02, 0.35) * texture(40)) + between(0.01, 0.3) * texture(50)
        seen = camera.clipped(camera.with_noise(seen, 1.0)) if sometimes(0.93) else seen
    depth, width = sources.sampled(depth[z], grid, 0), sources.sampled(width[z], grid, 0) / step
    labels, nuclei = (depth > 0).astype(np.int32), None
    if seek == "cells" and not source and sometimes(0.3):
        nuclei = depth + between(0.03, 0.15) * texture(CELL_WIDTH / 3) > rng.uniform(0.4, 0.65)
        nuclei = ndimage.gaussian_filter(nuclei.astype(np.float32), 0.5)
    return _scene(seek, seen, labels, has_cells=has_cells, nuclei=nuclei, depth=depth, width=width)


def cell_stack(seek: Seek | None) -> Scene:
    return stack(seek, has_cells=True)


MIXES = {
    None: {cells: 40, nuclei: 23, section: 16, stack: 8, drawn: 7, empty: 6},
    "anything": {
        cells: 31,
        cell_stack: 3,
        nuclei: 24,
        section: 15,
        stack: 6,
        particles: 3,
        drawn: 8,
        empty: 10,
    },
    "bright": {nuclei: 38, section: 45, drawn: 13, empty: 4},
    "cells": {cells: 79, cell_stack: 17, nuclei: 1, empty: 3},
}
"""How often each kind of scene comes up: for the common trunk, and for each network."""


def scene(seek: Seek | None) -> Scene:
    return pick(MIXES[seek])(seek)


def stack_or_empty() -> Scene:
    return empty("bright", 7) if sometimes(0.07) else stack("bright")


def rare_bright() -> Scene:
    """With more of what is rare in real images: extreme sizes, deep overlaps and empty fields."""
    return pick({nuclei: 30, section: 38, particles: 5, drawn: 19, empty: 8})("bright")


def doubtful(seek: Seek) -> Scene:
    """With still more drawings and empty fields, where a wrong answer is plain to see."""
    return pick({drawn: 20, empty: 20 if seek == "anything" else 3, scene: 65})(seek)
