"""The built-in tasks. Importing this registers them with Gymnasium; MuJoCo loads on first use."""

from dataclasses import asdict, dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

import gymnasium as gym

from goal_curriculum.core.errors import require
from goal_curriculum.core.protocols import World
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.envs.external.settings import EnvSettings, MjcfSettings
from goal_curriculum.envs.mazes.maze_file import GENERATED, MAX_SIDE, MAZE_NAMES


@dataclass(frozen=True, kw_only=True)
class MazeSettings(Section):
    """Which maze the body is in."""

    maze: str = field(default="u", metadata={"copy_as": "maze.txt", "names": MAZE_NAMES})
    """spiral, u, rooms, generated, or a text file: # wall, . free, O origin, G goal."""
    maze_size: int = bounded(15, 5, MAX_SIDE)
    """Cells along each side of a generated maze, its border included. An odd number."""
    maze_seed: int = bounded(0, 0, 2**63 - 1)
    """Which generated maze it is."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.maze_size % 2, f"maze_size must be odd, got {self.maze_size}")
        require(
            self.maze.lower() == GENERATED or (self.maze_size, self.maze_seed) == (15, 0),
            f"maze_size and maze_seed have no effect here; they need --maze {GENERATED}",
        )


@dataclass(frozen=True, kw_only=True)
class StageSettings(MazeSettings):
    """The maze, and the order in which its regions must be visited."""

    machine: str = field(default="visit", metadata={"copy_as": "machine.txt", "names": ("visit",)})
    """A reward machine's text file, or visit: a, then b, then c, and never x."""
    regions: str = "a(8, 0) b(0, 8) c(8, 8) x(4, 4, 1.2)"
    """Where each of its propositions is true: name(x, y) or name(x, y, radius)."""
    shaping: float = bounded(0.0, 0, 0.999)
    """Reward progress through the machine, by potentials with this discount, such as 0.9."""
    horizon: int = bounded(0, 0, 100_000)
    """Steps per episode. 0 allows a way across the maze for each edge that must be taken."""


@dataclass(frozen=True, kw_only=True)
class GridSettings(Section):
    """The random grids."""

    grid_size: int = bounded(10, 4, 32)
    """Cells along each side, the border included."""


@dataclass(frozen=True, kw_only=True)
class ArmSettings:
    """How often the arm is controlled."""

    action_repeat: int = 10
    """Physics steps of 0.01 s per action. An episode lasts 5 s, so this must divide 500."""

    def __post_init__(self) -> None:
        require(
            self.action_repeat >= 1 and 500 % self.action_repeat == 0,
            f"action_repeat must divide 500, as 1, 5 and 10 do; got {self.action_repeat}",
        )


@dataclass(frozen=True, kw_only=True)
class PointNdSettings(Section):
    """The space that the point moves in."""

    dimensions: int = bounded(6, 2, 6)
    """From 2 to 6. Each one more makes the feasible part of the goal box 17 times smaller."""


@dataclass(frozen=True, kw_only=True)
class VariantSettings:
    """Where the starts and goals are drawn."""

    variant: Literal["vanilla", "fixobj", "interval"] = "interval"
    """As in gymnasium-robotics; with the object's start narrowed; or with the goals narrowed too,
    and far from the starts."""

    def __post_init__(self) -> None:
        require(self.variant in ("vanilla", "fixobj", "interval"), f"no variant {self.variant!r}")


@dataclass(frozen=True, kw_only=True)
class NoSettings:
    """This task has no settings."""


class TaskEntry(NamedTuple):
    world: str
    settings: type
    defaults: dict[str, Any]
    gym_id: str
    summary: str
    has_inner_reward: bool = True
    """Whether its simulators give a reward of their own."""


TASKS: dict[str, TaskEntry] = {}
OWN_TASKS = {
    "env": TaskEntry(
        "goal_curriculum.envs.external.world:open_env", EnvSettings, {}, "", "your own env: --env"
    ),
    "mjcf": TaskEntry(
        "goal_curriculum.envs.mjcf.world:MjcfWorld",
        MjcfSettings,
        {},
        "",
        "your own model: --mjcf",
        has_inner_reward=False,
    ),
}


def register_task(name: str, entry: TaskEntry) -> None:
    TASKS[name] = entry
    entry_point = "goal_curriculum.envs.gym_env:WorldEnv"
    gym.register(entry.gym_id, entry_point, kwargs={"task": name} | entry.defaults)


def make_world(task: str, settings: Any = None, threads: int = 1) -> World:
    """The batched form of a task, with its default settings unless others are given."""
    entry = (TASKS | OWN_TASKS)[task]
    return resolve_name(entry.world)(
        **asdict(settings or entry.settings(**entry.defaults)), threads=threads
    )


