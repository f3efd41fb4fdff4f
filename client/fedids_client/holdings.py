"""From a real site's files to the flows that it trains on and the flows that it holds out."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedids.errors import UserError
from fedids.flows.duplicates import distinct
from fedids.flows.reader import read_flows, stop_at, stream_flows
from fedids.flows.reading import Reading
from fedids.flows.table import Flows
from fedids.holdout import HELD_OUT, hold_out
from fedids.privacy.lots import draw_lots

log = logging.getLogger(__name__)


def check_files(paths: Sequence[Path], reading: Reading) -> tuple[Flows, int]:
    """Read every row. Returns a table with their schema and classes but no flows, and how many there are."""
    none, count = None, 0
    for chunk in stream_flows(paths, reading, on_bad_row=stop_at):
        none, count = chunk.take(np.arange(0)), count + len(chunk)
    if none is None:
        raise UserError(f"{', '.join(map(str, paths))} holds no flows: name other files.")
    return none, count


def open_holdings(paths: Sequence[Path], reading: Reading) -> tuple[Flows, Flows]:
    flows = read_flows(paths, reading, purpose="train")
    usable = distinct(flows)
    train, held_out = hold_out(flows.labels[usable], [HELD_OUT], np.random.default_rng(0))
    return flows.take(usable[train]), flows.take(usable[held_out])


def private_holdings(paths: Sequence[Path], reading: Reading, key: bytes) -> tuple[Flows, Flows]:
    """One flow more in the files is at most one flow more to train on, and changes nothing else.

    So a flow of none of the run's classes is left out, not refused: by trying lists of classes, a coordinator
    would learn from refusals which attacks the site has seen.
    """
    flows = read_flows(paths, reading, purpose="evaluate")
    kept, lots = draw_lots(flows, key)
    held_out, classed = lots[:, 0] < HELD_OUT, flows.labels[kept] >= 0
    if not classed.all():
        log.warning("%s flows are of none of the run's classes, and are not trained on.", f"{(~classed).sum():,}")
    return flows.take(kept[classed & ~held_out]), flows.take(kept[held_out])
