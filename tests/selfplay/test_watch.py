import contextlib
import io
import json
import re
import shutil
import signal

import jax
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import arena
from agents.io import storage
from agents.policies.beta import Temperature
from arena import DohyoError
from arena.scene.ball import place_ball
from selfplay.evaluation.verdicts import reason
from selfplay.store.players import load_trained
from selfplay.watch import framing
from selfplay.watch.page import _read_beta, _write_beta
from selfplay.watch.scoreboard import scoreboard, verdict
from selfplay.watch.show import Cast, Show, policies_to_offer
from tests.helpers import finish, launch

ALERTS = ".notice[role=alert]"
BOUT = Cast("sumo", ("pretrained:sumo-v1", "pusher"), (1.0, 0.5), seed=0)


@pytest.fixture(scope="module")
def show():
    return Show(lambda game, trained: {"name": game}, "native", BOUT)


def play_out(show):
    while not show.state.done:
        show.advance()
    return show.state.world.physics.qpos


@pytest.mark.xdist_group("show")
def test_a_bout_can_be_rewound_and_a_shove_changes_what_follows(show):
    show.recast(BOUT)
    ending = play_out(show)
    show.seek(3)
    np.testing.assert_array_equal(play_out(show), ending)
    assert show.score == {"wins": 1, "losses": 0, "draws": 0}
    show.seek(3)
    before = show.task.players(show.state.world.physics)
    show.shove(0, "back", 6.0)
    change = show.task.players(show.state.world.physics).velocity - before.velocity
    np.testing.assert_allclose(change[:, :2], [-6 * before.heading[0], (0, 0)], atol=1e-5)
    play_out(show)
    assert show.score == {"wins": 0, "losses": 1, "draws": 0}
    show.recast(BOUT)
    np.testing.assert_array_equal(play_out(show), ending)
    show.recast(BOUT._replace(seed=1))
    assert not np.array_equal(play_out(show), ending)


@pytest.mark.xdist_group("show")
def test_it_follows_a_run_and_goes_on_past_a_cast_that_can_t_play(show, finished):
    def save(name, step):
        (finished / "policy.npz").write_bytes(storage.encode(load_trained(name)._replace(step=step)))

    save("pretrained:walk", 100)
    show.recast(cast := BOUT._replace(names=(str(finished), "still")))
    save("pretrained:sumo", 2000)
    assert show.labels == [f"{finished}, step 100", "still"]
    show.next_episode()
    assert show.labels[0].endswith("step 2,000")
    with pytest.raises(DohyoError, match="can't play walk"):
        show.recast(cast._replace(game="walk"))
    assert (show.cast, show.episode) == (cast, 1)


@pytest.mark.xdist_group("show")
def test_a_refusal_names_the_side_the_task_and_a_policy_that_fits(show):
    with pytest.raises(DohyoError, match=r"^Blue: pretrained:ase can't play sumo: .* fits is pretrained:sumo\.$"):
        show.recast(BOUT._replace(names=("pusher", "pretrained:ase")))
    with pytest.raises(DohyoError, match=r"^Red: .*\nBlue: "):
        show.recast(BOUT._replace(names=("pretrained:ase", "pretrained:ase")))
    with pytest.raises(DohyoError, match=r"^Blue: .*not -0\.5"):
        show.recast(BOUT._replace(betas=(1.0, -0.5)))


@pytest.mark.xdist_group("show")
def test_shoves_and_results_are_told_in_words(show):
    show.recast(BOUT)
    show.advance()
    show.shove(1, "left", 0.2)
    told = "Blue was shoved left by 0.2 m/s."
    assert told in scoreboard(show)
    play_out(show)
    with pytest.raises(DohyoError, match="nobody was shoved"):
        show.shove(0, "left", 1.0)
    last = show.state.replace
    ring_out = {"ended_by/fall": 0.0, "ended_by/ring_out": 1.0}
    assert verdict(last(summary=ring_out, outcome=np.array([-1, 1])), True) == "Blue wins: Red left the ring."
    assert verdict(last(summary={"ended_by/clock": 1.0}, outcome=np.zeros(2)), True) == "A draw: time ran out."
    fall = last(summary={"ended_by/fall": 1.0}, outcome=np.array([-1]))
    assert verdict(fall, False) == "The episode is over: the player fell."
    for frame, is_told in {0: False, 1: True, 30: True, 32: False}.items():
        show.seek(frame)
        assert (told in scoreboard(show)) == is_told


def test_every_built_in_ending_has_its_words():
    built_in = [name for name in arena.ENDINGS if arena.ENDINGS[name].__module__.startswith("arena.")]
    assert [name for name in built_in if "the rule" in reason(name)] == []


@pytest.mark.parametrize(("line", "width"), [(4.5, 6.0), (50.0, 70.0)])
def test_the_ball_is_in_view_anywhere_on_the_pitch_and_a_small_pitch_stays_still(line, width):
    task = arena.make("soccer", engine="native", max_worlds=1, line=line, width=width)
    state = jax.jit(task.reset)(jax.random.PRNGKey(0))
    for ball in np.array([(0, 0), (1, 1), (-1, -1), (0.5, -1)]) * (line, width / 2):
        physics = place_ball(task.scene.model, state.world.physics, ball.astype(np.float32))
        focus = framing.focus(task, state.replace(world=state.world.replace(physics=physics)))
        assert line > 5 or not focus.any()
        for aspect in (0.5, 1.0, 2.0):
            camera = framing.camera_position(framing.reach(task), aspect)
            forward = (framing.LOOK_AT - camera) / np.linalg.norm(framing.LOOK_AT - camera)
            seen = np.append(ball - focus, 0.15) - camera
            on_screen = np.array([seen[0] / aspect, seen @ np.cross((1, 0, 0), forward)]) / (seen @ forward)
            assert np.abs(on_screen).max() < np.tan(framing.FIELD_OF_VIEW / 2)


