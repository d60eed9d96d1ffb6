"""Errors that a user can mend. The command line prints each as one line."""

import difflib
from collections.abc import Iterable
from pathlib import Path

MAX_LISTED = 60


class InputError(ValueError):
    """A setting, file or folder cannot be used. The message names the cause."""


class TrainingError(RuntimeError):
    """Training cannot go on. The last checkpoint is intact."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_between(low: float, high: float, settings: object, *names: str) -> None:
    """Check that each named field lies in [low, high]. NaN never does."""
    for name in names:
        value = getattr(settings, name)
        require(low <= value <= high, f"{name} must be from {low:,} to {high:,}, got {value}")


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not in `known`, with the nearest one, or all if they are few."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    listed = f"choose from {', '.join(choices)}" if len(choices) <= MAX_LISTED else "see --help"
    hint = f"did you mean {nearest[0]!r}?" if nearest else listed
    return InputError(f"unknown {kind} {name!r}; {hint}")


def read_user_text(path: Path, max_bytes: int) -> str:
    """The text of a file that a user typed or saved."""
    require(path.is_file(), f"{path}: no such file")
    require(path.stat().st_size <= max_bytes, f"{path}: over the limit of {max_bytes:,} bytes")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
