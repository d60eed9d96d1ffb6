"""A run's settings: their sections, and how presets, files and flags combine into them."""

import math
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import Field, asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from goal_curriculum.algos.on_policy import FittedSettings
from goal_curriculum.algos.policy import PolicySettings
from goal_curriculum.core.errors import (
    InputError,
    read_user_text,
    require,
    unknown_name,
)
from goal_curriculum.core.imports import names_code
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rules import RewardSettings
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.envs import OWN_TASKS, TASKS, make_world
from goal_curriculum.envs.senses import SenseSettings
from goal_curriculum.experiments.own_tasks import scaled_defaults
from goal_curriculum.experiments.registry import (
    ADDED_REWARDS,
    FAMILY_DEFAULTS,
    GENERATORS,
    LEARNERS,
)
from goal_curriculum.experiments.run_settings import RunSettings

_PRESET_FOLDER = Path(__file__).parent / "presets"
PRESETS = {path.stem: path for path in sorted(_PRESET_FOLDER.glob("*.toml"))}
PUBLISHED_BASE = _PRESET_FOLDER / "shared" / "published.toml"
OWN_BASE = _PRESET_FOLDER / "shared" / "own.toml"
MAX_BYTES = 1_000_000

Layer = dict[str, Any]
"""Values by name: `seed`, `trpo.max_kl`, or just `max_kl` where only one section in use has it."""


CHOICES: dict[str, Mapping[str, Any]] = {
    "task": TASKS | OWN_TASKS,
    "generator": GENERATORS,
    "learner": LEARNERS,
    "added_reward": ADDED_REWARDS,
}
OPTIONAL: dict[str, Mapping[str, Any]] = {
    "goal_generator": GENERATORS,
    "added_reward": ADDED_REWARDS,
}
COMMON = {"policy": PolicySettings, "reward": RewardSettings, "senses": SenseSettings}


def section_types() -> dict[str, type]:
    """Every section by name. The run's own settings have the empty name."""
    named = {name: entry.settings for each in CHOICES.values() for name, entry in each.items()}
    return {"": RunSettings, **named, **COMMON}


def plain_defaults() -> dict[str, Layer]:
    return {
        section: {item.name: item.default for item in fields(kind)}
        for section, kind in section_types().items()
    }


def full_name(section: str, key: str) -> str:
    return f"{section}.{key}" if section else key


@dataclass(frozen=True)
class Settings:
    run: RunSettings
    task: Any
    generator: Any
    learner: Any
    policy: PolicySettings
    reward: RewardSettings
    senses: SenseSettings
    goal_generator: Any = None
    added_reward: Any = None

    def sections(self) -> dict[str, Any]:
        in_use = _sections_in_use(asdict(self.run))
        return {
            in_use[role]: section for role, section in vars(self).items() if section is not None
        }

    def files(self) -> dict[str, tuple[Path, str]]:
        """For each setting that names a user's file: the file, and its name in a run folder."""
        return {
            full_name(name, item.name): (
                Path(getattr(section, item.name)),
                _copy_name(item, getattr(section, item.name)),
            )
            for name, section in self.sections().items()
            for item in fields(section)
            if _names_a_file(item, getattr(section, item.name))
        }

    def as_table(self) -> dict[str, Any]:
        """The content of a run's `settings.toml`, with files named by their copies."""
        table = {name: asdict(section) for name, section in self.sections().items()}
        for name, (_, copy) in self.files().items():
            section, _, key = name.rpartition(".")
            table[section][key] = copy
        return table.pop("") | {name: values for name, values in table.items() if values}


