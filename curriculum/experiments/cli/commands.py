"""The `curriculum` command."""

import argparse
import errno
import io
import json
import os
import re
import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from goal_curriculum.core.errors import InputError, TrainingError, require, unknown_name
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.envs import OWN_TASKS, TASKS
from goal_curriculum.envs.external.settings import source_of
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.cli.flags import add_setting_flags, given_settings
from goal_curriculum.experiments.evaluation import evaluate_run
from goal_curriculum.experiments.external.checking import check_source
from goal_curriculum.experiments.playback import play_run
from goal_curriculum.experiments.recording import record_run
from goal_curriculum.experiments.settings.resolution import (
    CHOICES,
    PRESETS,
    load_settings,
    plain_defaults,
    task_in,
    task_section,
)
from goal_curriculum.experiments.settings.saved import as_flags, code_named_in, require_repeated
from goal_curriculum.experiments.sweeps.runner import Sweep, run_entry, state_of
from goal_curriculum.experiments.sweeps.sweep_files import read_grid
from goal_curriculum.experiments.training import resume_run, start_run
from goal_curriculum.reports.groups import run_folders
from goal_curriculum.reports.page import write_report

INTERRUPTED, PIPE_CLOSED = 130, 141
FILE_HANDLERS = sys.stdlib_module_names | {
    "goal_curriculum",
    "numpy",
    "filelock",
    "tqdm",
    "imageio",
    "imageio_ffmpeg",
    "torch",
    "tensorboard",
}
"""The packages through which we read and write files. One line explains an OSError of theirs."""
COMPARISON = "comparison.html"
THRESHOLD = 0.9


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
    return _conclude(start_run(settings, arguments.out, arguments.address))


def _task_of_body(body: str, source: str | None, flag: str | None) -> str:
    """`--body` swaps the body of a file's maze task. A preset or `--task` must agree with it."""
    named = flag.lower() if flag else task_in(source)
    task = re.sub("^(point|ant)-", f"{body}-", named)
    fits = task in TASKS and task.startswith(f"{body}-")
    may_swap = not flag and str(source).lower() not in PRESETS
    require(fits and (named == task or may_swap), f"--body {body} contradicts the task {named}")
    return task


def resume(arguments: argparse.Namespace) -> int:
    changes = arguments.steps, arguments.device, arguments.env, arguments.generator
    return _conclude(resume_run(arguments.folder, *changes, arguments.workers, arguments.address))


def _conclude(folder: RunFolder) -> int:
    result = folder.read_result()
    if not result["finished"]:
        words = shlex.quote(str(folder.path)) + as_flags(code_named_in(folder.settings))
        print(f"Interrupted. Continue with: curriculum resume {words}")
    if diverged := result.get("diverged"):
        print(f"The simulation diverged in {diverged:,} episodes or walks, which ended there.")
    if result["success"] is not None:  # A stop may come before the first test has ended.
        print(
            f"Test success: {result['success']:.3f} after {result['steps']:,} steps{_parts(result)}"
        )
    if folder.report.exists():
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
    paths, folders = arguments.folders, run_folders(arguments.folders)
    if len(paths) == 1 and RunFolder(paths[0]).result.exists():
        require(arguments.threshold is None, "--threshold is for comparing two runs or more")
        print(f"Report: {write_report(folders[0], out).absolute()}")
    else:
        out = out or (paths[0] if len(paths) == 1 else Path()) / COMPARISON
        _compare(folders, out, THRESHOLD if arguments.threshold is None else arguments.threshold)
    return 0


def _compare(folders: list[RunFolder], out: Path, threshold: float) -> None:
    # Its statistics load scipy.stats, which no other command should wait for.
    from goal_curriculum.reports.comparison import write_comparison

    print(write_comparison(folders, out, threshold, plain_defaults()))
    print(f"Report: {out.absolute()}")


def sweep(arguments: argparse.Namespace) -> int:
    entries, index = read_grid(arguments.file), arguments.index
    out = arguments.out or Path("runs", arguments.file.stem)
    folders = [RunFolder(out / entry.name) for entry in entries]
    require(out.is_dir() or not out.exists(), f"{out}: is a file, not a folder")
    require(not RunFolder(out).result.exists(), f"{out}: holds a run; choose another --out")
    if arguments.list:
        for number, (entry, folder) in enumerate(zip(entries, folders, strict=True)):
            print(f"{number:>4}  {state_of(folder):<11}  {entry.name}")
        return 0
    if index is not None:
        require(0 <= index < len(entries), f"--index must be from 0 to {len(entries) - 1}")
        return _conclude(run_entry(entries[index], out, arguments.address))
    cpus = arguments.cpus
    require(cpus is None or not arguments.address, "--cpus is for a local instance, not --address")
    require(cpus is None or 1 <= cpus <= 1024, f"--cpus must be from 1 to 1,024, got {cpus}")
    grid = Sweep(entries, out)
    grid.run(arguments.address, cpus)
    _compare(grid.folders, out / COMPARISON, THRESHOLD)
    for name, reason in grid.failures.items():
        _fail(f"{name}: {reason}", 1)
    return 1 if grid.failures else 0


