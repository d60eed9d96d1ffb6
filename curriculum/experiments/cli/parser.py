"""The commands and their arguments. The registries load only for a command that takes settings."""

import argparse
import re
from collections.abc import Sequence
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import NoReturn

from goal_curriculum.core.errors import InputError, require, unknown_name
from goal_curriculum.envs.mjcf.settings import names_a_model
from goal_curriculum.reports.plots import COLUMN_WIDTH, PANELS

COMMANDS = {
    "run": "train, and write a report",
    "resume": "continue a run, to its budget or to a new total",
    "evaluate": "test a run's policy",
    "report": "rebuild a run's report, compare runs, or draw a figure for a paper",
    "sweep": "train a grid of presets, settings and seeds, here or on a Ray cluster",
    "play": "watch a run's policy: in a window if there is a display, else as a video",
    "record": "write a run's solved episodes as demonstrations",
    "export": "write a run's policy as an ONNX file",
    "check": "examine your own env or MJCF model, and say what it supports",
    "list": "show the presets, environments, generators and learners",
}
HELP = {"-h", "--help"}
MAX_LISTED_FLAGS = 12
RUN_USAGE = """curriculum run PRESET|FILE.toml|ENV|MODEL.xml [--SETTING VALUE ...]
       curriculum run --maze FILE|--env ID|--mjcf FILE [--SETTING VALUE ...]"""
SHORT_FLAGS = "A section's name can be left out: --max-kl for --trpo.max-kl."
MORE_HELP = """\
The environment, the generator, the learner and the policy have settings too.
To see those of a run, with their defaults, add --help to its command:

  curriculum run point-maze --help
  curriculum run ant-maze --generator brownian --learner ppo --help
  curriculum run --env --help     (a Gymnasium env of your own)
  curriculum run --mjcf --help    (a MuJoCo model of your own)

`curriculum list` names the presets, generators and learners."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


def parse(argv: Sequence[str]) -> argparse.Namespace:
    words = _tidy(argv) or ["--help"]
    parser, commands = _parsers()
    if words[0] in ("run", "check") and HELP & set(words):
        _describe_settings(commands[words[0]], [word for word in words if word not in HELP])
        words = [words[0], "--help"]
    elif words[0] in ("run", "check"):
        from goal_curriculum.experiments.cli.flags import accept_settings

        accept_settings(commands[words[0]], only=_checked(words) if words[0] == "check" else None)
    return _parse(parser, commands, words)


def _checked(words: list[str]) -> str:
    """The section of settings that `check` takes. A flag's value may name a model too."""
    values = {after for word, after in pairwise(words) if re.fullmatch(r"--[^=]+", word)}
    names = [word for word in words if word not in values and not word.startswith("-")]
    has_flag = any(re.match(r"--mjcf\b", word) for word in words)
    return "mjcf" if has_flag or any(map(names_a_model, names)) else "env"


def _tidy(argv: Sequence[str]) -> list[str]:
    words = [re.sub(r"^--[^=]+", lambda flag: flag[0].replace("_", "-"), word) for word in argv]
    for position in reversed(range(1, len(words))):
        # argparse would take the value of `--start -4,0` for a flag.
        if re.match(r"-[\d.]", words[position]) and re.fullmatch(r"--[^=]+", words[position - 1]):
            words[position - 1] += "=" + words.pop(position)
    return words


def _parse(parser: _Parser, commands: dict[str, _Parser], words: list[str]) -> argparse.Namespace:
    arguments, unknown = parser.parse_known_args(words)
    if unknown and unknown[0].startswith("--"):
        flags = commands[arguments.command]._option_string_actions
        raise unknown_name("flag", unknown[0].partition("=")[0], flags, MAX_LISTED_FLAGS)
    require(not unknown, f"unexpected argument: {' '.join(unknown)}")
    return arguments