def load_settings(
    source: str | Path | None,
    flags: Layer | None = None,
    resolved: bool = False,
    world: World | None = None,
    flags_from: Path | None = None,
) -> Settings:
    """Resolve a preset's name or a file: defaults < task < learner < preset or file < flags.

    A run folder's file is `resolved` already. Settings that are newer than it keep their plain
    defaults, which change nothing, whatever the task's preset has made of them since.
    A user's own task is opened to scale the defaults to it, unless its `world` is given.
    Flags that came from a file are read as that file's settings would be.
    """
    flags = {_tidy(name): value for name, value in (flags or {}).items()}
    path = _settings_file(source)
    chosen = {} if path is None else read_layer(path)
    if (
        path is not None
        and (folder := RunFolder(path.parent)).result.exists()
        and path == folder.settings
    ):
        chosen = _with_newer_settings_off(chosen)
    base = str(chosen.pop("base", "tuned")).strip().lower()
    require(
        base in ("tuned", "published"), f"{path}: base must be tuned or published, got {base!r}"
    )
    if path is not None and path == PRESETS.get(path.stem) and path.stem in TASKS:
        chosen = {"task": path.stem}  # The rest is the task's layer, which the learner's may cover.
    task = _chosen_task(chosen | flags)
    # A task's tuned settings are the preset of its name.
    base_path = PUBLISHED_BASE if base == "published" else PRESETS.get(task)
    base_layer = read_layer(base_path) if base_path and not resolved else {}
    if task in OWN_TASKS and not resolved:
        world = world or make_world(task, task_section(task, [(chosen, path), (flags, flags_from)]))
        base_path, base_layer = OWN_BASE, _own_layer(world) | base_layer
    tuned = asdict(RunSettings()) | base_layer
    names = tuned | chosen | flags | {"task": task}
    for kind, known in (CHOICES | OPTIONAL).items():
        if kind == "generator" and names_code(str(names[kind])):
            continue
        if kind not in OPTIONAL or names[kind]:
            names[kind] = _chosen_name(kind, names[kind], known)
    roles = _sections_in_use(names)
    in_use, learner = list(roles.values()), LEARNERS[names["learner"]]
    own_learner = (tuned | chosen if base == "published" else tuned)["learner"]
    is_tuned = LEARNERS[_chosen_name("learner", own_learner, LEARNERS)].family == learner.family
    learner_layer = {
        name: value
        for name, value in ({} if is_tuned else FAMILY_DEFAULTS[learner.family]).items()
        if not (name in base_layer and name.startswith(f"{learner.family}."))
    } | dict(learner.defaults)

    values: dict[str, dict[str, Any]] = {section: {} for section in section_types()}
    values[task] |= CHOICES["task"][task].defaults
    for layer, origin in (
        (base_layer, base_path),
        ({} if resolved else learner_layer, _PRESET_FOLDER),
        (chosen, path),
        (flags, flags_from),
    ):
        for name, value in layer.items():
            try:
                section, item = _locate(name, in_use, may_be_unused=origin is not None)
                values[section][item.name] = _convert(name, value, item, origin)
            except InputError as error:
                raise InputError(f"{origin}: {error}" if origin else str(error)) from None
    values[""] |= {"task": task, "generator": names["generator"]}
    if values[""].get("schedule", "constant") != "constant" and not values[""].get(
        "schedule_steps"
    ):
        values[""]["schedule_steps"] = values[""].get("steps", RunSettings.steps)
    values[names["learner"]] = _inherited(names["learner"], values) | values[names["learner"]]
    built: dict[str, Any] = {section: _build(section, given) for section, given in values.items()}
    built.setdefault(names["generator"], None)  # One of the user's own has no settings.
    return Settings(**{role: built[section] for role, section in roles.items()})


def _with_newer_settings_off(saved: Layer) -> Layer:
    """A run's file lacks the settings that came after it. To repeat the run, they keep their plain
    defaults, whatever the task's preset has made of them since."""
    sections = {name.rpartition(".")[0] for name in saved}
    return {
        full_name(section, key): value
        for section, defaults in plain_defaults().items()
        for key, value in defaults.items()
        if section in sections and key not in saved and key not in CHOICES
    } | saved


def _inherited(name: str, values: dict[str, Layer]) -> Layer:
    """What was set for the head of a learner's family holds for it too, where it means the same."""
    entry = LEARNERS[name]
    shared = {item.name for item in fields(entry.settings)}
    if entry.family == "trpo" and not issubclass(entry.settings, LEARNERS["trpo"].settings):
        shared &= {item.name for item in fields(FittedSettings)}
    return {key: value for key, value in values[entry.family].items() if key in shared}


def _chosen_task(given: Layer) -> str:
    """Naming an env or a model is enough to choose that kind of task."""
    own = [name for name in OWN_TASKS if {name, f"{name}.{name}"} & set(given)]
    return _chosen_name("task", given.get("task", (*own, RunSettings.task)[0]), CHOICES["task"])


def task_section(task: str, layers: list[tuple[Layer, Path | None]]) -> Any:
    """The task's settings alone, from layers and the files that they came from."""
    values = {
        item.name: _convert(name, layer[name], item, origin)
        for layer, origin in layers
        for item in fields(section_types()[task])
        for name in (item.name, full_name(task, item.name))
        if name in layer
    }
    return _build(task, values)


def _own_layer(world: World) -> Layer:
    layer = read_layer(OWN_BASE) | scaled_defaults(world)
    if preset := getattr(world, "preset", None):
        layer |= read_layer(PRESETS[preset])
    return layer


def _chosen_name(kind: str, given: Any, known: Mapping[str, Any]) -> str:
    name = str(given).strip().lower()
    if name not in known:
        raise unknown_name(kind.replace("_", " "), name, known)
    return name


def task_in(source: str | Path | None) -> str:
    path = _settings_file(source)
    return str((read_layer(path) if path else {}).get("task", RunSettings.task)).lower()


def _sections_in_use(names: Mapping[str, Any]) -> dict[str, str]:
    """By the fields of `Settings`."""
    chosen = {kind: names[kind] for kind in CHOICES | OPTIONAL if names[kind]}
    return {"run": "", **chosen} | {name: name for name in COMMON}


