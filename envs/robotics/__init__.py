"""Fetch, the Shadow Hand and the wheeled arm."""


def mend_gymnasium_robotics() -> None:
    """Register gymnasium-robotics' envs, and make its Fetch and Hand tasks run on MuJoCo 4."""
    from goal_curriculum.envs.robotics import base  # It loads MuJoCo.

    base.mend_gymnasium_robotics()
