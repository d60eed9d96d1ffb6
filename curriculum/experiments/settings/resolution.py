"""A run's settings: their sections, and how presets, files and flags combine into them."""

import json
import math
import tomllib
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import Field, asdict, dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

import msgspec

from goal_curriculum.algos.networks.settings import PolicySettings
from goal_curriculum.algos.on_policy.settings import FittedSettings
from goal_curriculum.core.errors import (
    InputError,
    read_user_text,
    require,
    unknown_name,
)
from goal_curriculum.core.files.imports import names_code
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rules import RewardSettings
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.envs import OWN_TASKS, TASKS, make_world
from goal_curriculum.envs.senses import SenseSettings
from goal_curriculum.experiments.building.learners import ADDED_REWARDS, FAMILY_DEFAULTS, LEARNERS
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.settings.effects import (
    Context,
    Given,
    no_effect,
    require_effect,
    unmet_need,
)
from goal_curriculum.experiments.settings.env_defaults import scaled_defaults
from goal_curriculum.experiments.settings.run_settings import RunSettings
from goal_curriculum.experiments.settings.scaling import SCALED, scaled_settings

_PRESET_FOLDER = Path(__file__).parent / "presets"
PRESETS = {path.stem: path for path in sorted(_PRESET_FOLDER.glob("*.toml"))}
PUBLISHED_BASE = _PRESET_FOLDER / "shared" / "published.toml"
OWN_BASE = _PRESET_FOLDER / "shared" / "own.toml"
MAX_BYTES = 1_000_000
JSON_OBJECTS = "env_kwargs", "reset_options"
"""Settings that a file may write as a table."""

Layer = dict[str, Any]
"""Values by name: `seed`, `trpo.max_kl`, or just `max_kl` where only one section in use has it."""


