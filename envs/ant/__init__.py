"""The ant, in a maze and on open ground."""