def play(arguments: argparse.Namespace) -> int:
    video = play_run(arguments.folder, arguments.out, arguments.episodes, arguments.env)
    if video:
        print(f"Video: {video.absolute()}")
    return 0


def record(arguments: argparse.Namespace) -> int:
    out, episodes = arguments.out, arguments.episodes
    steps = record_run(arguments.folder, out, episodes, arguments.seed, arguments.env)
    print(f"{episodes} demonstrations, {steps:,} steps in all: {out.absolute()}")
    return 0


def check(arguments: argparse.Namespace) -> int:
    flags = given_settings(arguments) | {"env": arguments.name}
    result = check_source(source_of(task_section("env", [(flags, None)])))
    print(result)
    return 0 if result.passed else 1


def list_choices(arguments: argparse.Namespace) -> int:
    # A preset's first line is a comment that sums it up.
    first_lines = {name: path.read_text("utf-8").splitlines()[0] for name, path in PRESETS.items()}
    tuned_first = sorted(first_lines, key=lambda name: (not name.startswith(tuple(TASKS)), name))
    groups = {"preset": {name: first_lines[name].lstrip("# ") for name in tuned_first}}
    for kind, entries in CHOICES.items():
        groups[kind] = {name: entry.summary for name, entry in entries.items()}
    for name, entry in GENERATORS.items():
        groups["generator"][name] += f" ({entry.only} only)" if entry.only else ""
    for kind, summaries in groups.items():
        print(f"{kind.capitalize().replace('_', ' ')}s")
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
        ("report", report, "rebuild a run's report, or compare runs"),
        ("sweep", sweep, "train a grid of presets, settings and seeds, here or on a Ray cluster"),
        ("play", play, "watch a run's policy: in a window if there is a display, else as a video"),
        ("record", record, "write a run's solved episodes as demonstrations"),
        ("check", check, "examine your own env, and say which generators it supports"),
        ("list", list_choices, "show the presets, tasks, generators and learners"),
    ]:
        commands[name] = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        commands[name].set_defaults(action=action)
    for name in "resume", "evaluate", "play", "record":
        commands[name].add_argument("folder", metavar="DIR", help="a run folder")
    repeat = "repeat the run's module:name, which is not imported otherwise"
    for name in "resume", "evaluate", "play", "record":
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
    commands["resume"].add_argument("--workers", metavar="N", help="go on with this many workers")
    for name in "run", "resume", "sweep":
        commands[name].add_argument(
            "--address", default="", metavar="HOST:PORT", help="the Ray cluster to join, or auto"
        )
    add = commands["report"].add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="run folders, or folders of them")
    add("--out", type=Path, metavar="FILE", help="write it here")
    add("--threshold", type=float, metavar="X", help="the success to count steps to (default 0.9)")
    add = commands["sweep"].add_argument
    add("file", type=Path, metavar="FILE.toml", help="settings, in which a list is an axis")
    add("--out", type=Path, metavar="DIR", help="where the runs go; by default runs/FILE")
    add("--cpus", type=int, metavar="N", help="cores for the local instance; by default all")
    add = commands["sweep"].add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="print the grid, and how far each run is")
    add("--index", type=int, metavar="N", help="train only this entry, from 0, without Ray")
    add = commands["play"].add_argument
    add("--out", type=Path, metavar="FILE.mp4", help="write a video here")
    add("--episodes", type=int, default=6, metavar="N", help="test tasks to show (default 6)")
    add = commands["record"].add_argument
    add("--out", type=Path, required=True, metavar="FILE.npz", help="write them here")
    add("--episodes", type=int, default=25, metavar="N", help="how many (default 25)")
    add("--seed", type=int, default=0, metavar="N", help="which tasks are drawn")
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
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows a pipe has a narrow code page.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            arguments = _parse(sys.argv[1:] if argv is None else argv)
            return arguments.action(arguments)
        finally:
            sys.stdout.flush()
    except InputError as error:
        return _fail(str(error), 2)
    except TrainingError as error:
        return _fail(f"{error}; the last checkpoint is intact", 1)
    except MemoryError as error:
        return _fail(f"out of memory ({error}); lower buffer_steps, batch_steps or simulations", 1)
    except OSError as error:
        if error.errno != errno.ENOSPC and _passed_through_users_code(error):
            raise
        if isinstance(error, BrokenPipeError):  # The reader has seen enough, as `head` has.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return PIPE_CLOSED
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except KeyboardInterrupt:
        print("Stopped. A run can be resumed from its last checkpoint.", file=sys.stderr)
        return INTERRUPTED


def _passed_through_users_code(error: BaseException) -> bool:
    """Then its traceback is needed to find the cause."""
    frames = traceback.walk_tb(error.__traceback__)
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames}
    return not packages <= FILE_HANDLERS


def _fail(message: str, status: int) -> int:
    print("error:", *message.splitlines(), file=sys.stderr)
    return status
