"""What OpenVLA's published code needs of its caller. These run without PyTorch."""

import contextlib
import importlib.metadata
import runpy
import sys
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest

from agents.vla import ModelSettings, Percept
from agents.vla.interface import ROWS
from agents.vla.versions import check_for_openvla
from arena import DohyoError
from tests.helpers import ROOT


def install(monkeypatch, **versions):
    def version(name):
        if name not in versions:
            raise importlib.metadata.PackageNotFoundError(name)
        return versions[name]

    monkeypatch.setattr(importlib.metadata, "version", version)


@pytest.mark.parametrize(
    ("versions", "words"),
    [
        ({"transformers": "4.50.0", "timm": "0.9.16"}, "same action for every image"),
        ({"transformers": "5.0.0rc1", "timm": "0.9.16"}, "same action for every image"),
        ({"transformers": "4.40.1", "timm": "1.0.3"}, "and not 1.0.3"),
        ({"transformers": "4.40.1"}, "needs timm"),
    ],
)
def test_versions_that_would_spoil_a_study_are_refused(monkeypatch, versions, words):
    install(monkeypatch, **versions)
    with pytest.raises(DohyoError, match=f"{words}.*openvla extra"):
        check_for_openvla()


def test_the_extra_s_own_versions_are_accepted(monkeypatch):
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["openvla"]
    install(monkeypatch, **dict(line.split("==") for line in extra if "==" in line))
    assert check_for_openvla() is None


def test_the_model_is_given_no_attention_mask(monkeypatch):
    def predict_action(input_ids, pixel_values, unnorm_key, do_sample):
        return np.array([0.01, 0, 0, 0, 0, 0, 1])

    loaded = SimpleNamespace(
        model=SimpleNamespace(predict_action=predict_action),
        prepare=lambda *_: dict.fromkeys(["input_ids", "attention_mask", "pixel_values"]),
        tapping=lambda: contextlib.nullcontext({}),
    )
    monkeypatch.setitem(sys.modules, "agents.vla.hub", SimpleNamespace(Loaded=lambda *_: loaded))
    model = runpy.run_path(str(ROOT / "agents/vla/openvla.py"))["OpenVLA"]("arm", ModelSettings())
    decision = model.act(Percept(np.zeros((1, 8, 8, 3), np.uint8), ["Go."], {}))
    assert ROWS[decision.action[0]] == "walk"
