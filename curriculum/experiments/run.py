"""The Python API: `train` and `open_run` give a `Run`. The command line calls the same.

What needs torch or MuJoCo is imported when it is called, so that reading a run stays quick.
"""

import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.files.imports import (
    ENV_CODE,
    MAY_NAME_CODE,
    bound,
    is_python_file,
    names_code,
)
from goal_curriculum.core.run_folder import RunFolder, score_name, score_text
from goal_curriculum.envs.mjcf.settings import names_a_model
from goal_curriculum.experiments.settings.sources import code_named_in
from goal_curriculum.reports.plots import COLUMN_WIDTH

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from goal_curriculum.algos.trained import TrainedPolicy
    from goal_curriculum.experiments.settings.resolution import Draft

Code = str | Callable[..., Any]
"""A function or class, or its name as `module:name` or `file.py:name`."""
TaskList = Path | str | ArrayLike | None


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the training. Its `run` is saved, and can be resumed."""

    def __init__(self, run: "Run") -> None:
        super().__init__(f"the run is saved in {run.path}")
        self.run = run


class Run:
    """A run folder, as `train` and `open_run` give it.

    Its figures are read from the folder whenever they are asked for, so they follow a run that
    another process is training.
    """

    def __init__(self, folder: RunFolder, code: Mapping[str, Code] | None = None) -> None:
        self.folder, self._code = folder, dict(code or {})

    def __repr__(self) -> str:
        score = score_text(result := self.result)
        return f"<Run {self.path}: {result['status']}, {score} after {result['steps']:,} steps>"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def path(self) -> Path:
        """Where the folder is."""
        return self.folder.path

    @property
    def result(self) -> dict[str, Any]:
        """The content of `result.json`: the status and the latest figures."""
        return self.folder.read_result()

    @property
    def success(self) -> float | None:
        """The share of the test tasks that the saved policy solves. None before the first test,
        and in an env without a success test."""
        return self.result["success"]

    @property
    def score(self) -> float | None:
        """`success`, or in an env without a success test the mean return of the test episodes."""
        result = self.result
        return result[score_name(result)]

    @property
    def settings(self) -> dict[str, Any]:
        """The content of `settings.toml`: every setting of the run."""
        return self.folder.read_settings()

    @property
    def progress(self) -> NDArray[np.void]:
        """`progress.csv` as a structured array with a row for each test, and NaN in blank cells.

        `progress["success"]` is a column, `progress[-1]` a row, and `pandas.DataFrame` takes it.
        """
        rows = self.folder.read_progress()
        names = rows[0] if rows else ("iteration", "steps", score_name(self.result))
        kinds = [(name, int if name in ("iteration", "steps") else float) for name in names]
        return np.array([tuple(row.values()) for row in rows], dtype=kinds)

    @cached_property
    def policy(self) -> "TrainedPolicy":
        """The saved policy, as a function from the env's observations to its actions.

        It is loaded once, since it may have a memory, and again after `resume`.
        """
        from goal_curriculum.algos.networks.policy import PolicyNetwork
        from goal_curriculum.algos.trained import TrainedPolicy

        self.folder.require_own_policy()
        network = PolicyNetwork.load(self.folder.policy)
        return TrainedPolicy(network, self.folder.read_spaces(), self.folder.read_stages())

    def evaluate(
        self,
        starts: TaskList = "",
        goals: TaskList = "",
        *,
        replay: bool = False,
        threads: int | str | None = None,
    ) -> dict[str, Any]:
        """Test the saved policy's mean action, once on each task.

        Args:
            starts: An array with a start in each row, or a CSV or `.npy` file of them. With neither
                starts nor goals, the test set is used.
            goals: The same for goals: one for each start, or one for all.
            replay: Record a replay of the test set, and rebuild the report with it. Otherwise the
                folder stays as it is.
            threads: The cores to use, in place of the run's number.

        Returns:
            `success`, the number of `tasks`, and for each task whether it was `solved` and its
            episode's length in `lengths`. In an env without a success test, `success` is None,
            `return` and `return_std` are the mean and deviation of the episodes' `returns`, and
            there is no `solved`.
        """
        from goal_curriculum.experiments.evaluation import evaluate_run

        with self._named_code(ENV_CODE) as names, TemporaryDirectory() as scratch:
            of_starts = _as_file(starts, Path(scratch, "starts.npy"))
            of_goals = _as_file(goals, Path(scratch, "goals.npy"))
            return evaluate_run(self.path, of_starts, of_goals, replay, threads=threads, **names)

    def resume(
        self,
        steps: float | str | None = None,
        *,
        device: str | None = None,
        threads: int | str | None = None,
        workers: int | str | None = None,
        address: str = "",
    ) -> "Run":
        """Train on from the last checkpoint, exactly as if the run had never stopped.

        Args:
            steps: A new total for the budget. By default, the run's own.
            device: Another torch device to go on with.
            threads: Another number of cores.
            workers: Another number of Ray workers.
            address: The Ray cluster that they run on.

        Returns:
            This run.
        """
        from goal_curriculum.experiments.training import resume_run

        vars(self).pop("policy", None)
        with self._named_code() as names:
            changes = {"steps": steps, "device": device, "threads": threads, "workers": workers}
            resume_run(self.path, changes | names, address)
        return self._unless_interrupted()

    def plot(
        self,
        out: Path | str | None = None,
        *,
        panels: str | Sequence[str] = (),
        width: float = COLUMN_WIDTH,
        compare: "Sequence[Run | Path | str]" = (),
    ) -> "Figure":
        """A matplotlib figure for a paper, as `curriculum report --out FILE.pdf` draws it.

        Args:
            out: A `.pdf`, `.svg` or `.png` file to save it in. Without one, pyplot can show it.
            panels: Any of `curve`, `success` (how each test task went) and `spread` (where the
                curriculum has practised). By default all, and in a comparison only `curve`.
            width: In inches. From 4.4 on, panels lie side by side.
            compare: Other runs, or folders of runs. Repeats of one method then share a curve.
        """
        from goal_curriculum.reports.groups import run_folders

        others = [compare] if isinstance(compare, str | os.PathLike) else compare
        folders = run_folders([self.path, *map(Path, others)])
        return plot_folders(folders, Path(out) if out else None, panels, width)

    def export(self, out: Path | str | None = None) -> Path:
        """Write the policy as an ONNX file, scaling and features included, and give its path.

        Args:
            out: Another place for it than the folder's `policy.onnx`.
        """
        from goal_curriculum.experiments.export.onnx_file import export_run

        with self._named_code(ENV_CODE) as names:
            return export_run(self.folder, Path(out) if out else None, **names)

    def report(self, out: Path | str | None = None) -> Path:
        """Write the HTML report anew, and give its path.

        Args:
            out: Another place for it than the folder's `report.html`.
        """
        from goal_curriculum.reports.page import write_report

        return write_report(self.folder, Path(out) if out else None)

    def play(
        self,
        out: Path | str | None = None,
        episodes: int = 6,
        *,
        only: Literal["failures", "successes"] | None = None,
        tasks: Sequence[int] = (),
        camera: str = "scene",
        after: float = 1.0,
    ) -> Path | None:
        """Show the policy on test tasks, in a window or else in a video, whose path it gives.

        Args:
            out: An `.mp4` or `.gif` file. Without one, a window opens where there is a screen.
            episodes: How many tasks to show.
            only: Show only the test's "failures", or only its "successes".
            tasks: Show these test tasks instead, numbered from 1 as in the report.
            camera: "scene" overlooks the task, and "env" is a Gymnasium env's own `render`. Or a
                camera of the MuJoCo model, or "AZIMUTH,ELEVATION[,ZOOM]" with angles in degrees.
            after: For how many seconds the policy goes on once it has reached the goal.
        """
        from goal_curriculum.experiments.playback.play import Choice, play_run

        choice = Choice(episodes, only, tuple(tasks))
        with self._named_code(ENV_CODE) as names:
            return play_run(self.path, Path(out) if out else None, choice, camera, after, **names)

    def record(self, out: Path | str, episodes: int = 25, seed: int = 0) -> int:
        """Write solved episodes as demonstrations, and give the number of their steps.

        Args:
            out: A new `.npz` file.
            episodes: How many.
            seed: Decides which tasks are drawn.
        """
        from goal_curriculum.experiments.recording import record_run

        with self._named_code(ENV_CODE) as names:
            return record_run(self.path, Path(out), episodes, seed, **names)

    @contextmanager
    def _named_code(self, keys: tuple[str, ...] = MAY_NAME_CODE) -> Iterator[dict[str, str]]:
        """The names of the code that the user has allowed. An object takes its saved name."""
        saved = code_named_in(self.folder.settings)
        objects = {key: code for key, code in self._code.items() if callable(code)}
        for key in objects:
            require(key in saved, f"{self.path}: this run was given no {key} as code")
        with bound({saved[key]: code for key, code in objects.items()}), _keeping_torch_threads():
            yield {
                key: code if isinstance(code, str) else saved[key]
                for key, code in self._code.items()
                if key in keys
            }

    def _unless_interrupted(self) -> "Run":
        if not self.result["finished"]:
            raise Interrupted(self)
        return self


def train(
    source: "Code | Path | Draft | None" = None,
    out: Path | str | None = None,
    *,
    address: str = "",
    **settings: Any,
) -> Run:
    """Train a policy, as `curriculum run` does, and give the finished run.

    Args:
        source: What to train on: a preset from `curriculum list`, a TOML file of settings, an MJCF
            model (`.xml`), a Gymnasium id, or a function that makes an env.
        out: A new or empty folder for the run. By default, one in `runs/`.
        address: The Ray cluster for `workers`.
        **settings: Any settings, named as on the command line, such as `steps=1e6`,
            `generator="uniform"` or `max_kl=0.01`. A dict gives a section's, as in
            `trpo={"max_kl": 0.01}`. `generator` may be a class of your own, and `success` a
            function.

    Raises:
        InputError: A setting, a file or the env cannot be used. Nothing has been written.
        KeyboardInterrupt: Ctrl-C stopped the training. The run is saved, and can be resumed.
    """
    from goal_curriculum.experiments.settings.resolution import Draft, read_settings

    if isinstance(source, Draft):  # The command line has read its settings already.
        return _train(source, out, address, {})
    source, settings = as_setting(source, settings)
    require(
        source or {"task", "body", "maze", "env", "mjcf"} & set(settings),
        "name a preset such as point-maze, a TOML file, an MJCF model or an env",
    )
    _require_plain(settings)
    code = {key: settings[key] for key in MAY_NAME_CODE if _is_code(settings.get(key))}
    names = {key: _name_of(each) for key, each in code.items()}
    with bound({names[key]: each for key, each in code.items() if callable(each)}):
        return _train(read_settings(source, settings | names), out, address, code)


def _train(draft: "Draft", out: Path | str | None, address: str, code: dict[str, Code]) -> Run:
    from goal_curriculum.experiments.training import start_run

    with _keeping_torch_threads():
        settings, world = draft.open()
        if draft.request.awaits_env:
            run = settings.run
            print(f"Generator {run.generator}, learner {run.learner}", file=sys.stderr)
            if notice := world.capabilities.notice:
                print(notice, file=sys.stderr)
        folder = start_run(settings, out, address, world=world)
    return Run(folder, code)._unless_interrupted()


def open_run(
    path: Path | str,
    *,
    env: Code | None = None,
    generator: Code | None = None,
    success: Code | None = None,
) -> Run:
    """Open a run folder. That runs none of the code that the folder names.

    Args:
        path: The folder.
        env: For a run on a function's env, that function or its `module:name`. `evaluate`,
            `resume`, `play` and `record` need it.
        generator: The same for a generator of your own. `resume` needs it.
        success: The same for a success test of your own, which is needed where `env` is.
    """
    code = {"env": env, "generator": generator, "success": success}
    return Run(RunFolder.open(path), {key: each for key, each in code.items() if each})


def load_policy(folder: Path | str) -> "TrainedPolicy":
    """A run's saved policy, as a function from observations to actions, input scaling included.

    Args:
        folder: The run folder.
    """
    return open_run(folder).policy


def plot_folders(
    folders: list[RunFolder], out: Path | None, panels: str | Sequence[str], width: float
) -> "Figure":
    """Text in `panels` is a list with commas."""
    from goal_curriculum.experiments.settings.schema import plain_defaults
    from goal_curriculum.reports.plots.figure import plot_runs

    names = panels.replace(",", " ").split() if isinstance(panels, str) else panels
    return plot_runs(folders, plain_defaults(), out, names, width)


def _as_file(given: TaskList, path: Path) -> str:
    """An array goes through a file, so that its rows get a task list's checks."""
    if given is None or isinstance(given, str | Path):
        return str(given or "")
    np.save(path, np.atleast_2d(given), allow_pickle=False)
    return str(path)


