"""Showing recorded episodes with MuJoCo's renderer, in a window or as video frames."""

import copy
import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.protocols import World

FRAME_RATE = 25
WIDTH, HEIGHT = 640, 480
PAUSE_SECONDS = 0.5
CLOSING_SECONDS = 10.0
SOUGHT, REACHED = (0.95, 0.77, 0.1, 0.55), (0.1, 0.75, 0.35, 0.7)


class Clip(NamedTuple):
    states: Floats
    step_seconds: float
    goal: Floats
    solved: bool


def _add_ball(shapes: mujoco.MjvScene, place: Floats, radius: float, colour: Floats) -> None:
    shape, ball = shapes.geoms[shapes.ngeom], mujoco.mjtGeom.mjGEOM_SPHERE
    mujoco.mjv_initGeom(shape, ball, np.full(3, radius), place, np.eye(3).ravel(), colour)
    shapes.ngeom += 1


class Stage:
    """A task's model under a camera that sees its whole scene. States begin with its positions."""

    def __init__(self, world: World) -> None:
        self.model, self.scene = copy.copy(world.model), world.scene()
        left, top, right, bottom = self.scene.bounds
        right = left + (right - left) / max(len(self.scene.stages), 1)
        height = self.scene.goal[2] + 0.2 if self.scene.side else 0.0
        whole = ((left + right) / 2, (top + bottom) / 2, height), max(right - left, bottom - top)
        self._centre, self._size = world.view or whole
        self._is_close = bool(self.scene.side or world.view)
        self._shows_goal = world.goal_is_shown
        self.model.stat.extent = self._size
        self.model.vis.global_.offwidth, self.model.vis.global_.offheight = WIDTH, HEIGHT
        self.model.vis.headlight.ambient = 0.35
        self.data = mujoco.MjData(self.model)

    def aim(self, camera: mujoco.MjvCamera) -> None:
        camera.lookat = self._centre
        view = (
            (2.2, -35 if self.scene.varies == "starts" else 150, -25)
            if self._is_close
            else (1.4, 90, -82)
        )
        camera.distance, camera.azimuth, camera.elevation = view[0] * self._size, *view[1:]

    def _moments(self, clip: Clip) -> Iterator[bool]:
        """Pose the model for each frame, between the recorded steps. Yields True once solved."""
        times = clip.step_seconds * np.arange(len(clip.states))
        positions = clip.states[:, : self.model.nq].T
        for moment in np.arange(0, times[-1] + PAUSE_SECONDS, 1 / FRAME_RATE):
            self.data.qpos = [np.interp(moment, times, column) for column in positions]
            mujoco.mj_kinematics(self.model, self.data)
            yield clip.solved and moment >= times[-1]

    def _mark_goal(self, shapes: mujoco.MjvScene, clip: Clip, reached: bool) -> None:
        """With a ball; in the hand, with one for each fingertip or with a turned copy."""
        colour, radius = (
            np.array(REACHED if reached else SOUGHT, np.float32),
            self.scene.goal_radius,
        )
        places = np.append(clip.goal, 0.0)[None, :3]
        for region in self.scene.regions:
            _add_ball(shapes, np.array([region.x, region.y, 0.0]), region.radius, colour)
        if not self._shows_goal:
            return
        if self.scene.drawn and len(clip.goal) == 4:
            self.data.mocap_quat[0] = clip.goal
            places, radius = self.data.mocap_pos + np.array([0, 0, 0.09]), 0.01
        elif self.scene.drawn:
            places = clip.goal.reshape(-1, 3)
        for place in places:
            _add_ball(shapes, place, radius, colour)

    def renderer(self) -> mujoco.Renderer:
        return mujoco.Renderer(self.model, HEIGHT, WIDTH)

    def frames(
        self, renderer: mujoco.Renderer, clips: Sequence[Clip]
    ) -> Iterator[NDArray[np.uint8]]:
        camera = mujoco.MjvCamera()
        self.aim(camera)
        for clip in clips:
            for reached in self._moments(clip):
                renderer.update_scene(self.data, camera)
                self._mark_goal(renderer.scene, clip, reached)
                yield renderer.render()

    def show(self, clips: Sequence[Clip]) -> None:
        """Play the clips in real time, over and over, until the window is closed."""
        before = set(threading.enumerate())
        try:
            self._show(clips)
        finally:
            # The viewer draws on a thread of its own, which crashes if Python exits under it.
            for thread in set(threading.enumerate()) - before:
                thread.join(CLOSING_SECONDS)

    def _show(self, clips: Sequence[Clip]) -> None:
        from mujoco.viewer import launch_passive

        with launch_passive(
            self.model, self.data, show_left_ui=False, show_right_ui=False
        ) as window:
            self.aim(window.cam)
            for clip in itertools.cycle(clips):
                for reached in self._moments(clip):
                    began = time.perf_counter()
                    if not window.is_running():
                        return
                    with window.lock():
                        window.user_scn.ngeom = 0
                        self._mark_goal(window.user_scn, clip, reached)
                    window.sync()
                    time.sleep(max(0.0, began + 1 / FRAME_RATE - time.perf_counter()))
