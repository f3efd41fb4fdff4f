"""A site: its ClientApp and what it lets a coordinator ask."""

import fedids  # noqa: F401  (switches off Flower's telemetry before any module here imports Flower)