register_task(
    "point-maze",
    TaskEntry(
        "goal_curriculum.envs.mazes.point_maze:PointMaze",
        MazeSettings,
        {"maze": "spiral"},
        "goal_curriculum/PointMaze-v0",
        "a ball that must reach the goal from anywhere in a maze",
        has_inner_reward=False,
    ),
)
register_task(
    "ant-maze",
    TaskEntry(
        "goal_curriculum.envs.ant.ant_maze:AntMaze",
        MazeSettings,
        {"maze": "u"},
        "goal_curriculum/AntMaze-v0",
        "a four-legged robot that must walk to the goal from anywhere in a maze",
    ),
)
register_task(
    "point-maze-goals",
    TaskEntry(
        "goal_curriculum.envs.mazes.point_maze:PointMazeGoals",
        MazeSettings,
        {"maze": "spiral"},
        "goal_curriculum/PointMazeGoals-v0",
        "a ball that must reach any place in a maze from the origin",
        has_inner_reward=False,
    ),
)
register_task(
    "point-maze-stages",
    TaskEntry(
        "goal_curriculum.envs.mazes.staged_maze:StagedMaze",
        StageSettings,
        {"maze": "rooms"},
        "goal_curriculum/PointMazeStages-v0",
        "a ball that must visit places of a maze in the order of a reward machine",
    ),
)
register_task(
    "grid-maze",
    TaskEntry(
        "goal_curriculum.envs.mazes.grid_maze:GridMaze",
        GridSettings,
        {},
        "goal_curriculum/GridMaze-v0",
        "a robot with the map of a random grid, that must find out where it is",
        has_inner_reward=False,
    ),
)
register_task(
    "ant-maze-goals",
    TaskEntry(
        "goal_curriculum.envs.ant.ant_maze:AntMazeGoals",
        MazeSettings,
        {"maze": "u"},
        "goal_curriculum/AntMazeGoals-v0",
        "the ant, which must reach any place in a maze from the origin",
    ),
)
register_task(
    "ant-goals",
    TaskEntry(
        "goal_curriculum.envs.ant.free_ant:FreeAnt",
        NoSettings,
        {},
        "goal_curriculum/AntGoals-v0",
        "the ant on open ground, with goals up to 5 m away along each axis",
    ),
)
register_task(
    "point-nd",
    TaskEntry(
        "goal_curriculum.envs.point_nd:PointNd",
        PointNdSettings,
        {},
        "goal_curriculum/PointNd-v0",
        "a point in 2 to 6 dimensions, where almost all goals are out of reach",
        has_inner_reward=False,
    ),
)
register_task(
    "arm-ring",
    TaskEntry(
        "goal_curriculum.envs.arm.tasks:RingOnPeg",
        ArmSettings,
        {},
        "goal_curriculum/ArmRing-v0",
        "a seven-joint arm that must put a ring on a peg",
        has_inner_reward=False,
    ),
)
register_task(
    "arm-key",
    TaskEntry(
        "goal_curriculum.envs.arm.tasks:KeyInLock",
        ArmSettings,
        {},
        "goal_curriculum/ArmKey-v0",
        "the arm, which must insert a key, turn it, push it home and turn it back",
        has_inner_reward=False,
    ),
)
for _name, _world, _settings, _summary in [
    (
        "fetch-reach",
        "fetch_tasks:FetchReach",
        VariantSettings,
        "the Fetch arm moves its gripper to a point",
    ),
    ("fetch-push", "fetch_tasks:FetchPush", VariantSettings, "it pushes a block across the table"),
    (
        "fetch-slide",
        "fetch_tasks:FetchSlide",
        VariantSettings,
        "it knocks a puck to a place beyond its reach",
    ),
    (
        "fetch-pick",
        "fetch_tasks:FetchPick",
        VariantSettings,
        "it picks a block up and holds it at the goal",
    ),
    ("fetch-obstacle", "fetch_tasks:FetchObstacle", NoSettings, "it takes a block past a low wall"),
    (
        "fetch-labyrinth",
        "fetch_tasks:FetchLabyrinth",
        NoSettings,
        "it pushes a block round three high walls",
    ),
    ("hand-reach", "hand:HandReach", NoSettings, "the Shadow Hand touches a finger with its thumb"),
    ("hand-block", "hand:HandBlock", VariantSettings, "it turns a block in its palm"),
    ("hand-egg", "hand:HandEgg", VariantSettings, "it turns an egg"),
    ("hand-pen", "hand:HandPen", VariantSettings, "it turns a pen"),
    (
        "wheeled-arm",
        "wheeled_arm:WheeledArm",
        NoSettings,
        "an arm on wheels carries a cube between two tables",
    ),
]:
    _id = f"goal_curriculum/{_world.partition(':')[2]}-v0"
    register_task(
        _name,
        TaskEntry(
            f"goal_curriculum.envs.robotics.{_world}",
            _settings,
            {},
            _id,
            _summary,
            has_inner_reward=False,
        ),
    )
