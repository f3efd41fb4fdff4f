"""Many sites on one machine: splits, comparison, synthetic flows and reports."""

import fedids  # noqa: F401  (switches off Flower's telemetry before any module here imports Flower)
