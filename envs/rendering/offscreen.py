"""Drawing a MuJoCo scene into an array, for cameras and videos."""

import atexit
import os
from functools import cache
from importlib import import_module
from typing import Any

import mujoco
import numpy as np

from goal_curriculum.core.observation_spec import Bytes
from goal_curriculum.envs.rendering.opengl import choose_offscreen_opengl, no_opengl

SPARE_SHAPES = 2000
"""For goal markers, the pieces of tendons, and flexes and skins."""


@cache
def _opengl() -> Any:
    """One context for the process. MuJoCo's own choice was made when it was imported, which may
    have been before anyone asked for an image."""
    choose_offscreen_opengl()
    name = os.environ.get("MUJOCO_GL", "").lower()
    try:
        module = import_module(f"mujoco.{name}") if name in ("osmesa", "egl") else mujoco
        context = module.GLContext(16, 16)
        context.make_current()
    except Exception as error:  # Each OpenGL back end fails with errors of its own.
        raise no_opengl(error) from None
    atexit.register(context.free)  # Later, the modules that it needs for that are gone.
    return context


class Offscreen:
    """Images of one model at one size. `update` fills `shapes`, and `image` draws them."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        _opengl().make_current()
        try:
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        except mujoco.FatalError as error:
            raise no_opengl(error) from None
        self._model, self._frame = model, mujoco.MjrRect(0, 0, width, height)
        self.shapes = mujoco.MjvScene(model, SPARE_SHAPES + model.ngeom + model.nsite)
        self.options = mujoco.MjvOption()

    def activate(self) -> None:
        """Before a series of images, since others may have drawn in between."""
        _opengl().make_current()
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)

    def update(self, data: mujoco.MjData, camera: mujoco.MjvCamera) -> None:
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            self._model, data, self.options, None, camera, everything, self.shapes
        )

    def image(self) -> Bytes:
        """[y, x, rgb], with the top row first."""
        image = np.empty((self._frame.height, self._frame.width, 3), dtype=np.uint8)
        mujoco.mjr_render(self._frame, self.shapes, self._context)
        mujoco.mjr_readPixels(image, None, self._frame, self._context)
        return image[::-1]
