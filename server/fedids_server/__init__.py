"""The coordinator: its ServerApp, aggregation and evaluation."""

import fedids  # noqa: F401  (switches off Flower's telemetry before any module here imports Flower)