def test_the_runs_nearby_are_offered(unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(unbroken, "runs/mine")
    assert {"runs/mine", "runs/mine@50%", "pretrained:walk", "still"} <= set(policies_to_offer([]))


@contextlib.contextmanager
def watching(page, *arguments, cwd):
    server = launch("watch", *arguments, "--port=0", "--json", cwd=cwd)
    try:
        page.goto(next(found[1] for line in server.stderr if (found := re.match(r"Watch at (\S+)\.", line))))
        page.add_style_tag(content=".mantine-Notification-root { display: none }")  # Viser's warning of slow WebGL
        yield page.locator("#score")
        server.send_signal(signal.SIGINT)
        assert set(json.loads(finish(server)[0])) == {"wins", "losses", "draws"}
    finally:
        server.kill()


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()


def text_box(page, label):
    """Viser doesn't tie a text box to its label."""
    return page.locator(f"xpath=//label[.='{label}']/following::input[1]")


def pause_at_the_start(page):
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    page.get_by_role("textbox").first.fill("0")
    expect(page.locator("#score")).to_contain_text("0.0 s")


def colours(page):
    """The red, green and blue of each pixel of the scene."""
    shot = page.screenshot(clip=page.locator("canvas").first.bounding_box())
    return np.unstack(np.array(Image.open(io.BytesIO(shot)).convert("RGB"), int), axis=-1)


def shows_yellow(page, looks=10):
    """Only the ball and a shove's arrow are yellow. A change takes some frames to be drawn."""
    for _ in range(looks):
        page.wait_for_timeout(1000)
        red, green, blue = colours(page)
        if np.any((green > blue + 45) & (red > green)):
            return True
    return False


def test_the_page_in_a_browser(page, tmp_path):
    name = "<b>{1+1}.npz"
    (tmp_path / name).write_bytes(storage.encode(load_trained("pretrained:sumo")))
    with watching(page, name, "pusher", "--config.task.body=quick", cwd=tmp_path) as score:
        expect(score).to_contain_text(re.compile(rf"[1-9]\d* {re.escape(name)}"))
        pause_at_the_start(page)
        choose(page, "Blue policy", "still")
        expect(score).to_contain_text(re.compile(r"0 still\s*sumo, episode 1, 0.0 s"))
        page.wait_for_timeout(2000)  # for the scene to be drawn
        red, green, blue = colours(page)
        assert min((red > 1.6 * green + 10).sum(), (blue > 1.6 * red + 10).sum()) > 20
        for _ in range(4):
            page.get_by_role("button", name="back").first.click()
        expect(score).to_contain_text("Red was shoved back by 1.6 m/s.")
        page.get_by_role("button", name="Play").click()
        expect(score).to_contain_text(re.compile(r"1 still"))
        choose(page, "Game", "walk")
        expect(page.locator(ALERTS).first).to_contain_text(f"Red: {name} can't play walk")
        choose(page, "Red policy", "pretrained:walk")
        expect(score).to_contain_text("walk, episode")


def test_from_a_task_for_one_to_soccer_in_a_browser_and_on_a_phone(page, tmp_path):
    with watching(page, "pretrained:ase", cwd=tmp_path) as score:
        alerts = page.locator(ALERTS)
        pause_at_the_start(page)
        assert not shows_yellow(page, looks=1)
        page.get_by_role("button", name="left").click()
        expect(score).to_contain_text("Red was shoved left")
        assert shows_yellow(page)

        choose(page, "Game", "soccer")
        expect(page.locator(".notice[role=status]")).to_contain_text("Loading")
        expect(alerts.nth(1)).to_contain_text(re.compile("^Blue: .* can't play soccer: .* is pretrained:soccer"))
        choose(page, "Red policy", "pretrained:soccer")
        choose(page, "Blue policy", "pretrained:soccer")
        expect(score).to_contain_text("soccer, episode 1")
        expect(page.locator(".notice")).to_have_count(0)

        beta = text_box(page, "Red β")
        for typed in ("-0.5", "\N{MINUS SIGN}0.5"):
            beta.clear()
            beta.press_sequentially(typed, delay=100)
            expect(alerts.first).to_contain_text(re.compile(r"^Red: .* not -0\.5"))
            expect(beta).to_have_value(typed)
            beta.fill("1")
            expect(page.locator(".notice")).to_have_count(0)

        page.set_viewport_size({"width": 390, "height": 800})
        page.wait_for_function("document.querySelector('canvas').clientHeight < 400")
        page.wait_for_function("document.querySelector('canvas').getBoundingClientRect().width == 390")
        scene, board = page.locator("canvas").first.bounding_box(), score.bounding_box()
        assert scene["width"] == board["width"] == page.evaluate("document.documentElement.scrollWidth") == 390
        assert 300 < scene["y"] + scene["height"] <= board["y"]
        assert shows_yellow(page)
        text_box(page, "Blue β").fill("high")
        expect(alerts.first).to_have_text("Blue: β must be a number such as 0.5, not 'high'.")
        expect(alerts.first).to_be_in_viewport()


@pytest.mark.parametrize(
    ("sampling", "text"), [(Temperature(0.25), "T=0.25"), (Temperature(2.0), "T=2"), (-0.5, "-0.5")]
)
def test_a_side_s_box_holds_a_beta_or_a_temperature(sampling, text):
    assert _write_beta(sampling) == text
    assert _read_beta(f" {text.lower()} ", "Red") == sampling
