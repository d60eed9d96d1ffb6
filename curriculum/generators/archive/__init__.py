"""A curriculum that stores a state for each cell of a grid."""
