"""Stepping simulators through episodes: for training, for tests and for generators."""
