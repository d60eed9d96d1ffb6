"""The page, in a real browser."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.experiments import loop as logger
from goal_curriculum.reports import summary
from goal_curriculum.reports.data import bin_edges, curve_rows, ellipses
from goal_curriculum.reports.page import write_report

RELEASED = Path(__file__).parents[1] / "fixtures/format-5"


def copy_of(run, name="run"):
    return RunFolder(shutil.copytree(run, Path(name).absolute()))


@pytest.mark.slow
@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 844)], ids=["desktop", "phone"])
def test_the_first_screen_has_the_verdict_the_curve_and_the_map(page, trained_run, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto((trained_run / "report.html").as_uri())
    solved = round(112 * RunFolder(trained_run).read_result()["success"])
    assert f"{solved} of 112" in page.inner_text("h1")
    assert f"{112 - solved} still fail" in page.inner_text("#verdict")
    for figure in "#curve svg", "#heat > svg":
        box = page.locator(figure).bounding_box()
        assert box["height"] > 100
        assert box["y"] + box["height"] / 2 <= height
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#diagnostics polyline").count() == 6
    assert "max_kl" in page.inner_text("#settings")
    assert "end early" in page.inner_text("#curve ~ figcaption")


@pytest.mark.slow
def test_the_slider_drives_every_map(page, trained_run):
    folder = RunFolder(trained_run)
    page.goto(folder.report.as_uri())
    for index, row in enumerate(folder.read_progress()):
        page.fill("#slider", str(index))
        frame = folder.read_frame(row["iteration"])
        assert page.inner_text("#moment") == (
            f"iteration {row['iteration']} · {row['steps']:,.0f} steps · "
            f"{frame.test_success.sum()} of 112 solved"
        )
        assert page.locator("#heat .solved").count() == frame.test_success.sum()
        assert page.locator("#states .marks circle").count() == len(frame.places)
        assert page.locator("#paths polyline").count() == len(frame.paths)
        assert page.locator("#arrows .failed").count() == (~frame.test_success).sum()
    page.click("#play")
    assert "iteration 0 " in page.inner_text("#moment")
    page.wait_for_function("document.getElementById('slider').value > 0")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "drawn", "text"),
    [
        (
            "fetch-pick --generator uniform --updates-per-step 0.001",
            {
                "#states .true": 100,
                "#states-side .true": 100,
                "#values circle": 100,
                "#achieved .marks circle": 100,
                "#paths .start": 12,
                "#paths .goal": 12,
                "#paths .shortfall": 12,
            },
            "true goals",
        ),
        (
            "arm-key",
            {"#heat .failed": 50, "#heat-above .failed": 50, "#curve polyline": 4},
            "From free starts (the tool is clear of the fixture)",
        ),
        (
            "ant-goals",
            {"#heat .marks rect": 100, "#paths polyline": 12},
            "of 100 test goals",
        ),
        (
            "point-nd --generator sagg-riac --region-size 8",
            {"#regions .region": 3},
            "onto x1 and x2, of 6",
        ),
        (
            "point-maze-goals --maze u --generator alp-gmm --fit-episodes 10",
            {"#mixture ellipse": 2},
            "clusters",
        ),
        (
            "ant-maze --generator tscl --round-steps 1 --score-episodes 1",
            {"#fixed rect": 24, "#choices rect": 48},
            "1, 4",
        ),
        (
            "--maze u --generator self-play --alice-episodes 2 --goal-generator tscl",
            {"#method polyline": 3, "#goals .marks circle": 24, "#choices rect": 48},
            "Alice's and Bob's times",
        ),
    ],
    ids=["fetch", "arm", "coverage", "regions", "mixture", "teacher", "pair"],
)
def test_each_kind_of_task_and_generator_has_its_figures(
    page, cli, brief_tests, words, drawn, text
):
    flags = "--simulations", 8, "--batch-steps", 2000, "--steps", 7000, "--evaluate-every", 1000
    if words == "arm-key":
        flags += "--batch-steps", 500, "--steps", 1500
    assert cli("run", *words.split(), *flags, "--out", "run").status == 0
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(Path("run/report.html").absolute().as_uri())
    for selector, least in drawn.items():
        assert page.locator(selector).count() >= least, selector
    assert text in page.inner_text("body")
    assert page.locator("#heat .shared").count() == (not words.startswith("fetch"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.fill("#slider", "0")
    assert "NaN" not in page.inner_html("section")


@pytest.mark.slow
@pytest.mark.parametrize("lost", [slice(1), slice(-1, None), slice(None)], ids=str)
def test_missing_and_cut_frames_cost_only_their_maps(page, cli, lost):
    folder = copy_of(RELEASED / "acer-tscl")
    frames, success = sorted(folder.frames.iterdir()), folder.read_progress()[-1]["success"]
    cut, *missing = frames[lost]
    cut.write_bytes(cut.read_bytes()[:100])
    for path in missing:
        path.unlink()
    assert cli("report", folder.path).status == 0
    page.goto(folder.report.as_uri())
    assert f"to {success:.2f}" in page.inner_text("#verdict")
    assert f"lack {len(frames[lost])} of the tests" in page.inner_text("#verdict")
    assert ("%" in page.inner_text("h1")) == (frames[-1] in frames[lost])
    assert page.locator("#curve polyline").count() == 2
    assert page.locator("#heat > svg").count() == (frames != frames[lost])


@pytest.mark.slow
def test_each_frame_is_drawn_at_its_own_test_tasks(page, cli, monkeypatch):
    monkeypatch.setattr(logger, "MAX_INTERIM_TEST_STEPS", 2000)
    assert cli("run", "--maze", "u", "--simulations", 8, "--steps", 2000, "--out", "r").status == 0
    page.goto(Path("r/report.html").absolute().as_uri())
    assert page.locator("#heat :is(.solved, .failed)").count() == 112
    page.fill("#slider", "0")
    assert page.locator("#heat :is(.solved, .failed)").count() == 10


def test_an_ellipse_lies_along_its_covariance():
    x, y, short, long, degrees = ellipses(np.array([[1, 2, 0]]), np.array([[[5, 4], [4, 5]]]))[0]
    assert (x, y, short, long, degrees % 180) == pytest.approx((1, 2, 2, 6, 135))


@pytest.mark.slow
def test_users_text_stays_text(page, trained_run):
    markup = "<img src=x onerror=alert(1)>"
    folder = copy_of(trained_run, markup)
    with folder.settings.open("a") as file:
        file.write(f'\n[notes]\ntext = "</script>{markup}"\n')
    page.goto(write_report(folder).as_uri())
    assert page.locator("img").count() == 0
    assert markup in page.inner_text(".run")
    assert markup in page.inner_text("#settings")


@pytest.mark.slow
def test_five_thousand_of_the_fullest_frames_leave_six_megabytes_to_the_replay(
    trained_run, monkeypatch
):
    folder, rng = copy_of(trained_run), np.random.default_rng(0)
    row = folder.read_progress()[-1]
    rows = [row | {"iteration": n, "steps": 8192 * n, "success": rng.random()} for n in range(5001)]
    places = rng.uniform(-100, 0, (1024, 2))
    frame = replace(
        folder.read_frame(0),
        places=places[:1000],
        labels=np.zeros(1000, dtype=int),
        test_places=places,
        test_success=np.ones(1024, dtype=bool),
        test_lengths=np.full(1024, 12_345),
        arrows=places / 100,
        paths=places.reshape(16, 64, 2),
        details={
            "regions": {"corners": places.reshape(512, 2, 2), "interests": rng.random(512)},
            "paired_goals": {"places": places[:500], "labels": np.zeros(500, dtype=int)},
            "teacher": {"probabilities": rng.random(256), "scores": rng.random(256)},
        },
    )
    monkeypatch.setattr(folder, "read_progress", lambda: rows)
    monkeypatch.setattr(folder, "read_frame", lambda iteration: frame)
    assert 1e6 < write_report(folder).stat().st_size < 4e6


def test_report_rebuilds_the_page_elsewhere(cli, trained_run):
    assert cli("report", trained_run, "--out", "copy.html").status == 0
    assert "of 112 test starts" in Path("copy.html").read_text("utf-8")


def test_a_second_test_of_a_policy_replaces_the_first_on_the_curve():
    first = {"steps": 9, "success": 0.5, "episodes": 8, "training_success": 0.25}
    again = {"steps": 9, "success": 0.0, "episodes": 0, "training_success": None}
    assert curve_rows([first, again]) == [first | {"success": 0.0}]


@pytest.mark.parametrize("lengths", [[120], [3, 120], [1, 2], [0]])
def test_bins_end_at_the_longest_episode(lengths):
    edges = bin_edges(np.array(lengths))
    assert edges[0] < min(lengths) and edges[1] > 0 and edges[-1] == max(lengths) + 0.5


@pytest.mark.slow
def test_nothing_rises_before_it_is_known_and_no_chart_is_empty(page):
    folder = copy_of(RELEASED / "trpo-frontier")
    rows = folder.read_progress()
    folder.progress.unlink()
    for at, row in enumerate([rows[0], *rows[-2:]]):
        untried = {} if at else {f"share_{label}": 0 for label in ("hard", "good", "easy")}
        folder.append_row(row | untried | {"generator_paths": at, "generator_nearest": None})
    page.goto(write_report(folder).as_uri())

    def corners(selector):
        text = page.locator(selector).first.get_attribute("points")
        return np.array([point.split(",") for point in text.split()], dtype=float)

    assert len(np.unique(corners("#shares polygon")[:, 0])) == 2
    assert (np.diff(corners("#generator_paths polyline"), axis=0) == 0).any(axis=1).all()
    assert page.locator("#generator_nearest").count() == 0


def test_numbers_are_short():
    assert [summary.compact(n) for n in (0, 999, 999_999, 8192)] == ["0", "999", "1M", "8.19k"]


def test_a_share_is_never_rounded_to_all_or_none():
    shares = 0, 1 / 5000, 0.456, 271 / 272, 1
    assert [*map(summary.share_text, shares)] == ["0.00", "0.0002", "0.46", "0.996", "1.00"]


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 390])
def test_the_comparison_shows_every_run_by_task_and_method(cli, page, trained_run, width):
    for method in "frontier", "<b>x":
        for seed in range(5):
            folder = copy_of(trained_run, f"all/{method} #{seed}")
            text = folder.settings.read_text().replace("seed = 0", f"seed = {seed}", 1)
            folder.settings.write_text(text.replace('"frontier"', f'"{method}"'))
            if method != "frontier":
                folder.write_result(folder.read_result() | {"status": "failed", "error": "<i>NaN"})
    old = copy_of(RELEASED / "ddpg-hgg", "all/untested")
    old.progress.unlink()
    result = cli("report", "all", "--threshold", 0.01)
    assert result.status == 0, result.err
    assert "5 of 5" in result.out

    page.set_viewport_size({"width": width, "height": 800})
    page.goto(Path("all/comparison.html").absolute().as_uri())
    assert page.inner_text(".run") == "11 runs on 2 tasks"
    assert "frontier beats <b>x on 1." in page.inner_text("#conclusions")
    assert "threshold 0.01" in page.text_content("[data-axis=steps]")
    assert "untested: unreadable, no test" in page.inner_text("body")
    assert "counts as 0.00. <i>NaN" in page.inner_text("body")
    assert page.locator("[data-axis=steps] .seed").count() == 11
    assert page.locator("[data-axis=steps] .failure").count() == 5
    assert page.locator("[data-axis=steps] polygon").count() == 2
    assert "<b>x" in page.inner_text(".pairs")
    assert page.inner_text(".pairs .better").startswith("1.00 [0.54, 1.00] better")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.eval_on_selector_all(
        ".scrolls", "all => all.every(e => e.scrollWidth <= e.clientWidth)"
    )

    page.get_by_role("button", name="frontier (5)").press("Enter")
    page.reload()
    assert page.locator("[data-axis=steps] .seed").count() == 6
    page.get_by_role("button", name="frontier (5)").tap()
    assert page.locator("[data-axis=steps] .seed").count() == 11

    with page.expect_download() as saved:
        page.click("#steps-1-svg")
    assert "frontier (5)" in saved.value.path().read_text("utf-8")
    page.locator("a[title^='<b>x #1']", has_text="seed 1: failed").click()
    assert "of 112" in page.inner_text("h1")


@pytest.mark.slow
def test_each_stage_has_its_copy_of_the_maze_and_no_path_crosses_between_them(page, cli):
    flags = "--maze", "u", "--regions", "a(1,0,1.5) b(4,4) c(0,4) x(4,2,.1)", "--output-gain", 2
    assert cli("run", "point-maze-stages", *flags, "--steps", 256, "--out", "run").status == 0
    page.goto(Path("run/report.html").absolute().as_uri())
    assert page.locator("#heat .stage").all_text_contents() == [f"state {n}abcx" for n in range(3)]
    lines = page.locator("#paths .marks polyline").evaluate_all(
        "all => all.map(l => l.getBBox().width)"
    )
    assert len(lines) > page.locator("#paths .start").count()
    assert max(lines) < page.locator("#paths").bounding_box()["width"] / 3


def slider_run(cli, *words):
    sizes = "--simulations", 4, "--batch-steps", 64, "--steps", 128, "--test-episodes", 9
    result = cli("run", "--env", "dense_envs:slider", "--threads", 1, *sizes, *words)
    assert result.status == 0, result.err


def counted(page, bars):
    return page.eval_on_selector_all(bars, "all => all.reduce((n, b) => n + +b.dataset.count, 0)")


@pytest.mark.slow
def test_without_a_success_test_the_pages_show_returns(page, cli):
    for seed in 0, 1:
        slider_run(cli, "--seed", seed, "--out", f"runs/{seed}")
    folders = [RunFolder(Path("runs", name).absolute()) for name in "01"]
    scores = [folder.read_result()["return"] for folder in folders]

    page.goto(folders[0].report.as_uri())
    assert page.inner_text("h1") == f"Earns a mean test return of {scores[0]:.4g}"
    assert page.locator(".map, #shares, #fixed").count() == 0
    assert counted(page, "#returns rect") == counted(page, "#lengths rect") == 9
    assert "success" not in page.inner_text("section").lower()

    table = cli("report", "runs", "--threshold", -1000).out
    assert f"| {np.mean(scores):.4g} | 2 of 2 |" in table
    assert "| Return | Runs at -1000 |" in table
    assert cli("report", "runs").status == 0
    page.goto(Path("runs/comparison.html").absolute().as_uri())
    chart = page.locator(".chart").first
    frame, line = chart.bounding_box(), chart.locator(".mean").first.bounding_box()
    assert frame["y"] < line["y"] < line["y"] + line["height"] < frame["y"] + frame["height"]


@pytest.mark.slow
def test_without_a_goal_the_page_counts_the_solved_episodes(page, cli):
    plain = "--learner", "trpo", "--generator", "uniform"
    slider_run(cli, *plain, "--env-kwargs", '{"succeeds": true}', "--out", "run")
    folder = RunFolder(Path("run").absolute())
    solved = round(9 * folder.read_result()["success"])

    page.goto(folder.report.as_uri())

    assert 0 < solved < 9
    assert page.inner_text("h1") == f"Solves {solved} of 9 test episodes"
    assert page.locator(".map").count() == 0
    assert counted(page, "#lengths .easy") == solved
