import io
import json
import re
import shutil
import signal

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from agents import storage
from arena import DohyoError
from selfplay.players import load_trained
from selfplay.watch.show import Cast, Show, policies_to_offer
from tests.helpers import finish, launch

BOUT = Cast("sumo", ("pretrained:sumo", "pusher"), (1.0, 0.5), seed=0)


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


def test_the_runs_nearby_are_offered(unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(unbroken, "runs/mine")
    assert {"runs/mine", "runs/mine@50%", "pretrained:walk", "still"} <= set(policies_to_offer([]))


def test_the_page_in_a_browser(page, tmp_path):
    name = "<b>{1+1}.npz"
    (tmp_path / name).write_bytes(storage.encode(load_trained("pretrained:sumo")))
    server = launch("watch", name, "pusher", "--port=0", "--config.task.body=quick", "--json", cwd=tmp_path)
    try:
        page.goto(next(found[1] for line in server.stderr if (found := re.match(r"Watch at (\S+)\.", line))))
        use(page, name)
        server.send_signal(signal.SIGINT)
        assert set(json.loads(finish(server)[0])) == {"wins", "losses", "draws"}
    finally:
        server.kill()


def use(page, name):
    score, frame = page.locator("#score"), page.get_by_role("textbox").first

    def choose(label, option):
        page.get_by_role("combobox", name=label).click()
        page.get_by_role("option", name=option, exact=True).click()

    expect(score).to_contain_text(re.compile(rf"[1-9]\d* {re.escape(name)}"))
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    frame.fill("0")
    expect(score).to_contain_text("0.0 s")
    choose("Blue policy", "still")
    expect(score).to_contain_text(re.compile(r"0 still\s*sumo, episode 1, 0.0 s"))
    picture = Image.open(io.BytesIO(page.screenshot(clip={"x": 0, "y": 200, "width": 380, "height": 500})))
    red, green, blue = np.unstack(np.array(picture.convert("RGB"), int), axis=-1)
    assert min((red > 1.6 * green + 10).sum(), (blue > 1.6 * red + 10).sum()) > 20
    for _ in range(4):
        page.get_by_role("button", name="back").first.click()
    page.get_by_role("button", name="Play").click()
    expect(score).to_contain_text(re.compile(r"1 still"))
    choose("Game", "walk")
    expect(score).to_contain_text("can't play walk")
    choose("Red policy", "pretrained:walk")
    expect(score).to_contain_text("walk, episode")
