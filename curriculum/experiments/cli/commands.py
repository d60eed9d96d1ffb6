"""The `curriculum` command: a thin layer that calls the Python API and prints what it gives.

Each command imports what it needs, so that `--help`, `list` and `report` wait for no torch.
"""

import errno
import io
import json
import os
import shlex
import sys
import traceback
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from goal_curriculum.core.errors import InputError, TrainingError, require, require_output
from goal_curriculum.core.files.imports import MAY_NAME_CODE, as_flags
from goal_curriculum.core.run_folder import (
    RunFolder,
    rounded_return,
    score_name,
    score_text,
)
from goal_curriculum.envs import EXTERNAL_ENVS, TASKS
from goal_curriculum.envs.mjcf.settings import names_a_model
from goal_curriculum.experiments.cli.parser import parse
from goal_curriculum.experiments.run import Interrupted, Run, open_run, plot_folders, train
from goal_curriculum.experiments.settings.sources import PRESETS, code_named_in
from goal_curriculum.reports.plots import COLUMN_WIDTH, FIGURE_SUFFIXES

if TYPE_CHECKING:
    from goal_curriculum.experiments.settings.resolution import Draft
    from goal_curriculum.experiments.settings.schema import Settings

INTERRUPTED, PIPE_CLOSED = 130, 141
FILE_HANDLERS = sys.stdlib_module_names | {
    "goal_curriculum",
    "numpy",
    "filelock",
    "tqdm",
    "imageio",
    "imageio_ffmpeg",
    "matplotlib",
    "PIL",
    "torch",
    "tensorboard",
}
"""The packages through which we read and write files. One line explains an OSError of theirs."""
COMPARISON = "comparison.html"


def run(arguments: Namespace) -> int:
    from goal_curriculum.experiments.building.assembly import world_for
    from goal_curriculum.experiments.building.compatibility import require_fit
    from goal_curriculum.experiments.cli.flags import draft_of_run, flags_of_run, with_origins
    from goal_curriculum.experiments.settings.defaults.measures import Measures

    flags, draft = flags_of_run(arguments), draft_of_run(arguments)
    require(
        arguments.source or {"maze", "task", "body"} & set(flags) or draft.task in EXTERNAL_ENVS,
        "name a preset such as point-maze (see `curriculum list`), a TOML file, --maze FILE, "
        "--env ID or --mjcf FILE",
    )
    if arguments.dry_run:
        settings, world = draft.open()
        require_fit(settings, world_for(settings, world))
        if draft.request.is_measured:
            print(f"# {Measures(world)}")
        print(with_origins(settings))
        return 0
    return _conclude(train(draft, arguments.out, address=arguments.address).folder)


def _opened(arguments: Namespace) -> Run:
    """With the code that the user has repeated."""
    return open_run(arguments.folder, **{key: vars(arguments).get(key) for key in MAY_NAME_CODE})


def resume(arguments: Namespace) -> int:
    saved = _opened(arguments)
    saved.resume(
        arguments.steps,
        device=arguments.device,
        threads=arguments.threads,
        workers=arguments.workers,
        address=arguments.address,
    )
    return _conclude(saved.folder)


def _conclude(folder: RunFolder) -> int:
    from goal_curriculum.reports.diagnosis import RunData, diagnose

    result = folder.read_result()
    if not result["finished"]:
        words = shlex.quote(str(folder.path)) + as_flags(code_named_in(folder.settings))
        print(f"Interrupted. Continue with: curriculum resume {words}")
    elif result.get("until_reached"):
        print(
            f"Stopped by --until {result['until']:g}: that share of the validation tasks is "
            "solved. `resume` adds no steps; to train on, use `run --init-from`."
        )
    elif "until" in result:
        print(f"The budget ran out before a validation reached --until {result['until']:g}.")
    if diverged := result.get("diverged"):
        print(f"The simulation diverged in {diverged:,} episodes or walks, which ended there.")
    if result[score_name(result)] is not None:  # A stop may come before the first test has ended.
        score = score_text(result).replace(" ", ": ")
        print(f"Test {score} after {result['steps']:,} steps{_parts(result)}")
    findings = diagnose(RunData.read(folder))
    for finding, following in zip_longest(findings, findings[1:]):
        is_repeated = following and following.command == finding.command
        print(finding._replace(command="") if is_repeated else finding)
    if folder.report.exists():
        print(f"Report: {folder.report.absolute()}")
    return 0 if result["finished"] else INTERRUPTED


def _parts(result: dict[str, Any]) -> str:
    return "".join(
        f"; {name.removeprefix('success_')} {value:.3f}"
        for name, value in result.items()
        if name.startswith("success_")
    )


def evaluate(arguments: Namespace) -> int:
    options = {name: vars(arguments)[name] for name in ("starts", "goals", "replay", "threads")}
    result = _opened(arguments).evaluate(**options)
    if "return" in result:
        spread = f"deviation {rounded_return(result['return_std'])} over {result['tasks']} episodes"
    else:
        spread = f"{sum(result['solved'])} of {result['tasks']}"
    summary = f"{score_text(result)} ({spread})"
    print(json.dumps(result) if arguments.json else summary + _parts(result))
    return 0


