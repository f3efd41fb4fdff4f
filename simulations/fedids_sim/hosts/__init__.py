"""The host-graph experiment and its report."""
