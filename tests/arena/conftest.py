import logging

import pytest


@pytest.fixture
def warnings(caplog, monkeypatch):
    """What Dohyo warns of, even after a command has given its logger a handler of its own."""
    monkeypatch.setattr(logging.getLogger("dohyo"), "propagate", True)
    caplog.set_level(logging.WARNING, "dohyo")
    return caplog
