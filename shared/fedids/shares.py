"""How much each site counts in a round. The coordinator applies this, or under secure aggregation the sites do."""

from collections.abc import Sequence

MAJORITY_NEEDS = 3
"""With fewer sites, the median could be the hostile one's, and one site must hold half the weight."""


def shares(sizes: Sequence[int]) -> list[float]:
    """Each site's weight: in proportion to the size it claims, but from three sites up never over half."""
    total, largest = sum(sizes), max(sizes)
    if len(sizes) >= MAJORITY_NEEDS and 2 * largest > total:
        return shares([min(size, total - largest) for size in sizes])
    return [size / total for size in sizes]
