"""Gymnasium wrappers, and the server that gives them a generator's tasks."""
