"""Hindsight goal generation, and its variants."""
