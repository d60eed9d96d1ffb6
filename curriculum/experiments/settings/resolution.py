"""From a preset, a file and flags to `Settings`, in two steps.

`read_settings` does all that needs no environment, and gives a `Draft`. `Draft.open` adds the
defaults that are measured from the opened environment, which the run then uses.
"""

from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from goal_curriculum.core.errors import InputError
from goal_curriculum.core.protocols import World
from goal_curriculum.core.sections import require_bounds
from goal_curriculum.envs import make_world
from goal_curriculum.experiments.building.cores import physics_threads
from goal_curriculum.experiments.settings.defaults.curricula import SCALED
from goal_curriculum.experiments.settings.effects import depends_on_env
from goal_curriculum.experiments.settings.layers import Request, read_request, stack
from goal_curriculum.experiments.settings.run_settings import RunSettings
from goal_curriculum.experiments.settings.schema import (
    ROLES,
    Parts,
    Settings,
    as_registered,
    build_section,
    section_types,
    sections_in_use,
)
from goal_curriculum.experiments.settings.sources import Layer, Table, full_name
from goal_curriculum.experiments.settings.unused import judged, require_effect, users_values
from goal_curriculum.experiments.settings.values import Value, values_of

IMPLIED = "implied by other settings"


class Resolution(NamedTuple):
    """Settings with all their layers merged, and the values in them that the user gave."""

    settings: Settings
    given: list[Value]
    """The values that the user wrote, each with what it lacks to have an effect."""


class Draft:
    """A run's settings, read and checked as far as is possible without its environment.

    Attributes:
        task: The environment's name.
        parts: The names of the chosen parts. A user's env may yet change those left to default.
        tables: The values that the layers set so far, by section.
        env_settings: The environment's section, which is all that opening it takes.
    """

    def __init__(self, request: Request) -> None:
        self.request, self.task = request, request.task
        self.parts, layers = stack(request, None)
        waiting = _waiting_names(request)
        self.tables = _tables(_values([each.without(waiting) for each in layers], self.parts))
        for name, table in self.tables.items():
            require_bounds(section_types()[name], table, full_name(name, ""))
        self.env_settings = build_section(self.task, self.tables.get(self.task, {}))
        self._unmeasured = None if request.awaits_env else _resolve(request, None)

    def open(self, world: World | None = None) -> tuple[Settings, World]:
        """The finished settings and their environment, which is opened unless it is given.
        A value that has no effect is refused, before the opening if that can be known."""
        if self._unmeasured and not self.request.is_measured:
            require_effect(self._unmeasured.given)
        run = self.tables.get("", {})
        threads = physics_threads(run.get("threads", 0), run.get("workers", 0))
        world = world or make_world(self.task, self.env_settings, threads)
        return self.checked(world), world

    def checked(self, world: World | None = None) -> Settings:
        """The finished settings alone, for a caller that has no use for the environment."""
        settings, given = self.resolve(world)
        require_effect(given)
        return settings

    def resolve(self, world: World | None = None) -> Resolution:
        """The finished settings, with the refusing left to `require_effect`. Without a `world`,
        one is opened only if something depends on it."""
        if world or not self._unmeasured:
            return _resolve(self.request, world or make_world(self.task, self.env_settings))
        settings, given = self._unmeasured
        is_scaled = not self.request.is_resolved and SCALED.keys() & self.parts.values()
        sections = settings.sections()
        is_measured = is_scaled or self.request.is_measured
        if is_measured or any(depends_on_env(e.key, sections.get(e.section)) for e in given):
            paths = [p for name, (p, _) in settings.files().items() if name.startswith(self.task)]
            contents = (path.read_bytes() for path in paths if path.is_file())
            return _resolve(self.request, _last_world(self.task, self.env_settings, *contents))
        return self._unmeasured


