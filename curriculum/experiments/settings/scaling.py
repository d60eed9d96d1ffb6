"""The scaled defaults by generator."""

from goal_curriculum.core.protocols import World
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.settings.env_defaults import SCALED, _scaled


def scaled_settings(world: World) -> dict[str, dict[str, float]]:
    return {
        name: {key: _scaled(world, key, getattr(GENERATORS[name].settings, key)) for key in keys}
        for name, keys in SCALED.items()
    }
