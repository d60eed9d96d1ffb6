"""The default curriculum, and its parts."""