def _describe_settings(command: _Parser, words: list[str]) -> None:
    """Add to a command's help the settings that its other words ask about."""
    from goal_curriculum.envs import EXTERNAL_ENVS
    from goal_curriculum.experiments.cli.help import describe_section
    from goal_curriculum.experiments.settings.run_settings import RunSettings

    if words[0] == "check":
        name = _checked(words)
        describe_section(command, name, EXTERNAL_ENVS[name].settings, lambda item: item.default)
    elif len(words) == 1:
        describe_section(command, "", RunSettings)
        command.epilog = MORE_HELP
    else:
        from goal_curriculum.experiments.cli.flags import accept_settings, describe_parts

        parser, commands = _parsers()
        accept_settings(commands["run"], needs_values=False)
        describe_parts(command, _parse(parser, commands, words))


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    parser = _Parser(
        prog="curriculum", description="Start-state and goal curricula for sparse rewards."
    )
    parser.add_argument("--version", action="version", version=version("goal-curriculum"))
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {
        name: subparsers.add_parser(
            name,
            help=summary,
            description=summary,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        for name, summary in COMMANDS.items()
    }
    repeat = "repeat the run's module:name, which is not imported otherwise"
    for name in "resume", "evaluate", "play", "record", "export":
        commands[name].add_argument("folder", metavar="DIR", help="a run folder")
        commands[name].add_argument("--env", metavar="NAME", help=repeat)
        commands[name].add_argument("--success", metavar="NAME", help=repeat)

    commands["run"].usage = RUN_USAGE
    commands["run"].description = f"Train, and write a report.\n{SHORT_FLAGS}"
    add = commands["run"].add_argument
    add(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="a preset, a TOML file, an env or a model",
    )
    add("--out", type=Path, metavar="DIR", help="the run folder; by default a new one in runs/")
    add("--body", type=str.lower, choices=["point", "ant"], help="what moves through --maze")
    add("--dry-run", action="store_true", help="only print each setting's value and its origin")

    add = commands["resume"].add_argument
    add("--generator", metavar="NAME", help=repeat)
    add("--steps", metavar="N", help="a new total budget")
    add("--device", metavar="NAME", help="go on on another device")
    add("--threads", metavar="N", help="go on with this many cores; the result stays the same")
    add("--workers", metavar="N", help="go on with this many workers")

    add = commands["evaluate"].add_argument
    add("--starts", default="", metavar="FILE", help="starts to test, as CSV or .npy")
    add("--goals", default="", metavar="FILE", help="goals: one for each start, or one for all")
    add("--replay", action="store_true", help="add a replay of the test to the report")
    add("--threads", metavar="N", help="the cores to use, in place of the run's number")
    add("--json", action="store_true", help="print JSON, with each task's outcome")

    add = commands["report"].add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="run folders, or folders of them")
    add("--out", type=Path, metavar="FILE", help="a page (.html), or a figure (.pdf, .svg, .png)")
    add("--panels", default="", metavar="A,B", help=f"a figure's panels, of {', '.join(PANELS)}")
    add("--width", type=float, metavar="INCHES", help=f"a figure's width (default {COLUMN_WIDTH})")
    counted = "the success (default 0.9) or return to count steps to"
    add("--threshold", type=float, metavar="X", help=counted)

    add = commands["sweep"].add_argument
    add("file", type=Path, metavar="FILE.toml", help="settings, in which a list is an axis")
    add("--out", type=Path, metavar="DIR", help="where the runs go; by default runs/FILE")
    add("--cpus", type=int, metavar="N", help="cores for the local instance; by default all")
    add = commands["sweep"].add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="print the grid, and how far each run is")
    add("--index", type=int, metavar="N", help="train only this entry, from 0, without Ray")

    add = commands["play"].add_argument
    add("--out", type=Path, metavar="FILE", help="write an .mp4 or a .gif here")
    add("--episodes", type=int, default=6, metavar="N", help="test tasks to show (default 6)")
    cameras = "scene (default), env, a camera of the model, or AZIMUTH,ELEVATION[,ZOOM]"
    add("--camera", default="scene", metavar="NAME", help=cameras)
    going_on = "how long to go on once the goal is reached (default 1)"
    add("--after", type=float, default=1.0, metavar="SECONDS", help=going_on)
    add = commands["play"].add_mutually_exclusive_group().add_argument
    for kind in "failures", "successes":
        add(f"--{kind}", dest="only", action="store_const", const=kind, help=f"the test's {kind}")
    add("--tasks", type=numbers, default=(), metavar="N,N", help="test tasks, numbered from 1")

    add = commands["record"].add_argument
    add("--out", type=Path, required=True, metavar="FILE.npz", help="write them here")
    add("--episodes", type=int, default=25, metavar="N", help="how many (default 25)")
    add("--seed", type=int, default=0, metavar="N", help="which tasks are drawn")

    add = commands["export"].add_argument
    add("--out", type=Path, metavar="FILE.onnx", help="write it here; by default DIR/policy.onnx")

    commands["check"].usage = "curriculum check ENV|FILE.xml [--SETTING VALUE ...]"
    named = "a Gymnasium id, file.py:function, module:function or a MuJoCo model"
    commands["check"].add_argument("name", nargs="?", metavar="ENV", help=named)
    for name in "run", "resume", "sweep":
        commands[name].add_argument(
            "--address", default="", metavar="HOST:PORT", help="the Ray cluster to join, or auto"
        )
    return parser, commands
