import logging
import os

import pytest

from selfplay.utils import devices


@pytest.mark.parametrize(("cores", "is_chosen", "warns"), [(4, False, True), (1, False, False), (4, True, False)])
def test_a_program_that_would_leave_cores_idle_is_told_how_to_use_them(monkeypatch, caplog, cores, is_chosen, warns):
    monkeypatch.setattr(logging.getLogger("dohyo"), "handlers", [caplog.handler])
    monkeypatch.setattr(devices, "_count_cores", lambda: cores)
    monkeypatch.setattr(devices, "_is_number_chosen", lambda: is_chosen)
    devices.warn_of_idle_cores.__wrapped__()
    assert ("selfplay.split_cores()" in caplog.text) == warns


def test_a_users_own_flag_prevails_and_none_is_set_twice(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_prefer_vector_width=128")
    for _ in range(2):
        devices.set_xla_flags()
    flags = os.environ["XLA_FLAGS"].split()
    assert [flag for flag in flags if "vector_width" in flag] == ["--xla_cpu_prefer_vector_width=128"]
    assert len(flags) == len(set(flags)) > 1
