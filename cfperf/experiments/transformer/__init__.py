"""Training presets and the search space of the power-control transformers."""
