"""Finding an OpenGL for MuJoCo, which chooses one when it is first imported."""

import ctypes.util
import os
import sys
import textwrap
import warnings

from goal_curriculum.core.errors import InputError, require

INSTALL_HINT = (
    "install OSMesa: `sudo apt install libosmesa6` on Debian or Ubuntu, "
    "`sudo dnf install mesa-libOSMesa` on Fedora"
)


def no_opengl(error: Exception) -> InputError:
    cause = textwrap.shorten(str(error), 120, placeholder=" …")
    return InputError(f"OpenGL did not start ({cause}); {INSTALL_HINT}")


def can_open_window() -> bool:
    """By trying: DISPLAY is often set where there is no screen, or a screen without OpenGL."""
    import glfw

    with warnings.catch_warnings(action="ignore"):
        if not glfw.init():
            return False
        glfw.window_hint(glfw.VISIBLE, False)
        window = glfw.create_window(16, 16, "", None, None)
        glfw.default_window_hints()
        if window:
            glfw.destroy_window(window)
        return bool(window)


def choose_offscreen_opengl() -> None:
    """Set MUJOCO_GL on a Linux machine with no screen, unless the user has."""
    if os.environ.get("MUJOCO_GL") or sys.platform != "linux" or can_open_window():
        return
    found = [name for name in ("OSMesa", "EGL") if ctypes.util.find_library(name)]
    require(found, f"no OpenGL was found to draw with; {INSTALL_HINT}")
    os.environ["MUJOCO_GL"] = found[0].lower()
