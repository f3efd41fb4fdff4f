"""sent.jsonl: a line for each reply, on disk before the reply leaves."""

import hashlib
import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, Message


def record(path: Path, reply: Message, wire: bytes, round: int) -> None:
    """Log the reply's text in full, the shapes of its arrays, and the size and digest of all its bytes."""
    entry: dict[str, Any] = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "type": reply.metadata.message_type,
        "round": round,
        "bytes": len(wire),
        "sha256": hashlib.sha256(wire).hexdigest(),
    }
    if reply.has_error():
        entry["error"] = {"code": reply.error.code, "name": reply.error.reason}
    else:
        content = reply.content
        entry["values"] = {name: dict(each) for name, each in content.items() if not isinstance(each, ArrayRecord)}
        records = [each for each in content.values() if isinstance(each, ArrayRecord)]
        entry["arrays"] = {name: list(array.shape) for each in records for name, array in each.items()}
    with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(json.dumps(entry, default=bytes.hex) + "\n")
        file.flush()
        os.fsync(file.fileno())