def _settings_file(source: str | Path | None) -> Path | None:
    if source is None or isinstance(source, Path):
        return source
    if source.lower() in PRESETS:
        return PRESETS[source.lower()]
    if Path(source).suffix or Path(source).is_file():
        return Path(source)
    raise unknown_name("preset", source, PRESETS)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_user_text(path, MAX_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def read_layer(path: Path) -> Layer:
    layer = flat_layer(read_toml(path), path)
    require(layer, f"{path}: the file holds no settings")
    return layer


def flat_layer(table: dict[str, Any], path: Path) -> Layer:
    def flatten(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in table.items():
            if isinstance(value, dict):
                yield from flatten(value, f"{prefix}{key}.")
            else:
                yield _tidy(prefix + key), value

    layer: Layer = {}
    for name, value in flatten(table, ""):
        require(name not in layer, f"{path}: {name} is set twice")
        layer[name] = value
    return layer


def takes_a_list(name: str) -> bool:
    return any(
        name in (item.name, full_name(section, item.name)) and get_origin(item.type) is tuple
        for section, kind in section_types().items()
        for item in fields(kind)
    )


def _tidy(name: str) -> str:
    """Sections are spelled with hyphens and keys with underscores; either is accepted."""
    section, _, key = name.lower().rpartition(".")
    return full_name(section.replace("_", "-"), key.replace("-", "_"))


def _locate(name: str, in_use: list[str], may_be_unused: bool) -> tuple[str, Field[Any]]:
    """The section and field that a name means.

    A file may keep sections for generators that it does not use, ready for `--generator`. A flag
    for one would be silently ignored, so it is refused.
    """
    known = [(section, item) for section, kind in section_types().items() for item in fields(kind)]
    matches = [(s, item) for s, item in known if name in (item.name, full_name(s, item.name))]
    if not matches:
        bare = [item.name for section, item in known if section in in_use]
        raise unknown_name("setting", name, {*bare, *(full_name(s, i.name) for s, i in known)})
    used = [match for match in matches if match[0] in in_use]
    if not used and not (may_be_unused and "." in name):
        sections = {section for section, _ in matches}
        choices = [
            f"--{kind.replace('_', '-')} {' or '.join(sorted(sections & set(entries)))}"
            for kind, entries in reversed(CHOICES.items())
            if sections & set(entries)
        ]
        raise InputError(f"{name} has no effect here; it needs {', or '.join(choices)}")
    options = " or ".join(full_name(section, item.name) for section, item in used)
    require(len(used) < 2, f"{name} is ambiguous; write {options}")
    return (used or matches)[0]


def _names_a_file(item: Field[Any], value: Any) -> bool:
    is_built_in = str(value).lower() in item.metadata.get("names", ())
    return "copy_as" in item.metadata and bool(value) and not is_built_in


def _copy_name(item: Field[Any], source: str) -> str:
    name = Path(item.metadata["copy_as"])
    return str(name.with_suffix(".npy") if source.lower().endswith(".npy") else name)


def _convert(name: str, value: Any, item: Field[Any], origin: Path | None) -> Any:
    """The value in its field's type. Flags arrive as text, with commas between a list's items."""
    if isinstance(value, str) and _names_a_file(item, value):
        path = (origin.parent if origin else Path()) / Path(value).expanduser()
        if path.is_dir() and "in_folder" in item.metadata:
            path /= item.metadata["in_folder"]
        return str(path.absolute())
    given = value
    if isinstance(value, str):
        value = value.strip() if "as_typed" in item.metadata else value.strip().lower()
        if get_origin(item.type) is Literal and value.replace("-", "_") in get_args(item.type):
            value = value.replace("-", "_")
        elif get_origin(item.type) is tuple:
            value = value.strip("[]()").replace(",", " ").split()
        elif item.type is int:
            value = value.replace("_", "")
        elif item.type is float and value.startswith("."):
            value = "0" + value
    try:
        converted = msgspec.convert(value, item.type, strict=False)
    except msgspec.ValidationError:
        raise InputError(f"{name} must be {describe_type(item.type)}, got {given!r}") from None
    numbers = converted if isinstance(converted, tuple) else [converted]
    finite = all(math.isfinite(number) for number in numbers if isinstance(number, float))
    require(finite, f"{name} must be finite, got {given!r}")
    return converted


def describe_type(kind: Any) -> str:
    plain = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
    if kind in plain:
        return plain[kind]
    if get_origin(kind) is tuple:
        count = "a list of" if ... in kind.__args__ else len(kind.__args__)
        return f"{count} {({int: 'whole numbers', str: 'names'}).get(kind.__args__[0], 'numbers')}"
    return "one of " + ", ".join(kind.__args__)


def _build(section: str, values: dict[str, Any]) -> Any:
    try:
        return section_types()[section](**values)
    except InputError as error:
        raise InputError(full_name(section, str(error))) from None
