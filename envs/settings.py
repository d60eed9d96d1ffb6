"""The settings of the built-in environments."""

from dataclasses import dataclass, field
from typing import Literal

from goal_curriculum.core.errors import require
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.envs.mazes.maze_file import GENERATED, MAX_SIDE, MAZE_NAMES
from goal_curriculum.envs.stages.settings import StageSettings


@dataclass(frozen=True, kw_only=True)
class MazeSettings(StageSettings):
    """Which maze the body is in."""

    maze: str = field(default="u", metadata={"copy_as": "maze.txt", "names": MAZE_NAMES})
    """spiral, u, rooms, generated, or a text file: # wall, . free, O origin, G goal."""
    maze_size: int = bounded(15, 5, MAX_SIDE)
    """Cells along each side of a generated maze, its border included. An odd number."""
    maze_seed: int = bounded(0, 0, 2**63 - 1)
    """Which generated maze it is."""
    task_version: int = bounded(2, 1, 2, metadata={"if_absent": 1})
    """1 tests the ant as release 0.5 did, on one start for each metre."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.maze_size % 2, f"maze_size must be odd, got {self.maze_size}")
        require(
            self.maze.lower() == GENERATED or (self.maze_size, self.maze_seed) == (15, 0),
            f"maze_size and maze_seed have no effect here; they need --maze {GENERATED}",
        )


@dataclass(frozen=True, kw_only=True)
class GridSettings(Section):
    """The random grids."""

    grid_size: int = bounded(10, 4, 32)
    """Cells along each side, the border included."""


@dataclass(frozen=True, kw_only=True)
class ArmSettings(StageSettings):
    """How often the arm is controlled."""

    action_repeat: int = 10
    """Physics steps of 0.01 s per action. An episode lasts 5 s, so this must divide 500."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.action_repeat >= 1 and 500 % self.action_repeat == 0,
            f"action_repeat must divide 500, as 1, 5 and 10 do; got {self.action_repeat}",
        )


@dataclass(frozen=True, kw_only=True)
class PointNdSettings(StageSettings):
    """The space that the point moves in."""

    dimensions: int = bounded(6, 2, 6)
    """From 2 to 6. Each one more makes the feasible part of the goal box 17 times smaller."""


@dataclass(frozen=True, kw_only=True)
class VariantSettings(StageSettings):
    """Where the starts and goals are drawn."""

    variant: Literal["vanilla", "fixobj", "interval"] = "interval"
    """As in gymnasium-robotics; with the object's start narrowed; or with the goals narrowed too,
    and far from the starts."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.variant in ("vanilla", "fixobj", "interval"), f"no variant {self.variant!r}")
