"""Training presets and search spaces of the SUNet beamformers."""
