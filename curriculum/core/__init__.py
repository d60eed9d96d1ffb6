"""Tasks, episodes, labels, reward rules and the run folder: what all other parts share."""
