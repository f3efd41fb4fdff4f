"""How a round's updates become the next global state. docs/training.md compares the strategies."""

from collections.abc import Callable

from fedids.optimiser import State
from fedids_server.strategies import robust
from fedids_server.strategies.averaging import Round, average, fedadam

STRATEGIES: dict[str, Callable[[Round], State]] = {
    "synced-adam": average,
    "fedavg": average,
    "fedprox": average,  # its proximal term is the sites' work
    "fedadam": fedadam,
    "median": robust.median,
    "trimmed-mean": robust.trimmed_mean,
    "multi-krum": robust.multi_krum,
}
