"""The examples on differential equations and experimental design, at a small size."""

import runpy
from pathlib import Path

import numpy as np
from scipy import optimize

import jaxlik as jl

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_ode_example_has_one_parameter_that_is_not_identified(tmp_path):
    example = runpy.run_path(str(EXAMPLES / "ode.py"))
    intervals, band = example["main"](tmp_path / "ode.png", points=5)
    assert (tmp_path / "ode.png").read_bytes().startswith(b"\x89PNG")
    assert [each.upper_status for each in intervals.values()] == [jl.End.OPEN, jl.End.FOUND, jl.End.FOUND]

    def closed_form(hours, absorption, elimination, volume):
        difference = np.exp(-elimination * hours) - np.exp(-absorption * hours)
        return 100 / volume * absorption / (absorption - elimination) * difference

    best = optimize.curve_fit(closed_form, example["HOURS"], example["MEASURED"], [2.0, 0.2, 10.0])[0]
    np.testing.assert_allclose([each.estimate for each in intervals.values()], best, rtol=2e-2)
    np.testing.assert_allclose(band.estimate, closed_form(np.linspace(0.25, 12, 5), *best), rtol=2e-2)
    assert ((band.lower < band.estimate) & (band.estimate < band.upper)).all()


def test_the_design_example_narrows_its_interval(tmp_path):
    designs, widths = runpy.run_path(str(EXAMPLES / "design.py"))["main"](tmp_path / "design.png", steps=12)
    assert (tmp_path / "design.png").read_bytes().startswith(b"\x89PNG")

    def wald_width(times):
        slopes = np.exp(-0.5 * times) * np.stack([np.ones(8), -times])
        return 2 * 1.96 * 0.05 * np.sqrt(np.linalg.inv(slopes @ slopes.T)[1, 1])

    np.testing.assert_allclose(widths[[0, -1]], [wald_width(designs[0]), wald_width(designs[-1])], rtol=0.03)
    assert widths[-1] < 0.8 * widths[0]
