"""Start-state and goal curricula for reinforcement learning with sparse rewards.

Importing this registers the built-in Gymnasium envs. It loads neither torch nor MuJoCo.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from goal_curriculum.core.batched import BatchedGoalStartExploration
from goal_curriculum.core.collection import ProgressCollection, StateCollection
from goal_curriculum.core.errors import InputError
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.rules import GoalRules, RewardSettings
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.core.sandbox import Sandbox
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.core.wrapper import GoalStartExploration
from goal_curriculum.envs import make_world
from goal_curriculum.generators.alp_gmm import AlpGmmGenerator, AlpGmmSettings
from goal_curriculum.generators.archive import ArchiveGenerator, ArchiveSettings
from goal_curriculum.generators.brownian import BrownianGenerator, BrownianSettings
from goal_curriculum.generators.paired import PairedGenerator
from goal_curriculum.generators.sagg_riac import SaggRiacGenerator, SaggRiacSettings
from goal_curriculum.generators.simple import FixedGenerator, ListGenerator, UniformGenerator, box
from goal_curriculum.generators.tscl import TsclGenerator, TsclSettings

if TYPE_CHECKING:
    from goal_curriculum.algos.policy import TrainedPolicy

__all__ = [
    "AlpGmmGenerator",
    "AlpGmmSettings",
    "ArchiveGenerator",
    "ArchiveSettings",
    "BatchedGoalStartExploration",
    "BrownianGenerator",
    "BrownianSettings",
    "Episodes",
    "FixedGenerator",
    "GoalRules",
    "GoalStartExploration",
    "InputError",
    "ListGenerator",
    "PairedGenerator",
    "ProgressCollection",
    "RewardSettings",
    "SaggRiacGenerator",
    "SaggRiacSettings",
    "Sandbox",
    "StateCollection",
    "StateGenerator",
    "Tasks",
    "TsclGenerator",
    "TsclSettings",
    "UniformGenerator",
    "box",
    "load_policy",
    "make_world",
]


def load_policy(folder: Path | str) -> "TrainedPolicy":
    """A run's last policy, as a function from observations to actions, input scaling included."""
    from goal_curriculum.algos.policy import GaussianPolicy, TrainedPolicy

    return TrainedPolicy(GaussianPolicy.load(RunFolder.open(folder).policy))
