"""Testing a saved policy, on its test set or on a user's tasks."""

from pathlib import Path
from typing import Any

from goal_curriculum.algos.networks.layers import keep_torch_on_one_thread
from goal_curriculum.core.errors import require
from goal_curriculum.core.files.replay import NOTHING_TO_DRAW
from goal_curriculum.core.files.task_lists import read_tasks
from goal_curriculum.core.rollouts.rollout import rollout
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.core.tasks import Episodes
from goal_curriculum.experiments.building.assembly import world_for
from goal_curriculum.experiments.building.policies import saved_policy
from goal_curriculum.experiments.playback.replay import LoggedTest, write_replay
from goal_curriculum.experiments.run_logger import scores_of
from goal_curriculum.experiments.settings.saved import settings_of_run
from goal_curriculum.reports.page import write_report

TASKS_AT_ONCE = 4096


def evaluate_run(
    path: Path | str, starts: str = "", goals: str = "", replay: bool = False, **flags: Any
) -> dict[str, Any]:
    """One rollout of the mean action on each task. A start or goal left out is the task's own.
    With `replay`, the report is rebuilt with a replay of this test. `flags` may change `threads`,
    and must repeat an `env` that names code."""
    require(
        not (replay and (starts or goals)),
        "a replay is of the test set; leave out starts and goals",
    )
    folder = RunFolder.open(path)
    folder.require_own_policy()
    keep_torch_on_one_thread()  # As in training, so that the rounding is the same.
    world = world_for(settings_of_run(folder.settings, flags))
    policy = saved_policy(folder.policy, world)
    tasks = read_tasks(world, starts, goals)[0] if starts or goals else world.test_tasks()
    if replay:
        test = LoggedTest.of(world, policy)
        episodes = test.episodes
        require(write_replay(folder, world, test), NOTHING_TO_DRAW)
        write_report(folder)
    else:
        batches = (tasks[row : row + TASKS_AT_ONCE] for row in range(0, len(tasks), TASKS_AT_ONCE))
        episodes = Episodes.join([rollout(world, policy, each).episodes for each in batches])
    scores = scores_of(world, episodes)
    name, each = (
        ("returns", episodes.returns) if "return" in scores else ("solved", episodes.success)
    )
    return {
        **scores,
        **({} if starts or goals else world.visuals.scene().success_by_part(episodes.success)),
        "tasks": len(episodes),
        name: each.tolist(),
        "lengths": episodes.lengths.tolist(),
    }