def as_setting(source: Any, settings: dict[str, Any]) -> tuple[str | Path | None, dict[str, Any]]:
    """An env or a model that is given as the source becomes a setting. Presets and files stay."""
    key = _setting_for(source)
    if key is None:
        return source, settings
    require(key not in settings, f"{key} is given twice: as the first argument, and by name")
    return None, settings | {key: source}


def _setting_for(source: object) -> str | None:
    """The setting that names this source. Presets and files of settings need none."""
    if not isinstance(source, str | Path | None):
        return "env"
    text = str(source)
    if names_a_model(text):
        return "mjcf"
    is_env = re.search(r"-v\d+$|:[\w.]+$|^dm_control/", text) or text in gym.registry
    is_env = is_env and isinstance(source, str) and not Path(text).is_file()
    return "env" if is_env or is_python_file(text) else None


def _name_of(code: Code) -> str:
    """Lambdas and partials share their names, so a hash of what they hold tells them apart."""
    from goal_curriculum.envs.external.identity import facts

    if isinstance(code, str):
        return code
    name = getattr(code, "__name__", type(code).__name__)
    module = getattr(code, "__module__", "python")
    if name != getattr(code, "__qualname__", "") or not name.isidentifier():
        name = f"{name.strip('<>')}_{zlib.crc32(repr(list(facts(code))).encode()):08x}"
    return f"{module}:{name}"


def _is_code(value: object) -> bool:
    return callable(value) or (isinstance(value, str) and names_code(value))


def _require_plain(settings: dict[str, Any]) -> None:
    """A run folder keeps its settings as text, so other objects must come from a function."""
    forms = "id or a function that makes it", "rule or function", "name or class"
    for key, needed in zip(MAY_NAME_CODE, forms, strict=True):
        given = settings.get(key) or ""
        require(isinstance(given, str) or callable(given), f"pass the {key}'s {needed}")
        require(
            isinstance(given, str) or not settings.get("workers"),
            f"workers cannot be sent a Python object; name the {key} as file.py:name",
        )

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic | Path):
            return str(value) if isinstance(value, Path) else value.tolist()
        raise InputError(f"{key} cannot hold {value!r}; pass a function that makes the env with it")

    for key in {"env_kwargs", "reset_options"} & set(settings):
        if isinstance(settings[key], Mapping):
            settings[key] = json.dumps(dict(settings[key]), default=plain)


@contextmanager
def _keeping_torch_threads() -> Iterator[None]:
    """Our learners set torch to one thread. The caller's own work gets its setting back."""
    import torch

    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)
