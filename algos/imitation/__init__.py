"""Rewards that are learned from demonstrations."""
