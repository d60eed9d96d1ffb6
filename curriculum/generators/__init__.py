"""Curricula: one module for each method."""
