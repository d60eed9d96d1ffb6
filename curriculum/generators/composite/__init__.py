"""Generators that are made of other generators."""
