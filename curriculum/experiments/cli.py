"""The `curriculum` command."""

import argparse
import json
import re
import shlex
import sys
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

from goal_curriculum.core.errors import InputError, TrainingError, require, unknown_name
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.envs import OWN_TASKS, TASKS
from goal_curriculum.envs.own_settings import source_of
from goal_curriculum.experiments.checking import check_source
from goal_curriculum.experiments.evaluation import evaluate_run
from goal_curriculum.experiments.flags import add_setting_flags, given_settings
from goal_curriculum.experiments.playback import play_run
from goal_curriculum.experiments.registry import GENERATORS
from goal_curriculum.experiments.saved_settings import as_flags, code_named_in, require_repeated
from goal_curriculum.experiments.settings import (
    CHOICES,
    PRESETS,
    RunSettings,
    load_settings,
    task_in,
    task_section,
)
from goal_curriculum.experiments.training import resume_run, start_run
from goal_curriculum.reports.page import write_report

INTERRUPTED = 130


def run(arguments: argparse.Namespace) -> int:
    flags = given_settings(arguments)
    if arguments.body:
        flags["task"] = _task_of_body(arguments.body, arguments.source, flags.get("task"))
    if (path := Path(arguments.source or "")).is_file() and RunFolder(path.parent).result.exists():
        require_repeated(path, flags)
    settings = load_settings(arguments.source, flags)
    require(
        arguments.source or {"maze", "task"} & set(flags) or settings.run.task in OWN_TASKS,
        "name a preset such as point-maze (see `curriculum list`), a TOML file, --maze FILE, "
        "--env ID or --mjcf FILE",
    )
    if settings.run.task in OWN_TASKS:
        print(
            f"Generator {settings.run.generator}, learner {settings.run.learner}", file=sys.stderr
        )
    return _conclude(start_run(settings, arguments.out or _free_folder(settings.run)))


def _task_of_body(body: str, source: str | None, flag: str | None) -> str:
    """`--body` swaps the body of a file's maze task. A preset or `--task` must agree with it."""
    named = flag or task_in(source)
    task = f"{body}-maze" + "-goals" * named.endswith("-goals")
    may_swap = "maze" in named and not flag and str(source).lower() not in PRESETS
    require(named == task or may_swap, f"--body {body} contradicts the task {named}")
    return task


def _free_folder(run: RunSettings) -> Path:
    generator = run.generator.rpartition(":")[2]
    name = "-".join(filter(None, [run.task, generator, run.goal_generator, f"seed{run.seed}"]))
    paths = (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))
    return next(path for path in paths if not path.exists())


def resume(arguments: argparse.Namespace) -> int:
    changes = arguments.steps, arguments.device, arguments.env, arguments.generator
    return _conclude(resume_run(arguments.folder, *changes))


def _conclude(folder: RunFolder) -> int:
    result = folder.read_result()
    if not result["finished"]:
        words = shlex.quote(str(folder.path)) + as_flags(code_named_in(folder.settings))
        print(f"Interrupted. Continue with: curriculum resume {words}")
    print(f"Test success: {result['success']:.3f} after {result['steps']:,} steps{_parts(result)}")
    print(f"Report: {folder.report.absolute()}")
    return 0 if result["finished"] else INTERRUPTED


def _parts(result: dict[str, Any]) -> str:
    return "".join(
        f"; {name.removeprefix('success_')} {value:.3f}"
        for name, value in result.items()
        if name.startswith("success_")
    )


def evaluate(arguments: argparse.Namespace) -> int:
    result = evaluate_run(arguments.folder, arguments.starts, arguments.goals, arguments.env)
    summary = f"success {result['success']:.3f} ({sum(result['solved'])} of {result['tasks']})"
    print(json.dumps(result) if arguments.json else summary + _parts(result))
    return 0


def report(arguments: argparse.Namespace) -> int:
    out = arguments.out
    if out:
        require(out.suffix.lower() in (".html", ".htm"), f"{out}: --out must end in .html")
        require(out.parent.is_dir(), f"{out.parent}: no such folder")
    print(f"Report: {write_report(RunFolder.open(arguments.folder), out).absolute()}")
    return 0


def play(arguments: argparse.Namespace) -> int:
    video = play_run(arguments.folder, arguments.out, arguments.episodes, arguments.env)
    if video:
        print(f"Video: {video.absolute()}")
    return 0


def check(arguments: argparse.Namespace) -> int:
    flags = given_settings(arguments) | {"env": arguments.name}
    result = check_source(source_of(task_section("env", [(flags, None)])))
    print(result)
    return 0 if result.passed else 1


