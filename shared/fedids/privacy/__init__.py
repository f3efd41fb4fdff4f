"""Differential privacy for one flow, and secure aggregation. docs/privacy.md states the guarantees."""
