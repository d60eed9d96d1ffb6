"""A flag for every setting, and what `run` makes of those that are given."""

import argparse
import json
from dataclasses import Field, asdict, fields
from functools import partial
from typing import Any

from goal_curriculum.core.errors import require
from goal_curriculum.experiments.cli.help import as_flag, describe_section
from goal_curriculum.experiments.run import as_setting
from goal_curriculum.experiments.settings.defaults.curricula import SCALED
from goal_curriculum.experiments.settings.layers import MEASURED
from goal_curriculum.experiments.settings.resolution import Draft, read_settings
from goal_curriculum.experiments.settings.schema import Settings, section_types, sections_in_use
from goal_curriculum.experiments.settings.sources import Table, full_name

_PREFIX = "setting:"


class _StoreList(argparse.Action):
    """For names and indices, where a second value may well be meant to extend the first. A point or
    a network's sizes are one value, which a later flag replaces like any other."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        require(
            getattr(namespace, self.dest, values) == values,
            f"{option_string} is given twice; give it once, with commas between its values",
        )
        setattr(namespace, self.dest, values)


def accept_settings(
    parser: argparse.ArgumentParser, only: str | None = None, needs_values: bool = True
) -> None:
    """Add `--section.key` for every setting, or `only` a section's, and the short form `--key`."""
    items: dict[str, Field[Any]] = {}
    for section, kind in section_types().items():
        for item in fields(kind) if only in (None, section) else ():
            items.setdefault(item.name, item)
            items.setdefault(full_name(section, item.name), item)
    for name, item in items.items():
        options: dict[str, Any] = {"dest": _PREFIX + name, "default": argparse.SUPPRESS}
        if item.type is bool or not needs_values:
            options |= {"nargs": "?", "const": "true" if item.type is bool else ""}
        if item.type == tuple[str, ...] or "is_list" in item.metadata:
            options["action"] = _StoreList
        parser.add_argument(as_flag(name), **options)


def given_settings(arguments: argparse.Namespace) -> Table:
    return {
        name.removeprefix(_PREFIX): value
        for name, value in vars(arguments).items()
        if name.startswith(_PREFIX)
    }


def flags_of_run(arguments: argparse.Namespace) -> Table:
    return given_settings(arguments) | ({"body": arguments.body} if arguments.body else {})


def draft_of_run(arguments: argparse.Namespace) -> Draft:
    return read_settings(*as_setting(arguments.source, flags_of_run(arguments)))


def describe_parts(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    """Add the sections that this run would use to its help. That opens no env of the user's."""
    draft = draft_of_run(arguments)
    kinds, in_use, tables = section_types(), sections_in_use(draft.parts), draft.tables
    if draft.request.awaits_env:
        parser.epilog = (
            "The generator, the learner, distances and lengths are fitted to your\n"
            "environment, so they may differ from these defaults: --dry-run shows them.\n"
            "To see a part's settings here, add --generator NAME or --learner NAME."
        )
        if "generator" not in tables[""]:
            del in_use["generator"]
        fitted = {name: dict.fromkeys(keys, MEASURED) for name, keys in SCALED.items()}
        fitted[""] = draft.parts | {"generator": MEASURED}
        tables = {name: fitted.get(name, {}) | tables.get(name, {}) for name in kinds}
    else:
        sections = draft.resolve().settings.sections()
        tables = {name: asdict(section) for name, section in sections.items()}
    for name in dict.fromkeys(in_use.values()):
        if name in kinds and fields(kinds[name]):
            describe_section(parser, name, kinds[name], partial(_default, tables[name]))


def _default(table: Table, item: Field[Any]) -> Any:
    return table.get(item.name, item.default)


def with_origins(settings: Settings) -> str:
    """Every value as a line of TOML, with its origin as the comment."""
    lines = {
        f"{full_name(name, key)} = {json.dumps(value, ensure_ascii=False)}": full_name(name, key)
        for name, section in settings.sections().items()
        for key, value in asdict(section).items()
    }
    return "\n".join(f"{line:<44}  # {settings.origins[name]}" for line, name in lines.items())
