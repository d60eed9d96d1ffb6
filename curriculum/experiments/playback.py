"""Watching a saved policy on some of its test tasks."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import imageio.v2 as imageio

from goal_curriculum.algos.networks.layers import keep_torch_on_one_thread
from goal_curriculum.core.arrays import evenly_spread
from goal_curriculum.core.errors import require, require_output
from goal_curriculum.core.files.snapshots import replacing_path
from goal_curriculum.core.learning import Policy
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rollouts.rollout import policy_actor, trace
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.envs.rendering.opengl import (
    can_open_window,
    choose_offscreen_opengl,
    no_opengl,
)
from goal_curriculum.experiments.building.assembly import world_for
from goal_curriculum.experiments.building.policies import saved_policy
from goal_curriculum.experiments.progress import progress_bar
from goal_curriculum.experiments.settings.saved import settings_of_run

if TYPE_CHECKING:
    from goal_curriculum.envs.rendering.video import Clip, SceneView

MAX_EPISODES = 100


def play_run(
    path: Path | str, out: Path | None = None, episodes: int = 6, env: str | None = None
) -> Path | None:
    """Open a window, or write a video if `out` is given or there is none. Returns the video."""
    folder = RunFolder.open(path)
    folder.require_own_policy()
    require(1 <= episodes <= MAX_EPISODES, f"episodes must be from 1 to {MAX_EPISODES}")
    # On macOS MuJoCo's viewer runs only under its own interpreter.
    if out is None and (sys.platform == "darwin" or not can_open_window()):
        out = folder.path / "play.mp4"
    if out:
        require_output(out, ".mp4")
        choose_offscreen_opengl()
    try:
        from goal_curriculum.envs.rendering.video import SceneView  # MuJoCo loads its OpenGL here.
    except (AttributeError, OSError, RuntimeError) as error:
        raise no_opengl(error) from None

    keep_torch_on_one_thread()
    world = world_for(settings_of_run(folder.settings, {"env": env}))
    require(world.visuals.model() is not None, "only envs with a MuJoCo adapter can be filmed")
    clips = record(world, saved_policy(folder.policy, world), episodes)
    view = SceneView(world)
    if out:
        _write_video(view, clips, out)
    else:
        view.show(clips)
    return out


def record(world: World, policy: Policy, episodes: int) -> list["Clip"]:
    """The mean action on tasks spread evenly over the test set."""
    from goal_curriculum.envs.rendering.video import Clip

    tasks, clips = world.test_tasks(), []
    for row in evenly_spread(len(tasks), episodes):
        task = tasks[row : row + 1]
        episode = trace(world, policy_actor(policy, 1), task)
        clips.append(Clip(episode.states, world.step_seconds, task.goals[0], episode.solved))
    return clips


def _write_video(view: "SceneView", clips: list["Clip"], out: Path) -> None:
    from goal_curriculum.envs.rendering.video import FRAME_RATE

    with replacing_path(out) as partial, imageio.get_writer(partial, fps=FRAME_RATE) as writer:
        for frame in progress_bar(iterable=view.frames(clips), unit=" frames"):
            writer.append_data(frame)
