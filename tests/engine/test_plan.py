"""The choice of program depends on no clock."""

import itertools
import time

import numpy as np
from core_models import LOGISTIC, regression

from jaxlik.engine import plan, runner
from jaxlik.engine.cache import Recent


def test_a_loop_changes_program_at_the_same_call_however_slow_the_machine(monkeypatch):
    monkeypatch.setattr(plan, "_COMPILING_FUSED", 0.01)
    fit, choose = LOGISTIC.fit(regression(0, binary=True)), plan.choose_driver

    def run(seconds_per_reading):
        chosen, ticks = [], itertools.count(step=seconds_per_reading)
        monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))
        monkeypatch.setattr(runner, "_spent_on_single_fits", Recent(8))
        monkeypatch.setattr(plan, "choose_driver", lambda *facts: chosen.append(choose(*facts)) or chosen[-1])
        ends = [[interval.lower for interval in fit.confint().values()] for _ in range(12)]
        return chosen, np.array(ends).tobytes()

    fast, slow = run(1e-9), run(10.0)
    assert fast == slow and fast[0][0] == plan.Driver.LANE_BY_LANE and fast[0][-1] == plan.Driver.FUSED