def _waiting_names(request: Request) -> set[str]:
    """Names without a section that belong to parts which a user's env has yet to choose."""
    roles = {"generator", "learner"} - {*request.file.table, *request.flags.table}
    kinds = [e.settings for role in roles if request.awaits_env for e in ROLES[role].values()]
    of_env = fields(section_types()[request.task])
    return {item.name for kind in kinds for item in fields(kind)} - {item.name for item in of_env}


@lru_cache(maxsize=1)
def _last_world(task: str, settings: Any, *contents: bytes) -> World:
    """A sweep's runs mostly share theirs, so the last is kept until one of its files changes."""
    return make_world(task, settings)


def read_settings(
    source: str | Path | None,
    flags: Mapping[str, Any] | None = None,
    resolved: bool = False,
    flags_from: Path | None = None,
) -> Draft:
    """Read, convert and check a run's settings, without opening its environment.

    Args:
        source: A preset's name, a TOML file, or None if the flags say it all.
        flags: Values over the source's, as text or as Python objects. A name is `max_kl` or
            `trpo.max_kl`, and a section may be a dict. None counts as not given.
        resolved: The source is a run folder's file, to be taken as it stands.
        flags_from: The sweep file that holds the flags, to which their paths are relative.
    """
    return Draft(read_request(source, flags, resolved, flags_from))


def load_settings(
    source: str | Path | None,
    flags: Mapping[str, Any] | None = None,
    resolved: bool = False,
    world: World | None = None,
) -> Settings:
    """`read_settings` and `Draft.checked` in one call."""
    return read_settings(source, flags, resolved).checked(world)


def _resolve(request: Request, world: World | None) -> Resolution:
    parts, layers = stack(request, world)
    values = _values(layers, parts)
    given = users_values(request, parts, values)
    settings = _build(parts, values)
    given = [judged(value, settings, world) for value in given]
    idle_in_file = any(each.needs and each.layer is request.file for each in given)
    if idle_in_file and set(request.flags.table) - {"task"}:
        used = _used_without_flags(request, world)
        given = [
            each._replace(is_spare=True)
            if each.layer is request.file and each.name in used
            else each
            for each in given
        ]
    return Resolution(settings, given)


def _used_without_flags(request: Request, world: World | None) -> set[str]:
    """Flags may switch off a part that the file sets up, as `--learner` does the file's learner."""
    alone = request._replace(flags=request.flags._replace(table={"task": request.task}))
    try:
        given = _resolve(alone, world).given
    except InputError:  # The file is incomplete without its flags.
        return set()
    return {each.name for each in given if each.layer is request.file and not each.needs}


def _values(layers: list[Layer], parts: Parts) -> list[Value]:
    return [value for layer in layers for value in values_of(layer, parts)]


def _tables(values: list[Value]) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for each in values:
        tables.setdefault(each.section, {})[each.key] = each.value
    return tables


def _build(parts: Parts, values: list[Value]) -> Settings:
    tables, in_use = _tables(values), sections_in_use(parts)
    run = tables[""] = tables.get("", {}) | parts
    if run.get("schedule", "constant") != "constant" and not run.get("schedule_steps"):
        run["schedule_steps"] = run.get("steps", RunSettings.steps)
    # What the user wrote for other sections is checked too. A generator of theirs has no section.
    wanted = {*in_use.values(), *(each.section for each in values if each.layer.is_users)}
    built = {
        name: build_section(name, tables.get(name, {}))
        for name in section_types()
        if name in wanted
    }
    sections: dict[str, Any] = {role: built.get(name) for role, name in in_use.items()}
    return Settings(**sections, origins=_origins(built, values))


def _origins(sections: dict[str, Any], values: list[Value]) -> dict[str, str]:
    last, origins = {(each.section, each.key): each for each in values}, {}
    for name, section in sections.items():
        for item in fields(section):
            found = last.get((name, item.name))
            origin, value = (
                (found.layer.origin, found.value) if found else ("default", item.default)
            )
            actual = getattr(section, item.name)
            is_same = value == actual or (item.name in ROLES and as_registered(value, [actual]))
            origins[full_name(name, item.name)] = origin if is_same else IMPLIED
    return origins
