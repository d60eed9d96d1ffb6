"""Write docs/results.md and the README's headline figures from the files in `results/`."""

import json
import re
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

import jinja2
import tables
from hopper_ppo import cost_of
from manipulation import DEVELOPMENT
from tables import Row, columns_of, listed, matches, read_table

from goal_curriculum.reports.summary import compact

ROOT = Path(__file__).parents[1]
HEADLINE = re.compile(r"(?<=<!-- headline -->\n).*(?=<!-- /headline -->)", re.S)
NAMES = "Preset", "Generator", "Learner", "Settings", "Env", "Environment", "Run", "Input"
"""The columns that hold what a user would type."""
SHARED = "Preset", "Generator", "Method", "Steps", "Budget", "Seeds", "Envs", "Cores"
SOLVED = 0.9


def table(source: str | list[Row]) -> str:
    """What all rows share stands once, above them."""
    rows = read_table(source) if isinstance(source, str) else source
    rows = [{k: f"`{v}`" if v and k in NAMES else v for k, v in row.items()} for row in rows]
    names = columns_of(rows)
    shared = [name for name in names if name in SHARED and len({row[name] for row in rows}) == 1]
    caption = "; ".join(f"{name.lower()}: {rows[0][name]}" for name in shared)
    names = [name for name in names if name not in shared]
    lines = [names, ["---"] * len(names)]
    for above, row in zip([{}, *rows], rows, strict=False):
        cells = [row[name] for name in names]
        lines.append(["", *cells[1:]] if cells[0] == above.get(names[0]) else cells)
    text = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return f"{caption[0].upper()}{caption[1:]}.\n\n{text}" if caption else text


def cell(name: str, column: str, **case: str) -> str:
    (row,) = (row for row in read_table(name) if matches(row, case))
    return row[column]


def presets() -> list[Row]:
    groups = defaultdict(list)
    saved = (json.loads(path.read_text()) for path in tables.RESULTS.glob("presets/*.json"))
    for run in sorted(saved, key=lambda run: (run["case"], run["flags"], run["seed"])):
        groups[f"{run['case']} {run['flags']}".strip(), run["method"]].append(run)
    return [
        {
            "Run": case,
            "Method": method,
            "Steps": compact(max(run["steps"] for run in runs)),
            "Seeds": listed(run["seed"] for run in runs),
            "Success": listed((run["success"] for run in runs), ".2f"),
            "Median minutes": f"{statistics.median(run['minutes'] for run in runs):.1f}",
            "Peak MB": str(max(run.get("megabytes", 0) for run in runs) or ""),
        }
        for (case, method), runs in groups.items()
    ]


def chosen(rows: list[Row], column: str, *names: str) -> list[Row]:
    """Those whose `column` begins with one of the words."""
    return [row for row in rows if row[column].split()[0] in names]


def manipulation_runs() -> dict[tuple[str, str, int], list[dict[str, Any]]]:
    """By environment, method and budget. A file's name has the first and last, and the seed."""
    groups = defaultdict(list)
    for path in sorted((tables.RESULTS / "manipulation").glob("*.json")):
        (env, _, budget, seed), run = path.stem.rsplit("-", 3), json.loads(path.read_text())
        groups[env, run["method"], int(budget)].append(run | {"seed": seed})
    return groups


def suite_of(env: str) -> str:
    if not env.endswith("-v3"):
        return env
    is_tuned = env.removesuffix("-v3") in DEVELOPMENT
    return f"Meta-World, {'tuned on' if is_tuned else 'held out'}"


def manipulation(in_meta_world: bool) -> list[Row]:
    return [
        {
            "Env": env,
            "Method": method,
            "Budget": compact(budget),
            "Seeds": listed(run["seed"] for run in runs),
            "Success": listed((run["success"] for run in runs), ".2f"),
            "At the end": listed((run["at the end"] for run in runs), ".2f"),
            "Steps": listed(compact(run["steps"]) for run in runs),
            "Of those, search": listed(compact(run["search"]) for run in runs),
            "Minutes": listed((run["minutes"] for run in runs), ".1f"),
        }
        for (env, method, budget), runs in manipulation_runs().items()
        if (suite_of(env) != env) == in_meta_world
    ]


def meta_world() -> list[Row]:
    """Each environment counts once, by the mean of its seeds."""
    groups = defaultdict(list)
    for (env, method, budget), runs in manipulation_runs().items():
        if suite_of(env) != env:
            groups[suite_of(env), method, budget].append(runs)
    rows = []
    for (suite, method, budget), envs in sorted(groups.items()):
        means = [statistics.mean(run["success"] for run in runs) for runs in envs]
        every = [run for runs in envs for run in runs]
        rows.append(
            {
                "Suite": suite,
                "Method": method,
                "Budget": compact(budget),
                "Runs": str(len(every)),
                "Envs at 0.9": f"{sum(mean >= SOLVED for mean in means)} of {len(envs)}",
                "Mean success": f"{statistics.mean(means):.2f}",
                "At the end": f"{statistics.mean(run['at the end'] for run in every):.2f}",
                "Median steps": compact(statistics.median(run["steps"] for run in every)),
                "Median minutes": f"{statistics.median(run['minutes'] for run in every):.1f}",
            }
        )
    return rows


def hopper() -> list[Row]:
    peers, ours = (
        [json.loads(path.read_text()) for path in sorted(tables.RESULTS.glob(pattern))]
        for pattern in ("hopper-ppo/sb3-*.json", "hopper-ppo/ours-*.json")
    )
    if not (peers and ours):
        return []
    target = statistics.median(run["return"] for run in peers)
    firsts = [cost_of(target, run) for run in ours]
    reached = listed(
        f"{compact(steps)} in {seconds:.0f} s" if steps < float("inf") else "never"
        for steps, seconds in firsts
    )
    return [
        {
            "PPO": name,
            "Seeds": listed(run["seed"] for run in runs),
            "Final return": listed((run["return"] for run in runs), ".0f"),
            "Seconds": listed((run[clock] for run in runs), ".0f"),
            "First at the peer's median return": first,
        }
        for name, runs, clock, first in [
            ("Stable-Baselines3's", peers, "cpu_seconds", ""),
            ("ours", ours, "wall_seconds", reached),
        ]
    ]


def pages() -> dict[Path, str]:
    """What each generated file should hold."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    helpers = table, cell, chosen, presets, manipulation, meta_world, hopper
    templates.globals |= {each.__name__: each for each in helpers} | {"tuned_on": DEVELOPMENT}
    headline, readme = templates.get_template("headline.md.jinja").render(), ROOT / "README.md"
    return {
        ROOT / "docs/results.md": templates.get_template("results.md.jinja").render(),
        readme: HEADLINE.sub(lambda _: headline, readme.read_text("utf-8")),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
