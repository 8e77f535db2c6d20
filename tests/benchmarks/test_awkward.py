"""The brute force that judges jaxlik must itself match exact profiles, and its verdicts must tell faults apart."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.awkward.axes import Linear, make_axis
from benchmarks.awkward.families import FAMILIES
from benchmarks.awkward.families.development import STICK_X
from benchmarks.awkward.judge import CRITICAL, Answer, Truth, judge
from benchmarks.awkward.reference import reference

TOLERANCE = 0.04


def searched(family, count, cache=None):
    pytest.importorskip("numba")
    return reference(family, count, TOLERANCE, cache)


def with_search(name, **search):
    return replace(FAMILIES[name], profile=None, search=search)


ON_OFF = with_search("on_off", signal=Linear(0, 5), background=Linear(0, 5))


@pytest.mark.parametrize(
    "family",
    [ON_OFF, with_search("two_by_two", intercept=Linear(-3, 3), slope=Linear(-3, 3))],
    ids=["bounds", "separation"],
)
def test_the_search_matches_the_exact_profile(family):
    exact = reference(FAMILIES[family.name], 8, TOLERANCE).truths
    assert len({truth.status for truth in exact}) > 1
    for found, true in zip(searched(family, 8).truths, exact):
        assert found.known and found.attained == true.attained
        assert_allclose(found.loglik, true.loglik, atol=1e-4)
        assert_allclose([*found.lower, *found.upper], [*true.lower, *true.upper], atol=2e-3)


def test_the_search_finds_the_best_knot_of_a_broken_stick():
    """Given the knot and the change of slope, the rest is least squares."""
    family, x = FAMILIES["broken_stick"], STICK_X
    line = np.linalg.qr(np.c_[np.ones(15), x])[0]
    residual = np.eye(15) - line @ line.T
    edge = np.geomspace(1e-6, 1, 1000)
    hinges = np.maximum(x - np.r_[1 + edge, np.linspace(2, 14, 2401), 15 - edge][:, None], 0) @ residual
    for index, truth in enumerate(searched(family, 3).truths):
        y = family.data(index)["y"] @ residual
        least = (y @ y - (hinges @ y) ** 2 / (hinges**2).sum(1)).min()
        assert_allclose(truth.loglik, -7.5 * (np.log(2 * np.pi * least / 15) + 1), atol=1e-3)
        for end in (truth.lower[1], truth.upper[1]):
            w = 15 * np.log(((y - np.clip(end, -1e4, 1e4) * hinges) ** 2).sum(1).min() / least)
            assert w < CRITICAL if np.isinf(end) else abs(w - CRITICAL - TOLERANCE) < 0.01


def test_a_second_look_measures_a_claimed_end_and_is_kept(tmp_path):
    first = searched(ON_OFF, 1, tmp_path)
    claimed = first.truths[0].upper[0] / 2
    first.reexamine({0: Answer(("OK",), upper=claimed)})
    data = {name: column[None] for name, column in ON_OFF.data(0).items()}
    w = 2 * (first.truths[0].loglik - FAMILIES["on_off"].profile(claimed, **data)[0].item())
    assert_allclose(searched(ON_OFF, 1, tmp_path).statistic(0, claimed), w, atol=1e-4)

    changed = replace(ON_OFF, logpdf=lambda params, data: 2 * ON_OFF.logpdf(params, data))
    assert_allclose(searched(changed, 1, tmp_path).truths[0].loglik, 2 * first.truths[0].loglik, atol=1e-4)


@pytest.mark.parametrize(
    ("claim", "ends", "faults"),
    [
        ({}, ["right", "right"], []),
        ({"lower": 1.5, "upper": 4.0}, ["short", "long"], []),
        ({"lower": 0.0, "upper": np.inf}, ["false open", "false open"], []),
        ({"upper": np.nan}, ["right", "declined"], []),
        ({"loglik": -1.0}, ["right", "right"], ["lesser maximum"]),
        ({"diverged": True}, ["right", "right"], ["false DIVERGED"]),
        ({"statuses": ()}, ["declined", "declined"], []),
    ],
)
def test_verdicts(claim, ends, faults):
    truth = Truth(0.0, (1.01, 0.99), (2.99, 3.01), attained=True)
    verdict = judge(replace(Answer(("OK",), 0.0, 1.0, 3.0), **claim), truth, (0, np.inf), TOLERANCE)
    assert (verdict.ends, verdict.faults) == (ends, faults)


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.search])
def test_each_start_can_be_reached_by_the_search(name):
    family = FAMILIES[name]
    start = family.start(family.data(0))
    assert set(start) == set(family.search)
    for label, scale in family.search.items():
        axis = make_axis(scale, *family.limits(label))
        assert_allclose(axis.value(axis.coordinate(start[label])), start[label], atol=1e-9)
