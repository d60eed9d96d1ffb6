"""A run's settings: their sections, the presets, and how their layers combine."""
