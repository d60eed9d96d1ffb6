"""Mazes, and the environments of a point in them."""
