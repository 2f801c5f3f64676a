"""The counts that mean on one sampling what others meant on another."""

from collections.abc import Callable, Sequence
from math import prod

from napari_density.methods.base import Method
from napari_density.model.units import rounded
from napari_density.neighbours.lattice import lattice_count


def thinned(count: float, share: float) -> float:
    """What a neighbourhood holds with `share` of the points; its own centre is always there."""
    return 1 + (count - 1) * share if count > 1 else count


def counts_for_share(method: Method, share: float) -> dict[str, float]:
    """The counts of `method` that change where there are `share` times as many points."""
    return _changed_counts(method, lambda _, count: thinned(count, share))


def counts_for_spacing(
    method: Method, old: Sequence[float], new: Sequence[float], by_colour: bool = False
) -> dict[str, float]:
    """The counts of `method` that change from pixels of the size `old` to `new`.

    A count within the method's radius follows the exact lattice, and any other the pixel's area.
    `by_colour`, a pixel's neighbours may fall outside the radius, but never the pixel itself.
    """
    radius = method.own_radius

    def equivalent(name: str, count: float) -> float:
        if radius and name == method.count_parameter:
            before, after = lattice_count(radius, old), lattice_count(radius, new)
            if by_colour and before > 1:
                return thinned(count, (after - 1) / (before - 1))
            return count * after / before
        return count * prod(old) / prod(new)

    return _changed_counts(method, equivalent)


def _changed_counts(method: Method, equivalent: Callable[[str, float], float]) -> dict[str, float]:
    changes = {}
    for declared in method.declarations():
        count = getattr(method, declared.name)
        # The least that a count can be means "no threshold", on any sampling.
        if declared.quantity == "count" and count and count > 1:
            value = max(equivalent(declared.name, count), declared.minimum or 0)
            value = round(value) if declared.type is int else rounded(value, 4)
            if value != count:
                changes[declared.name] = value
    return changes
