import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import selfplay
from selfplay.report import charts
from tests import toys
from tests.helpers import TOYS


@pytest.fixture
def no_charts(monkeypatch):
    """They take seconds."""
    monkeypatch.setattr(charts, "draw", lambda *_: b"")


def test_training_ends_with_a_report_that_works_offline(page, tmp_path):
    recipe = toys.recipe("sumo", 3, report=True, league={"snapshot_every": toys.BATCH})
    recipe["task"]["seconds"] = 0.1
    selfplay.train(recipe, tmp_path / "run")
    page.context.set_offline(True)
    page.goto(shutil.move(tmp_path / "run" / "report.html", tmp_path / "alone.html").as_uri())
    titles = page.locator("figcaption").all_inner_texts()
    wanted = ["episode/return", "episode/ended_by/ring_out", "steps_per_second", "Rating, Elo", "Late against early"]
    assert {*wanted, *(f"reward/{term}" for term in recipe["task"]["rewards"])} <= set(titles)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    expect(page.locator("video")).to_have_count(3)
    for video in page.locator("video").all():
        expect(video).to_have_js_property("videoWidth", 480)
    assert page.locator(".matrix td").all_inner_texts()[:4] == ["", "50", "50", "50"]  # every bout ran out of time
    page.get_by_text("Every setting").click()
    expect(page.get_by_role("row", name="task.seconds 0.1")).to_be_visible()


def test_several_runs_are_compared_and_their_names_stay_text(page, dohyo, unbroken, tmp_path, no_charts):
    name = "<img src=x onerror=alert(1)> {{ 1 }} é"
    selfplay.train(toys.recipe(iterations=1, seed=7), tmp_path / name)
    page.goto("file://" + dohyo("report", unbroken, name, "--snapshots=4", "--episodes=200")["out"])
    assert page.locator("#summary td:first-child").all_inner_texts() == [unbroken.name, name]
    expect(page.locator("#config > table").get_by_role("row", name="seed 0 7")).to_be_visible()
    scores = [row.locator("td").all_inner_texts() for row in page.locator(".matrix tr").all()[1:]]
    assert int(scores[-3][-1]) > 50  # the longer run's last policy, against the shorter's
    assert not page.locator("img[src=x]").count()


def test_a_run_that_has_only_begun_gets_a_page_that_says_so(dohyo, finished, no_charts):
    for name in ("policy.npz", "metrics.jsonl"):
        (finished / name).unlink()
    dohyo("report", finished)
    assert "has saved no policy yet" in (finished / "report.html").read_text()


def test_a_damaged_snapshot_is_left_out(dohyo, finished, no_charts):
    (finished / "snapshots" / f"{8 * toys.BATCH}.npz").write_bytes(b"PK")
    dohyo("report", finished)
    text = (finished / "report.html").read_text()
    assert ("is left out" in text, "Strength in duel" in text) == (True, True)


def test_a_report_that_fails_costs_the_run_nothing_and_the_same_command_writes_it(dohyo, finished, no_charts):
    (finished / ".report.html.partial").symlink_to("absent/file")
    for exists in (False, True):
        assert dohyo(TOYS, f"--workdir={finished}", "--config.report=True")["finished"]
        assert (finished / "report.html").exists() == exists


def test_a_chart_s_size_is_bounded_and_stages_aren_t_joined():
    points = np.column_stack([np.arange(1e6), np.random.default_rng(0).normal(size=10**6)])
    svg = charts.draw([charts.Line("#123456", points, breaks=[500_000])]).decode()
    assert len(svg) < 30_000
    assert len(re.findall("stroke: #123456; stroke-width: 1.3", svg)) == 2
