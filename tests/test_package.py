"""The package as users get it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_importing_loads_neither_torch_nor_mujoco():
    code = "import sys, goal_curriculum; print(*sys.modules)"
    assert not {"torch", "mujoco"} & set(run(sys.executable, "-c", code).split())


def test_the_command_line_loads_mujoco_only_once_play_has_chosen_its_opengl():
    code = "import sys, goal_curriculum.experiments.cli; print(*sys.modules)"
    assert "mujoco" not in run(sys.executable, "-c", code).split()


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_trains_from_a_folder_with_its_own_envs(tmp_path, route):
    source, site, project = (tmp_path / name for name in ("source", "site", "project"))
    ignored = shutil.ignore_patterns(".*", "build", "dist", "runs", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=ignored)
    if route == "wheel":
        run(sys.executable, "-m", "build", source)  # The wheel is built from the source archive.
        (package,) = source.glob("dist/*.whl")
    else:
        author = "-c", "user.name=test", "-c", "user.email=test@example.com"
        for step in ["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]:
            run("git", *step, cwd=source)
        package = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package)
    shutil.rmtree(source)
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "goal_curriculum"}

    for name in "envs", "algos", "reports", "curriculum":
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").write_text("raise ImportError('the wrong package')")
    options = {"cwd": project, "env": os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{project}"}}
    where = run(sys.executable, "-c", "import goal_curriculum.envs as e; print(e)", **options)
    assert str(site) in where
    for preset in "point-maze", "tscl-ant-maze", "arm-ring":
        run(site / "bin" / "curriculum", "run", preset, "--steps", "12000", **options)
    assert len(list(project.glob("runs/*/report.html"))) == 3


@pytest.mark.parametrize("page", ["library", "own-trainer"])
def test_a_pages_examples_run(trained_run, page):
    Path("runs").mkdir()
    shutil.copytree(trained_run, "runs/demo")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.S)
    assert len(blocks) >= 3
    exec("\n".join(blocks), {})
