"""The only package that touches Flower's internal names. It is tested on the version in pyproject.toml."""

from fedids.flower_internals.identity import assign_message_id, start_local_run

__all__ = ["assign_message_id", "start_local_run"]
