"""`fedids client run DIR`, with whichever fault the file DIR/fault names when a round comes."""

import sys
import time
from pathlib import Path

import torch

from fedids.training.optimiser import State
from fedids_cli.main import main
from fedids_client.partner import Partner

FOLDER = Path(sys.argv[-1])
SPOILED = {
    "not finite": lambda state: State(state.weights * torch.nan, state.moments),
    "misshapen": lambda state: State(state.weights, state.moments[:, 1:]),
    "oversized": lambda state: State(state.weights, state.moments.repeat(1, 200)),
    "negative moment": lambda state: State(state.weights, -state.moments),
    "crash": lambda state: float("secret-path"),
}
honestly = Partner.train


def fault():
    return (FOLDER / "fault").read_text() if (FOLDER / "fault").exists() else ""


def train(site, request, start):
    time.sleep(0.1)  # leaves the processor to the other tests
    while fault() in ("stall", f"stall in round {request.round}"):
        (FOLDER / "stalled").touch()
        time.sleep(0.05)
    return SPOILED.get(fault(), lambda state: state)(honestly(site, request, start))


if __name__ == "__main__":
    Partner.train = train
    main()
