"""The default settings that follow from what an environment declares, or is measured to do."""
