"""The scale of the clusters sought, from which every method derives its unset parameters."""

from typing import NamedTuple


class Scale(NamedTuple):
    """Clusters as a neighbourhood sees them. Counts are sums of sample weights."""

    radius: float
    """The radius of a neighbourhood that tells clusters from their surroundings."""
    count: float
    """What such a neighbourhood holds at the rim of a cluster, its centre included."""
    smallest: float
    """What the smallest cluster worth reporting holds."""
