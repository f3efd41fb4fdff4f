"""Printing what `server status` and `client status` find."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedids.base.text import printable

if TYPE_CHECKING:
    from fedids.federation.status import Peer, Status

AsJson = Annotated[bool, typer.Option("--json", help="Print the status as JSON.")]


def traffic(peer: "Peer") -> str:
    """To and from the peer."""
    return f"{peer.bytes_sent / 1e6:.1f} MB sent, {peer.bytes_received / 1e6:.1f} MB received"


def has_finished(folder: Path) -> bool:
    """For `--once`."""
    from fedids.federation.folders import finished_mark

    if finished := finished_mark(folder).exists():
        print(printable(f"The last run has finished. For another, leave out --once or remove {finished_mark(folder)}."))
    return finished


def print_status(status: "Status", facts: dict[str, str], as_json: bool) -> None:
    if as_json:
        print(json.dumps(status.model_dump(), indent=2))
        return
    lines = facts | {
        "state": "running" if status.running else "not running",
        "round": f"{status.round} of {status.rounds}" if status.rounds else "none yet",
        "latest": status.latest or "nothing",
        "last error": status.last_error or "none",
    }
    for label, text in lines.items():
        print(f"{label + ':':<13}{text}")
    for peer in status.peers:
        print(f"{peer.name}: {'connected' if peer.connected else 'not connected'}, {traffic(peer)}")
        if peer.last_error:
            print(f"  last error: {peer.last_error}")
