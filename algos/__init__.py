"""Learners, with their networks, baselines and equations."""
