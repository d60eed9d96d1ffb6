"""Curricula that practise where success is changing fastest."""
