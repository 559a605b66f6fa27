"""Training presets, search spaces, sweeps, and the scoring of candidate solutions."""