def list_choices(arguments: argparse.Namespace) -> int:
    # A preset's first line is a comment that sums it up.
    first_lines = {name: path.read_text("utf-8").splitlines()[0] for name, path in PRESETS.items()}
    tuned_first = sorted(first_lines, key=lambda name: (name not in TASKS, name))
    groups = {"preset": {name: first_lines[name].lstrip("# ") for name in tuned_first}}
    for kind, entries in CHOICES.items():
        groups[kind] = {name: entry.summary for name, entry in entries.items()}
    for name, entry in GENERATORS.items():
        groups["generator"][name] += f" ({entry.only} only)" if entry.only else ""
    for kind, summaries in groups.items():
        print(f"{kind.capitalize()}s")
        for name, summary in summaries.items():
            print(f"  {name:<27}{summary}")
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    parser = _Parser(
        prog="curriculum", description="Start-state and goal curricula for sparse rewards."
    )
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {}
    for name, action, summary in [
        ("run", run, "train, and write a report"),
        ("resume", resume, "continue a run, to its budget or to a new total"),
        ("evaluate", evaluate, "test a run's policy"),
        ("report", report, "rebuild a run's report"),
        ("play", play, "watch a run's policy: in a window if there is a display, else as a video"),
        ("check", check, "examine your own env, and say which generators it supports"),
        ("list", list_choices, "show the presets, tasks, generators and learners"),
    ]:
        commands[name] = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        commands[name].set_defaults(action=action)
    for name in "resume", "evaluate", "report", "play":
        commands[name].add_argument("folder", metavar="DIR", help="a run folder")
    repeat = "repeat the run's module:name, which is not imported otherwise"
    for name in "resume", "evaluate", "play":
        commands[name].add_argument("--env", metavar="NAME", help=repeat)
    commands["resume"].add_argument("--generator", metavar="NAME", help=repeat)
    commands["check"].add_argument("name", metavar="ENV", help="an id, or module:factory")
    add_setting_flags(commands["check"], only="env")

    commands["run"].usage = "curriculum run [PRESET|FILE.toml] [--SETTING VALUE ...]"
    commands["run"].epilog = "A section's name can be left out: --max-kl for --trpo.max-kl."
    add = commands["run"].add_argument
    add("source", nargs="?", metavar="PRESET|FILE.toml", help="see `curriculum list`")
    add("--out", type=Path, metavar="DIR", help="the run folder; by default a new one in runs/")
    add("--body", type=str.lower, choices=["point", "ant"], help="what moves through --maze")
    add_setting_flags(commands["run"])
    commands["resume"].add_argument("--steps", metavar="N", help="a new total budget")
    commands["resume"].add_argument("--device", metavar="NAME", help="go on on another device")
    add = commands["evaluate"].add_argument
    add("--starts", default="", metavar="FILE", help="starts to test, as CSV or .npy")
    add("--goals", default="", metavar="FILE", help="goals: one for each start, or one for all")
    add("--json", action="store_true", help="print JSON, with each task's outcome")
    commands["report"].add_argument("--out", type=Path, metavar="FILE", help="write it here")
    add = commands["play"].add_argument
    add("--out", type=Path, metavar="FILE.mp4", help="write a video here")
    add("--episodes", type=int, default=6, metavar="N", help="test tasks to show (default 6)")
    return parser, commands


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser, commands = _parsers()
    words = [re.sub(r"^--[^=]+", lambda flag: flag[0].replace("_", "-"), word) for word in argv]
    for position in reversed(range(1, len(words))):
        # argparse would take the value of `--start -4,0` for a flag.
        if re.match(r"-[\d.]", words[position]) and re.fullmatch(r"--[^=]+", words[position - 1]):
            words[position - 1] += "=" + words.pop(position)
    arguments, unknown = parser.parse_known_args(words or ["--help"])
    if unknown and unknown[0].startswith("--"):
        flags = commands[arguments.command]._option_string_actions
        raise unknown_name("flag", unknown[0].partition("=")[0], flags)
    require(not unknown, f"unexpected argument: {' '.join(unknown)}")
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        return arguments.action(arguments)
    except InputError as error:
        return _fail(str(error), 2)
    except TrainingError as error:
        return _fail(f"{error}; the last checkpoint is intact", 1)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except KeyboardInterrupt:
        print("Stopped. A run can be resumed from its last checkpoint.", file=sys.stderr)
        return INTERRUPTED


def _fail(message: str, status: int) -> int:
    print("error:", *message.splitlines(), file=sys.stderr)
    return status
