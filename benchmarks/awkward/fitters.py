"""Each fitter's answers for a family's data sets, in one form."""

from functools import partial

import jax
import numpy as np

import jaxlik as jl
from benchmarks.awkward.judge import Answer
from benchmarks.harness import flat, flat_cost


def _answers(first, target):
    intervals = first.confint(target)
    fit, interval = intervals.fit, intervals[target]  # the better fit, if the search for an end met one
    params = {label: np.atleast_1d(values) for label, values in fit.params.items()}
    columns = first.status, fit.status, interval.disconnected, fit.loglik, interval.lower, interval.upper
    for index, (first_code, code, disconnected, *numbers) in enumerate(zip(*map(np.atleast_1d, columns))):
        status, diverged = jl.Status(int(code)).name, jl.Status.DIVERGED in (first_code, code)
        if status in ("NOT_CONVERGED", "INVALID"):
            yield Answer(diverged=diverged, excuse=status)
        else:
            estimate = {label: values[index] for label, values in params.items()}
            yield Answer((status,), *numbers, estimate, diverged, bool(disconnected))


def _or_declined(fit, target, count):
    try:
        return list(_answers(fit(), target))
    except Exception as error:
        return [Answer(excuse=f"raised {type(error).__name__}: {error}"[:200])] * count


def with_jaxlik(family, count, single=False):
    model = jl.Model(family.logpdf, family.init, bounds=family.bounds)
    if single:
        return [_or_declined(partial(model.fit, family.data(index)), family.target, 1)[0] for index in range(count)]
    return _or_declined(partial(model.fit_batch, family.batch(count)), family.target, count)


def _minuit_answer(family, cost, start):
    from iminuit import Minuit

    fit = Minuit(lambda vector: float(cost(vector)), flat(start), name=sorted(start))
    fit.errordef = Minuit.LIKELIHOOD
    fit.limits = [family.limits(label) for label in fit.parameters]
    fit.migrad().hesse()
    if not fit.valid or not (fit.accurate or fit.fmin.has_parameters_at_limit):
        return Answer(excuse="not valid, or its covariance not accurate")
    error = fit.minos(family.target, cl=0.95).merrors[family.target]
    estimate, (low, high) = fit.values[family.target], family.limits(family.target)
    lower = low if error.at_lower_limit else estimate + error.lower if error.lower_valid else np.nan
    upper = high if error.at_upper_limit else estimate + error.upper if error.upper_valid else np.nan
    if error.lower_new_min or error.upper_new_min:
        return Answer(excuse="Minos found a better maximum")
    # Minuit only says that a parameter is near a limit, so it is not asked to tell these two apart.
    return Answer(("OK", "AT_BOUND"), -fit.fval, lower, upper, fit.values.to_dict())


def with_minuit(family, count):
    with jax.enable_x64(True):
        cost = jax.jit(flat_cost(family.logpdf, family.start(family.data(0))))
        data_sets = (jax.device_put(family.data(index)) for index in range(count))
        return [_minuit_answer(family, partial(cost, data=data), family.start(data)) for data in data_sets]
