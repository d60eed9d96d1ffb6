"""A user's Gymnasium env as an environment of ours."""
