"""The settings that belong to no part of a run, but to the whole."""

from dataclasses import dataclass, field

from goal_curriculum.algos.schedules import Schedule
from goal_curriculum.core.errors import require_between
from goal_curriculum.core.sections import Section, bounded


@dataclass(frozen=True, kw_only=True)
class RunSettings(Section):
    """What is trained, and for how long."""

    task: str = "point-maze"
    """The environment to learn in."""
    generator: str = "frontier"
    """What chooses the tasks to practise: their starts, or their goals if the test varies those.
    module:Class or file.py:Class is one of your own."""
    goal_generator: str = ""
    """In a maze, a second generator that chooses the goals while the first chooses the starts."""
    learner: str = "trpo"
    """What improves the policy."""
    added_reward: str = ""
    """gail or bgail: a reward for acting as demonstrations do, on top of the environment's."""
    seed: int = bounded(0, 0, 2**63 - 1)
    """The same settings and seed give the same run."""
    steps: int = 8_000_000
    """The budget of simulator steps: training, walks, filters and labelling, but not the test."""
    until: float = bounded(0.0, 0, 1)
    """Stop before the budget is spent, once this share of 100 validation tasks is solved. They are
    drawn afresh, apart from the test set, and their steps count. 0 is off."""
    schedule: Schedule = "constant"
    """How the learner's step sizes fall: its learning rates, or its bound on the KL divergence."""
    schedule_steps: int = bounded(0, 0, 10**12)
    """The steps over which they fall. 0 is the budget that the run begins with."""
    final_pace: float = bounded(0.05, 1e-6, 1)
    """The final learning-rate multiplier: the share of their first size that they keep."""
    averaged_updates: int = bounded(0, 0, 10**12)
    """A moving average of the policy's weights, over about this many updates, is what gets tested
    and saved. It is steadier than the weights that train. 0 is off."""
    simulations: int = bounded(256, 1, 4096)
    """The number of parallel envs: episodes that run side by side."""
    evaluate_every: int = bounded(0, 0, 10**12)
    """Iterations (learner updates) between tests. 0 means 10, or more where a test could take more
    steps than the training between two; on your own env, small tests with a share of the steps."""
    threads: int = bounded(0, 0, 256)
    """Cores for the simulations: threads for built-in physics, and processes for your own env. 0
    is all usable ones, up to 8. A learner that replays uses a second one too. They do not change
    the result."""
    workers: int = 0
    """Ray actors that share the simulations, here or on the cluster at --address. With 0 they run
    in this process."""
    device: str = "cpu"
    """Where the learner's networks run, such as cuda. The physics always runs on the CPU."""
    init_from: str = field(
        default="", metadata={"copy_as": "initial-policy.npz", "in_folder": "policy.npz"}
    )
    """A run folder whose policy this run starts from."""
    tensorboard: bool = False
    """Also log the progress for TensorBoard, in the run folder."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self.simulations, 10**12, self, "steps")
        require_between(0, min(self.simulations, 1024), self, "workers")