def report(arguments: Namespace) -> int:
    from goal_curriculum.reports.groups import run_folders

    if out := arguments.out:
        require_output(out, ".html", ".htm", *FIGURE_SUFFIXES)
    paths, folders = arguments.folders, run_folders(arguments.folders)
    panels, width = arguments.panels, arguments.width
    if out and out.suffix.lower() in FIGURE_SUFFIXES:
        require(arguments.threshold is None, "--threshold has no effect on a figure")
        plot_folders(folders, out, panels, COLUMN_WIDTH if width is None else width)
        print(f"Figure: {out.absolute()}")
    elif panels or width is not None:
        raise InputError("--panels and --width are for a figure; add --out FILE.pdf, .svg or .png")
    elif len(paths) == 1 and RunFolder(paths[0]).result.exists():
        require(arguments.threshold is None, "--threshold is for comparing two runs or more")
        print(f"Report: {Run(folders[0]).report(out).absolute()}")
    else:
        out = out or (paths[0] if len(paths) == 1 else Path()) / COMPARISON
        _compare(folders, out, arguments.threshold)
    return 0


def _compare(folders: list[RunFolder], out: Path, threshold: float | None = None) -> None:
    from goal_curriculum.experiments.settings.schema import plain_defaults
    from goal_curriculum.reports.comparison import write_comparison

    print(write_comparison(folders, out, threshold, plain_defaults()))
    print(f"Report: {out.absolute()}")


def sweep(arguments: Namespace) -> int:
    from goal_curriculum.experiments.sweeps.runner import Sweep, run_entry, state_of
    from goal_curriculum.experiments.sweeps.sweep_files import read_grid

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
    _compare(grid.folders, out / COMPARISON)
    for name, reason in grid.failures.items():
        _fail(f"{name}: {reason}", 1)
    return 1 if grid.failures else 0


def play(arguments: Namespace) -> int:
    options = {name: vars(arguments)[name] for name in ("only", "tasks", "camera", "after")}
    video = _opened(arguments).play(arguments.out, arguments.episodes, **options)
    if video:
        print(f"Video: {video.absolute()}")
    return 0


def record(arguments: Namespace) -> int:
    out, episodes = arguments.out, arguments.episodes
    steps = _opened(arguments).record(out, episodes, arguments.seed)
    print(f"{episodes} demonstrations, {steps:,} steps in all: {out.absolute()}")
    return 0


def export(arguments: Namespace) -> int:
    from goal_curriculum.experiments.export.onnx_file import interface_of

    file = _opened(arguments).export(arguments.out)
    print(f"{interface_of(file)}\nPolicy: {file.absolute()}")
    return 0


def check(arguments: Namespace) -> int:
    from goal_curriculum.experiments.cli.flags import given_settings
    from goal_curriculum.experiments.settings.resolution import read_settings

    flags = given_settings(arguments)
    if name := arguments.name:
        key = "mjcf" if names_a_model(name) else "env"
        require(key not in flags, f"name either {name} or --{key} {flags.get(key)}, not both")
        flags[key] = name
    draft = read_settings(None, flags)
    require(draft.task in EXTERNAL_ENVS, "name a Gymnasium id, file.py:function or MODEL.xml")
    settings = _check_model(draft) if draft.task == "mjcf" else _check_env(draft)
    if settings is None:
        return 1
    chosen = settings.run
    print(
        f"\nBy default, `curriculum run` uses the generator {chosen.generator} and the learner "
        f"{chosen.learner}, for {chosen.steps:,} steps."
    )
    return 0


def _check_env(draft: "Draft") -> "Settings | None":
    """Prints the findings, and gives a run's settings if none of them is a failure."""
    from goal_curriculum.envs.external.settings import source_of
    from goal_curriculum.experiments.external.checking import check_source

    result = check_source(source_of(draft.env_settings))
    print(result)
    return draft.checked() if result.passed else None


def _check_model(draft: "Draft") -> "Settings | None":
    from goal_curriculum.envs.mjcf.checks import Remark, examine
    from goal_curriculum.envs.mjcf.world import MjcfWorld

    try:
        remarks = examine(world := MjcfWorld(**asdict(draft.env_settings)))
    except InputError as error:
        remarks = [Remark("failed", "Task", " ".join(str(error).split()))]
    print(*remarks, sep="\n")
    return None if any(remark.status == "failed" for remark in remarks) else draft.checked(world)


def list_choices(arguments: Namespace) -> int:
    from goal_curriculum.experiments.settings.schema import CHOICES

    # A preset's first line is a comment that sums it up.
    first_lines = {name: path.read_text("utf-8").splitlines()[0] for name, path in PRESETS.items()}
    tuned_first = sorted(first_lines, key=lambda name: (not name.startswith(tuple(TASKS)), name))
    groups = {"preset": {name: first_lines[name].lstrip("# ") for name in tuned_first}}
    for kind, entries in CHOICES.items():
        groups[kind] = {name: entry.summary for name, entry in entries.items()}
    for name, entry in CHOICES["generator"].items():
        groups["generator"][name] += f" ({entry.only} only)" if entry.only else ""
    for kind, summaries in groups.items():
        title = kind.capitalize().replace("_", " ") + "s"
        print("Environments (--task)" if kind == "task" else title)
        for name, summary in summaries.items():
            print(f"  {name:<27}{summary}")
    return 0


ACTIONS: dict[str, Callable[[Namespace], int]] = {
    each.__name__: each
    for each in (run, resume, evaluate, report, sweep, play, record, export, check)
} | {"list": list_choices}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows a pipe has a narrow code page.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            arguments = parse(sys.argv[1:] if argv is None else argv)
            return ACTIONS[arguments.command](arguments)
        except Interrupted as stop:
            return _conclude(stop.run.folder)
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
