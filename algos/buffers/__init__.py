"""Replay buffers, and hindsight relabelling."""
