"""Bringing a table's coordinates and precision to one unit."""

import numpy as np

from napari_density.io.tables.columns import PIXELS
from napari_density.model.errors import InputError
from napari_density.model.units import conversion, is_length


def common_unit(
    stated: dict[str, str | None],
    wanted: str | None,
    pixel_size: float | None,
    pixel_nanometres: tuple[float, float] | None,
) -> tuple[str | None, dict[str, float]]:
    """One unit for all lengths, and each role's factor. A precision that can't follow has none.

    The caller's `pixel_size` is in that unit, and wins over the file's `pixel_nanometres`.
    """
    if pixel_size is not None and not 0 < pixel_size < np.inf:
        raise InputError(f"pixel_size must be greater than 0, not {pixel_size}.")
    lateral = stated["x"] or stated["y"] or (PIXELS if pixel_size else None)
    unit = wanted or (lateral if is_length(lateral) else None)
    pixel = dict.fromkeys(stated, pixel_size)
    if pixel_size or pixel_nanometres:
        unit = unit or "nm"
    if pixel_nanometres and not pixel_size:
        width, height = (size * conversion("nm", unit) for size in pixel_nanometres)
        pixel = {role: height if role == "y" else width for role in stated}
    if not (unit or lateral) and is_length(stated.get("z")):
        unit = stated["z"]
    factors = {}
    for role, own in stated.items():
        own = own or lateral
        if own == PIXELS and (pixel[role] or unit is None):
            factors[role] = pixel[role] or 1.0
        elif own is None or (is_length(own) and unit):
            factors[role] = conversion(own or unit, unit)
        elif role != "precision":
            raise InputError(
                f"{role} is in {own}, and the coordinates are to be in {unit or 'pixels'}. "
                "Give the size of a pixel (pixel_size=...)."
            )
    return unit, factors
