"""A curriculum that stores a state for each cell of a grid."""

from goal_curriculum.generators.archive.generator import ArchiveGenerator, ArchiveSettings

__all__ = ["ArchiveGenerator", "ArchiveSettings"]
