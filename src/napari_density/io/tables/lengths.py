"""Bringing a table's coordinates and precision to one unit."""

import numpy as np

from napari_density.io.tables.columns import PIXELS, PLANES
from napari_density.model.errors import InputError
from napari_density.model.units import conversion, is_length


def common_unit(
    units: dict[str, str | None],
    wanted: str | None,
    pixel_size: float | None,
    pixel_nanometres: tuple[float, float] | None,
    z_step: float | None = None,
) -> tuple[str | None, dict[str, float]]:
    """One unit for all lengths, and each role's factor. A precision that can't follow has none.

    The caller's `pixel_size` is in that unit, and wins over the file's `pixel_nanometres`.
    """
    for name, size in ("pixel_size", pixel_size), ("z_step", z_step):
        if size is not None and not 0 < size < np.inf:
            raise InputError(f"{name} must be greater than 0, not {size}.")
    lateral = units["x"] or units["y"] or (PIXELS if pixel_size else None)
    unit = wanted or (lateral if is_length(lateral) else None)
    pixel = dict.fromkeys(units, pixel_size)
    if pixel_size or pixel_nanometres:
        unit = unit or "nm"
    if pixel_nanometres and not pixel_size:
        width, height = (size * conversion("nm", unit) for size in pixel_nanometres)
        pixel = {role: height if role == "y" else width for role in units}
    if not (unit or lateral) and is_length(units.get("z")):
        unit = units["z"]
    factors = {}
    for role, own in units.items():
        own = own or lateral
        if role == "z" and z_step and not is_length(units[role]):
            factors[role] = z_step
        elif own == PLANES and unit:
            raise InputError(
                f"Its z counts planes, and x and y are in {unit}. Give the distance between planes "
                f"in {unit} (z_step=..., or --z-step), or pool the planes by picking no z (z='')."
            )
        elif own == PLANES:
            factors[role] = 1.0
        elif own == PIXELS and (pixel[role] or unit is None):
            factors[role] = pixel[role] or 1.0
        elif own is None or (is_length(own) and unit):
            factors[role] = conversion(own or unit, unit)
        elif role != "precision":
            raise InputError(
                f"{role} is in {own}, and the coordinates are to be in {unit or 'pixels'}. "
                "Give the size of a pixel (pixel_size=...)."
            )
    return unit, factors
