"""Curricula in other libraries' trainers. Each module needs its trainer installed."""
