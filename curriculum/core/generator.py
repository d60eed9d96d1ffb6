"""The base class of every curriculum."""

from abc import ABC, abstractmethod

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot
from goal_curriculum.core.labels import Labelled, label_episodes
from goal_curriculum.core.learning import Transitions
from goal_curriculum.core.rollouts.trajectories import Detail, Trajectories
from goal_curriculum.core.state import Stateful
from goal_curriculum.core.tasks import Episodes, Running, Tasks

Seed = int | np.random.SeedSequence | None

RECENT_EPISODES = 500


class StateGenerator(Stateful, ABC):
    """Chooses the task of every training episode, and receives each episode's result.

    A trainer calls `prepare`, then `propose` as episodes begin and `update` as they end, and so on
    in batches of any size. A subclass needs only `propose`. To be resumed exactly, it takes all its
    randomness from `self.rng` and names the attributes that it changes in `state_fields`:

        state_fields = "reach visits"

    Args:
        seed: Of `self.rng`. With None it is seeded by the operating system.
    """

    diagnostics: tuple[str, ...] = ()
    """The names of the figures that `figures` returns."""

    watches: Detail | None = None
    """What it needs to `watch` of every step, if anything."""

    reviews = False
    """Whether it wants to `review` running episodes."""

    cuts_held_episodes = False
    """Whether its reviews count where reaching the goal ends nothing. To stay put may be just right
    there, so a review that looks for progress must not."""

    state_fields = "rng _recent"

    def __init__(self, seed: Seed = None) -> None:
        self.rng = np.random.default_rng(seed)
        self._recent = Episodes.none()

    def planned_steps(self) -> int:
        """The most simulator steps that `prepare` would take now, so a budget is never passed."""
        return 0

    def prepare(self) -> None:
        """Do any work that is due and needs a simulator, such as walks."""

    def is_preparing(self) -> bool:
        """Long work comes in pieces. True if the next piece should come before more training."""
        return False

    def start_within(self, steps: int) -> None:
        """Make first tasks in fewer steps than planned, for a run too short to afford more."""

    @abstractmethod
    def propose(self, count: int) -> Tasks:
        """Tasks for the next `count` episodes."""

    def review(self, running: Running) -> Bools:
        """Which of these episodes to end now, as a time limit would. `update` receives them.

        Our own loop calls this every few steps. Other trainers never do.
        """
        return np.zeros(len(running), dtype=bool)

    def steps_to_go(self, ended: Running) -> Floats:
        """For the episodes that `review` has just ended: the steps that each still had to the goal,
        or NaN. An on-policy learner values the rest of the episode by them, in place of its critic.
        """
        return np.full(len(ended), np.nan)

    def update(self, episodes: Episodes) -> None:
        """Receive finished episodes, each once. This base keeps the latest, for `labelled`."""
        self._recent = Episodes.join([self._recent, episodes])[-RECENT_EPISODES:]

    def withdraw(self, ids: Ints) -> None:
        """These proposed tasks will have no episode after all."""

    def watch(self, episodes: Episodes, trajectories: Trajectories) -> None:
        """See the episodes of the last `update` step by step. Called only if it `watches`."""

    def take_branches(self) -> list[Transitions]:
        """The short episodes that its last `prepare` tried, if they have not been taken yet."""
        return []

    def take_demonstrations(self) -> list[Transitions]:
        """The successful episodes that it has found by itself since the last call."""
        return []

    def found_paths(self) -> Snapshot:
        """The best of those episodes so far, as the arrays of a demonstrations file."""
        return {}

    def labelled(self) -> Labelled:
        """The tasks now in play and how hard they seem, for the report. Changes nothing."""
        return label_episodes(self._recent)

    def figures(self) -> dict[str, float]:
        """The latest values of `diagnostics`, or those that exist yet, for `progress.csv`."""
        return {}

    def details(self) -> Snapshot:
        """Arrays that show the method's own state in the report, such as a teacher's choices."""
        return {}
