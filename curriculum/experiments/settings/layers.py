"""The order of a run's settings: defaults < environment < learner < preset or file < flags."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from goal_curriculum.core.errors import require
from goal_curriculum.core.protocols import World
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.envs import EXTERNAL_ENVS, TASKS
from goal_curriculum.envs.mjcf.settings import names_a_model
from goal_curriculum.experiments.building.compatibility import choosing, lacks
from goal_curriculum.experiments.building.learners import FAMILY_DEFAULTS, LEARNERS
from goal_curriculum.experiments.settings.defaults.curricula import can_search, scaled_settings
from goal_curriculum.experiments.settings.defaults.learning import for_success_flag
from goal_curriculum.experiments.settings.defaults.measures import Measures
from goal_curriculum.experiments.settings.defaults.rule import Chosen, measured_defaults
from goal_curriculum.experiments.settings.run_settings import RunSettings
from goal_curriculum.experiments.settings.schema import (
    CHOICES,
    ENVIRONMENTS,
    Parts,
    as_registered,
    chosen_name,
    chosen_parts,
    plain_defaults,
)
from goal_curriculum.experiments.settings.sources import (
    EXTERNAL_BASE,
    PRESETS,
    PUBLISHED_BASE,
    Layer,
    Table,
    file_layer,
    flag_layer,
    full_name,
    is_of_run,
    key_of,
    require_repeated,
    settings_file,
    tidy,
)

MEASURED = "measured from the environment"


class Request(NamedTuple):
    """What the user asked for: the two top layers, and what they say about those beneath."""

    task: str
    """The environment's name."""
    file: Layer
    flags: Layer
    is_published: bool
    """The published experiments' shared settings stand in for the environment's tuned ones."""
    is_resolved: bool
    """The file is a run folder's, and complete: nothing is tuned or measured beneath it."""

    @property
    def awaits_env(self) -> bool:
        """Whether any default, even the choice of generator, may follow from the opened env."""
        given = self.file.table | self.flags.table
        names_machine = any(key_of(name) == "machine" and value for name, value in given.items())
        return (self.task in EXTERNAL_ENVS or names_machine) and not self.is_resolved

    @property
    def is_measured(self) -> bool:
        """Whether the rule gives its defaults. The published experiments have their own."""
        return not self.is_resolved and (self.task in EXTERNAL_ENVS or not self.is_published)


def stack(request: Request, world: World | None) -> tuple[Parts, list[Layer]]:
    """The chosen parts, and the layers over the fields' defaults, lowest first. Without a `world`,
    those that follow from it are left out."""
    task, file, flags = request.task, request.file, request.flags
    declared = {tidy(full_name(task, k)): v for k, v in ENVIRONMENTS[task].defaults.items()}
    environment = [Layer(f"environment {task}", declared, is_converted=True)]
    if not request.is_resolved:
        environment += _tuned_layers(request, world)
    tuned = {name: value for layer in environment for name, value in layer.table.items()}
    if world and world.capabilities.reward_machine and not request.is_resolved:
        environment.append(_machine_layer(world, tuned, file.table | flags.table))
        tuned |= environment[-1].table
    parts = chosen_parts(tuned | file.table | flags.table | {"task": task})
    if request.is_resolved:
        return parts, [*environment, file, flags]
    tuned_for = chosen_parts(tuned | file.table if request.is_published else tuned)["learner"]
    return parts, [*environment, _learner_layer(parts["learner"], tuned_for, tuned), file, flags]


def _tuned_layers(request: Request, world: World | None) -> Iterator[Layer]:
    """What is measured from the environment, under the preset of a built-in one's name."""
    if request.task in EXTERNAL_ENVS:
        yield file_layer(EXTERNAL_BASE)
    base = PUBLISHED_BASE if request.is_published else PRESETS.get(request.task)
    preset = [file_layer(base)] if base else []
    if world and request.is_measured:
        yield Layer(MEASURED, measured_defaults(world, _chosen(request, preset)))
    elif world:
        yield Layer(MEASURED, scaled_settings(world))
    yield from preset


def _chosen(request: Request, preset: list[Layer]) -> Chosen:
    """A built-in environment's parts are known before it is opened."""
    asked: Table = {}
    if request.task not in EXTERNAL_ENVS:
        asked = {"generator": RunSettings.generator, "learner": RunSettings.learner}
    for layer in *preset, request.file, request.flags:
        asked |= {key_of(name): value for name, value in layer.table.items()}
    generator = str(asked.get("generator", ""))
    return Chosen(
        as_registered(generator, ["search"]) or generator,
        chosen_name("learner", asked["learner"]) if "learner" in asked else "",
        bool(asked.get("camera")),
    )


