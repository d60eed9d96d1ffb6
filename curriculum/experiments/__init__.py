"""Settings, the outer loop and the command line."""
