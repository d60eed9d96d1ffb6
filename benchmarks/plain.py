"""TRPO's own defaults, for the settings that the preset point-maze tunes to its curriculum."""

from goal_curriculum.algos.on_policy.settings import TrpoSettings
from goal_curriculum.experiments.settings.sources import PRESETS, read_table

PLAIN_TRPO = {
    name: getattr(TrpoSettings, name.removeprefix("trpo."))
    for name in read_table(PRESETS["point-maze"])
    if name.startswith("trpo.")
} | {"averaged_updates": 0}