def _machine_layer(world: World, tuned: Table, asked: Table) -> Layer:
    """A reward machine has one goal, and no other can stand in for it in hindsight. A generator
    that cannot choose its starts gives way to the search."""
    table: Table = {"ddpg.her": "none", "ddpg.counterfactual": True}
    usual = tuned.get("generator", RunSettings.generator)
    is_curriculum = usual in choosing("starts") and usual != "uniform"
    if "generator" not in asked and not (is_curriculum and not lacks(world, usual, "starts")):
        table["generator"] = "search" if can_search(world) else "uniform"
        is_tuned = world.capabilities.defaults is None
        if table["generator"] == "search" and not (is_tuned or "learner" in asked):
            table |= for_success_flag(Measures(world))
    return Layer("reward machine", table)


def _learner_layer(name: str, tuned_for: str, tuned: Table) -> Layer:
    """Its family's defaults, if the environment was tuned for the other family, and its own,
    but for what the environment has for this very learner."""
    learner = LEARNERS[name]
    is_tuned = LEARNERS[tuned_for].family == learner.family
    of_family = _not_tuned(
        {} if is_tuned else FAMILY_DEFAULTS[learner.family], learner.family, tuned
    )
    return Layer(f"learner {name}", of_family | _not_tuned(learner.defaults, name, tuned))


def _not_tuned(defaults: Mapping[str, Any], section: str, tuned: Table) -> Table:
    """Without the keys of that section which the environment has set."""
    return {
        key: value
        for key, value in defaults.items()
        if not (key in tuned and key.startswith(f"{section}."))
    }


def read_request(
    source: str | Path | None,
    flags: Mapping[str, Any] | None = None,
    resolved: bool = False,
    flags_from: Path | None = None,
) -> Request:
    top = flag_layer(flags or {}, flags_from)
    for named in map(str, (source, top.table.get("env"))):
        require(not names_a_model(named), f"{named} is a MuJoCo model; give it as --mjcf {named}")
    file = _source_layer(source, resolved)
    if file.file and not resolved and RunFolder(file.file.parent).result.exists():
        require_repeated(file.file, top.table)
    if body := top.table.pop("body", None):
        top.table["task"] = _task_of_body(str(body).lower(), file, top.table)
    if {"env_kwargs", "env.env_kwargs"} & set(top.table):
        file.table.pop("env.xml_file", None)  # It is a copy of what the file's own kwargs named.
    base = str(file.table.pop("base", "tuned")).strip().lower()
    require(
        base in ("tuned", "published"),
        f"{file.file}: base must be tuned or published, got {base!r}",
    )
    return Request(_chosen_task(file.table, top.table), file, top, base == "published", resolved)


def _task_of_body(body: str, file: Layer, flags: Table) -> str:
    """`body` swaps the body of a file's maze. A preset or `task` must agree with it."""
    named = _chosen_task(file.table, flags)
    task = re.sub("^(point|ant)-", f"{body}-", named)
    fits = task in TASKS and task.startswith(f"{body}-")
    may_swap = "task" not in flags and not file.origin.startswith("preset")
    require(fits and (named == task or may_swap), f"--body {body} contradicts the task {named}")
    return task


def _source_layer(source: str | Path | None, resolved: bool) -> Layer:
    if source is None:
        return Layer("", {})
    if task := as_registered(source, TASKS):
        # Its preset is among the environment's layers, where the learner's may cover it.
        return Layer(f"preset {task}", {"task": task})
    path = settings_file(source)
    layer = file_layer(path)._replace(follows_env=True)
    if resolved or is_of_run(path):
        return layer._replace(table=_with_newer_settings_off(layer.table))
    return layer._replace(is_users=path not in PRESETS.values())


def _with_newer_settings_off(saved: Table) -> Table:
    """A run's file lacks the settings that came after it. To repeat the run, they keep their plain
    defaults, whatever the environment's preset has made of them since."""
    sections = {name.rpartition(".")[0] for name in saved}
    return {
        full_name(section, key): value
        for section, defaults in plain_defaults().items()
        for key, value in defaults.items()
        if section in sections and key not in saved and key not in CHOICES
    } | saved


def _chosen_task(file: Table, flags: Table) -> str:
    """An env, a model, or a file's section for just one environment is enough to choose it."""
    given = file | flags
    external = [name for name in EXTERNAL_ENVS if {name, f"{name}.{name}"} & set(given)]
    written = list({as_registered(name.rpartition(".")[0], TASKS) for name in file} - {None})
    implied = *external, *written * (len(written) == 1), RunSettings.task
    return chosen_name("task", given.get("task", implied[0]))