CHOICES: dict[str, Mapping[str, Any]] = {
    "task": ChainMap(OWN_TASKS, TASKS),  # A view, since tasks can be registered at any time.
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
    """What a run had, if its folder is older than a setting: the default, or the `if_absent`."""
    return {
        section: {item.name: item.metadata.get("if_absent", item.default) for item in fields(kind)}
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


class Source(NamedTuple):
    """A layer, and the file that it came from. Flags come from none."""

    layer: Layer
    origin: Path | None = None


def load_settings(
    source: str | Path | None,
    flags: Layer | None = None,
    resolved: bool = False,
    world: World | None = None,
) -> Settings:
    """`resolve_settings` for one run, in which every value that the user gave must count."""
    settings, given = resolve_settings(source, flags, resolved, world)
    require_effect(given)
    return settings


def resolve_settings(
    source: str | Path | None,
    flags: Layer | None = None,
    resolved: bool = False,
    world: World | None = None,
    flags_from: Path | None = None,
) -> tuple[Settings, list[Given]]:
    """Resolve a preset's name or a file: defaults < task < learner < preset or file < flags.
    Also gives the values that are the user's own, for `require_effect`.

    A run folder's file is `resolved` already. Settings that are newer than it keep their plain
    defaults, which change nothing, whatever the task's preset has made of them since.
    A user's own task is opened to scale the defaults to it, unless its `world` is given.
    Flags that came from a sweep file have their paths relative to it.
    """
    flagged = Source({_tidy(name): value for name, value in (flags or {}).items()}, flags_from)
    file = _read_source(source, resolved)
    if {"env_kwargs", "env.env_kwargs"} & set(flagged.layer):
        file.layer.pop("env.xml_file", None)  # It is a copy of what the file's own kwargs named.
    base = str(file.layer.pop("base", "tuned")).strip().lower()
    require(
        base in ("tuned", "published"),
        f"{file.origin}: base must be tuned or published, got {base!r}",
    )
    task = _chosen_task(file.layer, flagged.layer)
    # A task's tuned settings are the preset of its name.
    base_path = PUBLISHED_BASE if base == "published" else PRESETS.get(task)
    tuned = Source(read_layer(base_path) if base_path and not resolved else {}, base_path)
    if task in OWN_TASKS and not resolved:
        world = world or make_world(task, task_section(task, [file, flagged]))
        tuned = Source(_own_layer(world) | tuned.layer, OWN_BASE)
    names = _chosen_names(tuned.layer | file.layer | flagged.layer | {"task": task})
    tuned_for = _chosen_names(tuned.layer | (file.layer if base == "published" else {}))
    of_learner = {} if resolved else _learner_layer(names["learner"], tuned_for["learner"], tuned)

    values: dict[str, Layer] = {section: {} for section in section_types()}
    values[task] |= CHOICES["task"][task].defaults
    is_typed = file.origin and not (
        resolved or file.origin in PRESETS.values() or _is_of_run(file.origin)
    )
    given: list[Given] = []
    for each in tuned, Source(of_learner, _PRESET_FOLDER), file, flagged:
        found = _values_of(each, names, follows_task=each is file or each.origin is None)
        if each is file and is_typed:
            given += _spared_in_file(found, values, names, {*file.layer, *flagged.layer})
        elif each is flagged:
            given += found
        for value in found:
            values[value.section][value.key] = value.value
    if not resolved and SCALED.keys() & names.values():
        scaled = scaled_settings(world or _opened(task, _build(task, values[task])))
        values |= {name: scaled[name] | values[name] for name in scaled}
    settings = _built(values, names)
    given = [_judged(value, settings, world) for value in given]
    if set(flagged.layer) - {"task"} and any(e.needs and e.origin == file.origin for e in given):
        given = _spared_by_flags(given, file, task, world)
    return settings, given


def _read_source(source: str | Path | None, resolved: bool = False) -> Source:
    if source is None:
        return Source({})
    if task := _spellings(TASKS).get(_spelling(source)):
        # Its preset is the task's layer, which the learner's may cover.
        return Source({"task": task}, PRESETS.get(task))
    path = _settings_file(source)
    layer = read_layer(path)
    return Source(_with_newer_settings_off(layer) if resolved or _is_of_run(path) else layer, path)


def _is_of_run(path: Path) -> bool:
    folder = RunFolder(path.parent)
    return path == folder.settings and folder.result.exists()


def _chosen_names(layer: Layer) -> dict[str, str]:
    """The task, the generators, the learner and the added reward."""
    names = {}
    for kind, known in (CHOICES | OPTIONAL).items():
        name = layer.get(kind, getattr(RunSettings, kind))
        is_own = kind == "generator" and names_code(str(name))
        is_off = kind in OPTIONAL and not name
        names[kind] = name if is_own or is_off else _chosen_name(kind, name, known)
    return names


def _learner_layer(name: str, tuned_for: str, tuned: Source) -> Layer:
    learner = LEARNERS[name]
    is_tuned = LEARNERS[tuned_for].family == learner.family
    return {
        key: value
        for key, value in ({} if is_tuned else FAMILY_DEFAULTS[learner.family]).items()
        if not (key in tuned.layer and key.startswith(f"{learner.family}."))
    } | dict(learner.defaults)


def _values_of(source: Source, names: Mapping[str, str], follows_task: bool) -> list[Given]:
    """A layer's values in their types and sections. Of two for one setting, the later wins.

    What is set for the head of a learner's family holds for that learner, where it means the same.
    If the layer `follows_task` and has no section for the task, another task's serves likewise.
    """
    in_use, task, learner = list(_sections_in_use(names).values()), names["task"], names["learner"]
    known, found, passed_on = _fields_by_name(*section_types().items()), [], []
    has_own = any(name.startswith(_tidy(f"{task}.")) for name in source.layer)
    of_task = fields(section_types()[task]) if follows_task and not has_own else ()
    for name, value in source.layer.items():
        try:
            section, item = _locate(name, known, in_use)
            value = _convert(name, value, item, source.origin)
        except InputError as error:
            raise InputError(f"{source.origin}: {error}" if source.origin else str(error)) from None
        each = Given(source.origin, name, section, item.name, value)
        if section not in in_use and item in of_task:
            passed_on.append(each._replace(section=task))
        elif section == LEARNERS[learner].family != learner and item.name in _inherited(learner):
            passed_on.append(each._replace(section=learner))
        else:
            found.append(each)
    _require_agreement(passed_on, f"give {task} a section of its own")
    return passed_on + found


def _require_agreement(values: list[Given], problem: str) -> None:
    first: dict[tuple[str, str], Given] = {}
    for each in values:
        other = first.setdefault((each.section, each.key), each)
        where = f"{each.origin}: " if each.origin else ""
        require(other.value == each.value, f"{where}{other.name} and {each.name} differ; {problem}")


def _spared_in_file(
    found: list[Given], beneath: dict[str, Layer], names: Mapping[str, str], named: set[str]
) -> list[Given]:
    """A file may repeat what holds anyway, as a copy of a preset or of a run's settings does.
    Beside a section for the task or learner that is `named`, it may keep sections for others."""
    as_written = [e for e in found if e.name in (e.key, _tidy(full_name(e.section, e.key)))]
    _require_agreement(as_written, "keep one")
    written = {each.section for each in as_written if each.name != each.key}
    kept = {
        section
        for kind in {"task", "learner"} & named
        for section in CHOICES[kind]
        if names[kind] in written and section != names[kind]
    }
    usual = {(name, *pair) for name, layer in beneath.items() for pair in layer.items()}
    if set(COMMON) <= written:  # A run's file, which lists what is off too.
        published = _values_of(Source(read_layer(PUBLISHED_BASE), PUBLISHED_BASE), names, False)
        usual |= {(each.section, each.key, each.value) for each in published}
        usual |= {(name, *pair) for name, each in plain_defaults().items() for pair in each.items()}
    return [
        each._replace(
            is_spare=each.section in kept or (each.section, each.key, each.value) in usual
        )
        for each in found
    ]


def _judged(value: Given, settings: Settings, world: World | None) -> Given:
    """With what it needs to have an effect. To switch off what is off anyway misleads no one, and
    a file may keep sections for generators that it does not use, ready for `--generator`."""
    section = settings.sections().get(value.section)
    if section is None:
        is_kept = value.origin is not None and value.section in GENERATORS
        return value._replace(
            needs=_choices_of({value.section}), is_spare=value.is_spare or is_kept
        )
    context = Context(section, settings, lambda: world or _opened(settings.run.task, settings.task))
    needs = unmet_need(value.key, context)
    return value._replace(needs=needs, is_spare=value.is_spare or not value.value)


def _opened(task: str, settings: Any) -> World:
    """A sweep's runs mostly share theirs, so the last is kept until one of its files changes."""
    values = [(item, getattr(settings, item.name)) for item in fields(settings)]
    files = [Path(value) for item, value in values if _names_a_file(item, value)]
    return _kept_world(task, settings, *(path.read_bytes() for path in files if path.is_file()))


@lru_cache(maxsize=1)
def _kept_world(task: str, settings: Any, *contents: bytes) -> World:
    return make_world(task, settings)


def _spared_by_flags(
    given: list[Given], file: Source, task: str, world: World | None
) -> list[Given]:
    """Flags may switch off a part that the file sets up, as `--learner` does the file's learner."""
    try:
        _, alone = resolve_settings(file.origin, {"task": task}, world=world)
    except InputError:  # The file is incomplete without its flags.
        return given
    used = {(each.origin, each.name) for each in alone if each.origin and not each.needs}
    return [e._replace(is_spare=e.is_spare or (e.origin, e.name) in used) for e in given]


def _built(values: dict[str, Layer], names: Mapping[str, str]) -> Settings:
    run = values[""] | dict(names)
    if run.get("schedule", "constant") != "constant" and not run.get("schedule_steps"):
        run["schedule_steps"] = run.get("steps", RunSettings.steps)
    in_use = _sections_in_use(names)
    built: dict[str, Any] = {names["generator"]: None}  # One of the user's own has no settings.
    for name, given in (values | {"": run}).items():
        if given or name in in_use.values():
            built[name] = _build(name, given)
    return Settings(**{role: built[name] for role, name in in_use.items()})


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


def _inherited(name: str) -> set[str]:
    """The settings that mean the same for a learner as for the head of its family."""
    entry = LEARNERS[name]
    shared = {item.name for item in fields(entry.settings)}
    if entry.family == "trpo" and not issubclass(entry.settings, LEARNERS["trpo"].settings):
        shared &= {item.name for item in fields(FittedSettings)}
    return shared


def _chosen_task(file: Layer, flags: Layer) -> str:
    """An env, a model, or a file's section for one task is enough to choose that task."""
    given = file | flags
    own = [name for name in OWN_TASKS if {name, f"{name}.{name}"} & set(given)]
    written = list({name.rpartition(".")[0] for name in file} & set(_spellings(TASKS)))
    implied = *own, *written * (len(written) == 1), RunSettings.task
    return _chosen_name("task", given.get("task", implied[0]), CHOICES["task"])


def task_section(task: str, layers: Iterable[tuple[Layer, Path | None]]) -> Any:
    """An own task's settings alone, from layers and the files that they came from."""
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


def _spelling(name: Any) -> str:
    return str(name).strip().lower().replace("_", "-")


def _spellings(names: Iterable[str]) -> dict[str, str]:
    return {_spelling(name): name for name in names}


def _chosen_name(kind: str, given: Any, known: Mapping[str, Any]) -> str:
    if (name := _spellings(known).get(_spelling(given))) is None:
        raise unknown_name(kind.replace("_", " "), str(given).strip().lower(), known)
    return name


def task_in(source: str | Path | None) -> str:
    return _chosen_task(_read_source(source).layer, {})


def _sections_in_use(names: Mapping[str, Any]) -> dict[str, str]:
    """By the fields of `Settings`."""
    chosen = {kind: names[kind] for kind in CHOICES | OPTIONAL if names[kind]}
    return {"run": "", **chosen} | {name: name for name in COMMON}


def _settings_file(source: str | Path) -> Path:
    if isinstance(source, Path):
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
            if isinstance(value, dict) and _tidy(key) not in JSON_OBJECTS:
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


@lru_cache(maxsize=1)
def _fields_by_name(*sections: tuple[str, type]) -> dict[str, list[tuple[str, Field[Any]]]]:
    """The sections and fields that a name can mean, with its section or without."""
    known = defaultdict(list)
    for section, kind in sections:
        for item in fields(kind):
            for name in {item.name, full_name(section, item.name)}:
                known[_tidy(name)].append((section, item))
    return dict(known)


def _locate(
    name: str, known: dict[str, list[tuple[str, Field[Any]]]], in_use: list[str]
) -> tuple[str, Field[Any]]:
    """The section and field that a name means. Without its section, it must be of one in use."""
    if name not in known:
        usable = (n for n, each in known.items() if "." in n or any(s in in_use for s, _ in each))
        raise unknown_name("setting", name, usable)
    matches = known[name]
    used = [match for match in matches if match[0] in in_use]
    if not used and "." not in name:
        raise InputError(no_effect(name, _choices_of({section for section, _ in matches})))
    options = " or ".join(full_name(section, item.name) for section, item in used)
    require(len(used) < 2, f"{name} is ambiguous; write {options}")
    return (used or matches)[0]


def _choices_of(sections: set[str]) -> str:
    return ", or ".join(
        f"--{kind.replace('_', '-')} {' or '.join(sorted(sections & set(entries)))}"
        for kind, entries in reversed(CHOICES.items())
        if sections & set(entries)
    )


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
    if isinstance(value, dict) and item.name in JSON_OBJECTS:
        value = json.dumps(value, default=str)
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
