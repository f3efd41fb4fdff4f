"""Differential privacy for one flow, and secure aggregation. docs/reference/privacy.md states the guarantees."""
