import json
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import selfplay
from selfplay.report import charts
from selfplay.report.runs import read_runs
from selfplay.report.strength import headline
from selfplay.report.titles import title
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
    titles = page.locator("figcaption, figcaption b, figure code").all_inner_texts()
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


def test_the_interval_of_its_strength_leaves_out_the_episodes_that_broke(finished):
    evaluation = {"step": 12 * toys.BATCH, "eval/win_rate": 0.75, "eval/mean_return": 0.5, "eval/broken": 24.0}
    with (finished / "metrics.jsonl").open("a") as metrics:
        print(json.dumps(evaluation), file=metrics)
    assert "(8 played, 95% interval 41% to 93%)" in headline(read_runs([finished])[0], [])


def test_it_opens_with_the_run_s_strength_and_names_each_figure_and_its_opponent(page, dohyo, finished, no_charts):
    evaluation = {"step": 12 * toys.BATCH, "eval/win_rate": 0.75, "eval/mean_return": 0.5}
    with (finished / "metrics.jsonl").open("a") as metrics:
        print(json.dumps(evaluation), file=metrics)
    page.goto("file://" + dohyo("report", finished, "--snapshots=3")["out"])
    assert re.fullmatch(
        r"After 3.07k steps, run wins 75% of its duel bouts against random \(32 played, 95% interval 58% to 87%\)\. "
        r"The latest policy of run wins \d+ of 16 bouts against its own snapshot from step 1.02k, and .* 2.05k\.",
        page.locator("header + p").inner_text(),
    )
    expect(page.locator("#summary")).to_contain_text("reach, then duel from step 1.02k")
    captions = {
        chart.locator("code").inner_text(): chart.locator("figcaption").inner_text().splitlines()
        for chart in page.locator(".chart").all()
    }
    assert captions["eval/win_rate"] == ["Share of bouts won", "In duel, against random"]
    assert captions["episode/return"] == ["Return per episode", "In duel, against itself and its past snapshots"]
    assert captions["pool/score"][1] == "In duel, against its past snapshots"
    assert captions["reward/near"] == ["Reward per step from the near term"]  # which only the first stage has
    assert not [title for title, *_ in captions.values() if re.search("[_/]", title)]


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ({"eval/mean_return": -2, "eval/success_rate": 1}, "succeeds in 100% of its reach episodes (32 played, 95%"),
        ({"eval/mean_return": -2}, "has a mean return of -2 over 32 episodes of reach."),
        ({"episode/return": -3}, "has a mean return of -3 while training in reach. It has not been evaluated"),
        ({}, "has yet to finish an episode of reach."),
    ],
)
def test_a_run_without_an_opponent_opens_with_what_is_known_of_it(unbroken, figures, words):
    (run,) = read_runs([unbroken])
    series = {name: np.array([[256.0, value]]) for name, value in (figures | {"step": 256}).items()}
    assert f"After 256 steps, {run.name} {words}" in headline(run._replace(series=series), [])


@pytest.mark.parametrize(
    ("metric", "words"),
    [
        ("episode/ended_by/ring_out", "Share that ended because a player left the ring"),
        ("eval/ended_by/my_rule", 'Share that ended because the rule "my_rule" applied'),
        ("eval/win_rate/keeper", "Share of bouts won, as keeper"),
        ("exploiter/agent/kl/keeper", "Exploiter: KL divergence of each update, as keeper"),
        ("variant_0/pool/size", "Variant 0: Opponents in the pool"),
        ("agent/discriminator/gradient_penalty", "Discriminator gradient penalty"),
    ],
)
def test_titles_are_words(metric, words):
    assert title(metric) == words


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


def test_a_chart_s_size_is_bounded_and_stages_are_named_and_aren_t_joined():
    points = np.column_stack([np.arange(1e6), np.random.default_rng(0).normal(size=10**6)])
    svg = charts.draw([charts.Line("#123456", points, breaks=[500_000], stages=["walk", "sumo"])]).decode()
    assert re.findall(r"> (\w+)</text>", svg) == ["walk", "sumo"]
    assert len(svg) < 30_000
    assert len(re.findall("stroke: #123456; stroke-width: 1.3", svg)) == 2
