"""One answer on every route: alone, in a batch, in a group and under `jit`; from `confint`, `test` and `profile`."""

import jax
import numpy as np
import pytest
from branching_models import PROBLEMS
from core_models import CRITICAL
from numpy.testing import assert_allclose, assert_array_equal

import jaxlik as jl

pytestmark = pytest.mark.filterwarnings("ignore::jaxlik.FitWarning")  # of better maxima, and of other pieces

# With the first of each, the branch that leaves the maximum gives an end that is too short.
SEEDS = {"cauchy": (10, 29, 2), "stick": (1, 7, 11, 0), "decays": (26, 0)}


def ends_of(interval):
    """(..., 2): values and statuses."""
    xp = jax.numpy if isinstance(interval.lower, jax.Array) else np
    pairs = (interval.lower, interval.upper), (interval.lower_status, interval.upper_status)
    return [xp.stack(pair, axis=-1) for pair in pairs]


@pytest.fixture(scope="module", params=PROBLEMS)
def alone(request):
    problem = PROBLEMS[request.param]
    data = problem.data(*SEEDS[request.param])
    found = [problem.model.fit(x).confint(problem.target) for x in data]
    ends, statuses = map(np.array, zip(*(ends_of(each[problem.target]) for each in found)))
    W = [[2 * (each.fit.loglik - problem.profile(x, end)) for end in pair] for each, x, pair in zip(found, data, ends)]
    assert (statuses <= jl.End.AT_BOUND).all()
    assert_allclose(np.array(W)[statuses == jl.End.FOUND], CRITICAL, atol=0.01)
    return problem, data, ends, statuses


def assert_on_threshold(statistic, statuses):
    assert_allclose(statistic[statuses == jl.End.FOUND], CRITICAL, atol=2e-3)
    assert (statistic[statuses == jl.End.AT_BOUND] < CRITICAL).all()


def test_a_single_fit_tests_and_profiles_its_ends_as_ends(alone):
    problem, data, ends, statuses = alone
    tested = [
        [problem.model.fit(x).test({problem.target: end}).statistic for end in pair] for x, pair in zip(data, ends)
    ]
    profiled = [problem.model.fit(x).profile(problem.target, pair).statistic for x, pair in zip(data, ends)]
    assert_on_threshold(np.array(tested), statuses)
    assert_on_threshold(np.array(profiled), statuses)


@pytest.mark.parametrize("route", ["batch", "groups"])
def test_batches_and_groups_give_the_same(alone, route):
    problem, data, ends, statuses = alone
    if route == "batch":
        fit = problem.model.fit_batch(data)
    else:
        table = {"y": data.ravel(), "set": np.repeat(np.arange(len(data)), data.shape[1])}
        logpdf, init, bounds = problem.definition
        fit = jl.fit_groups(lambda p, d: logpdf(p, d["y"]), init, table, by="set", bounds=bounds)
    values, kinds = ends_of(fit.confint(problem.target)[problem.target])
    assert_array_equal(kinds, statuses)
    assert_allclose(values, ends, rtol=1e-4)
    assert_on_threshold(np.transpose([fit.test({problem.target: end}).statistic for end in ends.T]), statuses)
    assert_on_threshold(fit.profile(problem.target, ends).statistic, statuses)


@pytest.mark.parametrize("alone", ["stick"], indirect=True)  # one, since it takes long to compile
def test_jit_gives_the_same_or_fails(alone):
    """A trace cannot refit, so it fails where the pool holds a better maximum. `test` is a profile of one point."""
    problem, data, ends, statuses = alone

    @jax.jit
    def ask(x, grid):
        fit = problem.model.fit(x)
        return *ends_of(fit.confint(problem.target)[problem.target]), fit.profile(problem.target, grid).statistic

    with jax.enable_x64(True):
        values, kinds, statistic = map(np.array, zip(*map(ask, data, ends)))
    given = kinds != jl.End.FAILED
    assert given.mean() >= 0.5 and np.isnan(values[~given]).all() and np.isnan(statistic[~given]).all()
    assert_array_equal(kinds[given], statuses[given])
    assert_allclose(values[given], ends[given], rtol=1e-4)
    assert_on_threshold(statistic[given], statuses[given])
