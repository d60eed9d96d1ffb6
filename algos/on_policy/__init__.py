"""Learners that update on the latest batch."""
