"""Small images of many states, drawn off screen."""

import atexit
import os
from functools import cache
from importlib import import_module
from typing import Any

import mujoco
import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import InputError, require, unknown_name
from goal_curriculum.core.observation_spec import Bytes
from goal_curriculum.core.protocols import World
from goal_curriculum.envs.rendering.opengl import INSTALL_HINT, choose_offscreen_opengl
from goal_curriculum.envs.rendering.video import SceneView

SPARE_SHAPES = 2000
"""For the pieces of tendons, and for flexes and skins."""


@cache
def _opengl() -> Any:
    """One context for the process. MuJoCo's own choice was made when it was imported, which may
    have been before anyone asked for a camera."""
    choose_offscreen_opengl()
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's threads cost a small image more time.
    name = os.environ.get("MUJOCO_GL", "").lower()
    try:
        module = import_module(f"mujoco.{name}") if name in ("osmesa", "egl") else mujoco
        context = module.GLContext(16, 16)
    except Exception as error:  # Each OpenGL back end fails with errors of its own.
        raise InputError(f"OpenGL did not start ({str(error)[:80]}); {INSTALL_HINT}") from None
    atexit.register(context.free)  # Later, the modules that it needs for that are gone.
    return context


class Camera:
    def __init__(self, world: World, name: str, side: int, version: int = 2) -> None:
        require(
            world.visuals.model() is not None, "a camera needs an environment with a MuJoCo model"
        )
        self._view = view = SceneView(world, "none" if version > 1 else "all")
        model = view.model
        for geom, radius in world.visuals.enlarged:
            model.geom(geom).size[0] = radius
        # Shadows, smoothing and round shapes cost a software renderer most of its time.
        quality = model.vis.quality
        quality.shadowsize, quality.offsamples, quality.numquads = 0, 0, 1
        quality.numslices, quality.numstacks = 8, 4
        model.vis.global_.offwidth = model.vis.global_.offheight = side
        self._eye, names = mujoco.MjvCamera(), [model.camera(n).name for n in range(model.ncam)]
        if name in names:
            self._eye.type, self._eye.fixedcamid = (
                mujoco.mjtCamera.mjCAMERA_FIXED,
                names.index(name),
            )
        elif name.lower() == "scene":
            view.aim(self._eye)
        else:
            raise unknown_name("camera", name, ["scene", *filter(None, names)])
        _opengl().make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._shapes = mujoco.MjvScene(model, SPARE_SHAPES + model.ngeom + model.nsite)
        for flag in mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION:
            self._shapes.flags[flag] = False
        self._options, self._frame = mujoco.MjvOption(), mujoco.MjrRect(0, 0, side, side)
        if version == 1:
            self._options.tendongroup = self._options.flexgroup = np.zeros(mujoco.mjNGROUP)

    def images(self, states: Floats) -> Bytes:
        """[state, y, x, rgb], with the top row first."""
        model, data, side = self._view.model, self._view.data, self._frame.width
        images = np.empty((len(states), side, side, 3), dtype=np.uint8)
        _opengl().make_current()
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        for state, image in zip(states, images, strict=True):
            self._view.pose(state)
            everything = mujoco.mjtCatBit.mjCAT_ALL
            mujoco.mjv_updateScene(
                model, data, self._options, None, self._eye, everything, self._shapes
            )
            mujoco.mjr_render(self._frame, self._shapes, self._context)
            mujoco.mjr_readPixels(image, None, self._frame, self._context)
        return images[:, ::-1]
