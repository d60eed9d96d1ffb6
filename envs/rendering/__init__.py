"""Images and videos of states."""
