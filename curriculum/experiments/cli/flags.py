"""A command-line flag for every setting, explained by the docstring under its field."""

import argparse
import ast
import inspect
import textwrap
from dataclasses import Field, fields
from functools import cache
from itertools import pairwise
from typing import Any, Literal, get_origin

from goal_curriculum.experiments.settings.resolution import Layer, full_name, section_types

_PREFIX = "setting:"


@cache
def field_docs(kind: type) -> dict[str, str]:
    """Inherited fields too. One that only changes a default keeps its parent's text."""
    return {
        ast.unparse(item.target): ast.literal_eval(below.value)
        for owner in reversed(kind.__mro__[:-1])
        for item, below in pairwise(_statements(owner))
        if isinstance(item, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _statements(kind: type) -> list[ast.AST]:
    try:
        source = textwrap.dedent(inspect.getsource(kind))
    except (OSError, TypeError):  # A class from a notebook has no source file.
        return []
    return list(ast.iter_child_nodes(ast.parse(source).body[0]))


def add_setting_flags(parser: argparse.ArgumentParser, only: str | None = None) -> None:
    """Add `--section.key` for every setting, or `only` a section's, and the short form `--key`."""
    added: set[str] = set()
    for section, kind in section_types().items():
        if only not in (None, section):
            continue
        group = parser.add_argument_group(section or "run", inspect.getdoc(kind))
        docs = field_docs(kind)
        for item in fields(kind):
            options: dict[str, Any] = {"default": argparse.SUPPRESS, "metavar": _metavar(item)}
            if item.type is bool:
                options |= {"nargs": "?", "const": "true"}
            doc = argparse.SUPPRESS if "if_absent" in item.metadata else docs.get(item.name, "")
            texts = {
                item.name: argparse.SUPPRESS,
                full_name(section, item.name): doc,
            }
            for name, text in texts.items():
                if name not in added:
                    added.add(name)
                    flag = "--" + name.replace("_", "-")
                    group.add_argument(
                        flag, dest=_PREFIX + name, help=text.replace("%", "%%"), **options
                    )


def _metavar(item: Field[Any]) -> str:
    kind: Any = item.type
    if "copy_as" in item.metadata:
        return "PATH"
    if get_origin(kind) is Literal:
        return "|".join(kind.__args__)
    return {int: "N", float: "X", bool: "true|false", str: "NAME"}.get(kind, "A,B")


def given_settings(arguments: argparse.Namespace) -> Layer:
    return {
        name.removeprefix(_PREFIX): value
        for name, value in vars(arguments).items()
        if name.startswith(_PREFIX)
    }
