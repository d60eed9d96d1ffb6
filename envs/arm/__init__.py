"""The seven-joint arm, with its ring and its key."""
