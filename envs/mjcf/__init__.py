"""A user's MJCF model as an environment of ours."""
