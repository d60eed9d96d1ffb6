"""The built-in tasks. Importing this registers them with Gymnasium; MuJoCo loads on first use."""

from dataclasses import asdict, dataclass, field
from pkgutil import resolve_name
from typing import Any, NamedTuple

import gymnasium as gym

from goal_curriculum.core.protocols import World
from goal_curriculum.envs.maze_file import BUILT_IN_MAZES


@dataclass(frozen=True, kw_only=True)
class MazeSettings:
    """Which maze the body is in."""

    maze: str = field(default="u", metadata={"copy_as": "maze.txt", "names": BUILT_IN_MAZES})
    """spiral, u, or a text file: # wall, . free, O origin, G goal."""


class TaskEntry(NamedTuple):
    world: str
    settings: type
    defaults: dict[str, Any]
    gym_id: str
    summary: str


TASKS: dict[str, TaskEntry] = {}


def register_task(name: str, entry: TaskEntry) -> None:
    TASKS[name] = entry
    entry_point = "goal_curriculum.envs.gym_env:WorldEnv"
    gym.register(entry.gym_id, entry_point, kwargs={"task": name} | entry.defaults)


def make_world(task: str, settings: Any = None, threads: int = 1) -> World:
    """The batched form of a task, with its default settings unless others are given."""
    entry = TASKS[task]
    return resolve_name(entry.world)(
        **asdict(settings or entry.settings(**entry.defaults)), threads=threads
    )


register_task(
    "point-maze",
    TaskEntry(
        "goal_curriculum.envs.point_maze:PointMaze",
        MazeSettings,
        {"maze": "spiral"},
        "goal_curriculum/PointMaze-v0",
        "a ball that must reach the goal from anywhere in a maze",
    ),
)
register_task(
    "ant-maze",
    TaskEntry(
        "goal_curriculum.envs.ant_maze:AntMaze",
        MazeSettings,
        {"maze": "u"},
        "goal_curriculum/AntMaze-v0",
        "a four-legged robot that must walk to the goal from anywhere in a maze",
    ),
)
