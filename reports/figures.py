"""A run's learning curve and success map, drawn with matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter

from goal_curriculum.core.errors import require
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.run_folder import Frame, ProgressRow, RunFolder

SUFFIXES = ".png", ".pdf", ".svg"


def plot_run(folder: RunFolder, out: Path | str | None = None) -> Figure:
    """The map is left out if the last test's frame is lost."""
    rows = folder.read_progress()
    require(rows, f"{folder.path}: the run has no test result yet")
    require(
        not out or Path(out).suffix.lower() in SUFFIXES, f"{out}: must end in {', '.join(SUFFIXES)}"
    )
    frame = folder.read_frame(rows[-1]["iteration"])
    figure = plt.figure(figsize=(8 if frame else 4, 3.4), layout="constrained")
    _draw_curve(figure.add_subplot(1, 2 if frame else 1, 1), rows)
    if frame:
        _draw_success_map(figure.add_subplot(1, 2, 2), frame, folder.read_scene())
    if out:
        figure.savefig(out, dpi=200)
    if out or "inline" in plt.get_backend():  # A notebook shows what is returned.
        plt.close(figure)
    return figure


def _draw_curve(axes: Axes, rows: list[ProgressRow]) -> None:
    steps = [row["steps"] for row in rows]
    names = [name for name in rows[0] if name.partition("_")[0] == "success"]
    for name in names:
        label = name.partition("_")[2] or "all"
        axes.plot(steps, [row[name] for row in rows], marker=".", label=label, clip_on=False)
    axes.set(xlabel="simulator steps", ylabel="test success", ylim=(0, 1), xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    if len(names) > 1:
        axes.legend(frameon=False)


def _draw_success_map(axes: Axes, frame: Frame, scene: Scene) -> None:
    """As in the report, the second coordinate grows downwards."""
    for left, top, right, bottom in scene.walls:
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, color="0.8", lw=0))
    solved, x, y = frame.test_success, frame.test_places[:, 0], frame.test_places[:, 1]
    axes.scatter(x[solved], y[solved], s=12, marker="o", label=f"solved ({solved.sum()})")
    axes.scatter(x[~solved], y[~solved], s=14, marker="x", label=f"failed ({(~solved).sum()})")
    shared = "goal" if scene.varies == "starts" else "start"
    axes.scatter(scene.goal[0], scene.goal[1], s=90, marker="*", color="black", label=shared)
    left, top, right, bottom = scene.bounds
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", title=f"test {scene.varies}")
    axes.set(**dict(zip(("xlabel", "ylabel"), scene.axes, strict=False)))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0.1)
