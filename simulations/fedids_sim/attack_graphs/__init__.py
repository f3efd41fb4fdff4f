"""Attack-graph experiments: data sets, analyses, explanations and pages."""
