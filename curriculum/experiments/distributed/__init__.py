"""One run on many machines, with Ray."""
