import json
import re
import shutil

import pytest

import selfplay
from selfplay.cli.main import run
from tests import toys

FEW_FRAMES = """
window.requestAnimationFrame = callback => setTimeout(() => callback(performance.now()), 700);
window.cancelAnimationFrame = clearTimeout;
"""


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """A finished run of two toy stages. Tests mustn't change it."""
    workdir = tmp_path_factory.mktemp("unbroken")
    selfplay.train(toys.get_config(), workdir)
    return workdir


@pytest.fixture
def finished(unbroken, tmp_path):
    """A copy of that run."""
    return shutil.copytree(unbroken, tmp_path / "run")


@pytest.fixture
def dohyo(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        assert run([*map(str, arguments), "--json"]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return call


@pytest.fixture
def page():
    """A tab of a real Chromium. The test fails if its page throws, or asks for anything beyond this machine."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium isn't installed")
    from playwright.sync_api import expect, sync_playwright

    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])
        # Few pixels and few frames, since WebGL runs on the CPU here.
        tab = browser.new_page(viewport={"width": 720, "height": 720}, device_scale_factor=0.4)
        tab.add_init_script(FEW_FRAMES)
        tab.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        tab.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), refuse)
        tab.on("pageerror", faults.append)
        yield tab
        browser.close()
    assert not faults
