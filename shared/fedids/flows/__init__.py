"""Flows: their schemas, and the readers that turn files into them."""
