"""Run a NumPyro model function, and read parameters and log-densities from its sites."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import handlers

from jaxlik.adapters import numpyro_terms
from jaxlik.adapters.numpyro_supports import (
    Site,
    centre,
    constraint_of,
    is_circular,
    layers,
    limits,
    support_of,
    wrapped,
)
from jaxlik.precision import is_traced

ROLE = "The NumPyro model"


class _Substitute(handlers.substitute):
    """A `scan` reads values in the order of its steps, but traces them in the order of its inputs."""

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "control_flow" and msg["fn"].__name__ == "scan_wrapper" and msg["args"][-1]:
            backward = jax.tree.map(lambda value: value[::-1] if jnp.ndim(value) else value, self.data)
            handlers.substitute(data=backward).process_message(msg)
        else:
            super().process_message(msg)


class Sites:
    def __init__(self, fn: Callable[..., Any], priors: bool | Collection[str], bounded: Collection[str]):
        self.fn, self.bounded = fn, set(bounded)
        self.priors = priors if isinstance(priors, bool) else {priors} if isinstance(priors, str) else set(priors)

    def run(self, params: Mapping[str, Any], data: Any) -> dict[str, Site]:
        return self._trace(_Substitute(self.fn, data=dict(params)), data)

    def survey(self, data: Any) -> tuple[dict[str, list[Site]], dict[str, Site]]:
        """All the sites, with each parameter at its start; and first, each parameter as the model's code met it.

        Inside `scan` and `cond` that is before a constant limit becomes their output, and once for each branch.
        """
        met: dict[str, list[Site]] = {}

        def start(site: Site) -> Any:
            # A value that is already there was observed, or was set by one of the user's own handlers.
            if site["type"] not in ("sample", "param") or site["value"] is not None:
                return None
            if site["type"] == "sample" and isinstance(layers(site["fn"])[-1], dist.Delta):
                return None
            met.setdefault(site["name"], []).append(dict(site))
            constraint_of(site["name"], support_of(site))  # refuses what cannot be searched
            if site["type"] == "param":
                return None
            return centre(site["fn"], site["kwargs"]["sample_shape"] + site["fn"].shape())

        trace = self._trace(handlers.substitute(handlers.seed(self.fn, 0), substitute_fn=start), data)
        return {name: met[name] for name in trace if name in met}, trace

    def start(self, data: Any) -> dict[str, Any]:
        parameters, trace = self.survey(data)
        return {name: trace[name]["value"] for name in parameters}

    def terms(self, params: Mapping[str, Any], data: Any = None) -> Any:
        """One for each observation, and after them one for all the priors that were asked for."""
        trace = self.run(params, data)
        angles = self.angles({name: trace[name] for name in params})
        if angles:
            trace = self.run({**params, **{name: wrapped(params[name]) for name in angles}}, data)
        terms = numpyro_terms.terms(trace, self.chosen_priors(trace))
        for name in params:
            # A limit that is computed may move with the data or with other parameters, which no box can express.
            if name not in self.bounded and is_traced(sides := limits(trace[name])):
                inside = (sides[0] <= params[name]) & (params[name] <= sides[1])
                terms = terms * jnp.where(jnp.all(inside), 1.0, jnp.nan)  # no slope either, so this is not a kink
        return terms

    def angles(self, parameters: Mapping[str, Site]) -> list[str]:
        return [name for name, site in parameters.items() if is_circular(site) and name not in self.bounded]

    def chosen_priors(self, trace: Mapping[str, Site]) -> list[Site]:
        priors = numpyro_terms.prior_sites(trace)
        return [site for name, site in priors.items() if self.priors is True or name in (self.priors or ())]

    def _trace(self, fn: Callable[..., Any], data: Any) -> dict[str, Site]:
        try:
            return handlers.trace(fn).get_trace(**self._arguments(data))
        except (jax.errors.JAXTypeError, TypeError) as error:
            if isinstance(error, jax.errors.JAXTypeError) or "concrete" in str(error):
                raise TypeError(
                    "The NumPyro model needs a plain Python value where it was given data or a parameter. Take sizes "
                    "from shapes, as in `plate('rows', len(y))`; bind others, such as a number of groups, with "
                    "`functools.partial(fn, groups=8)`; and use `jax.numpy` rather than NumPy or `if`."
                ) from error
            raise

    def _arguments(self, data: Any) -> dict[str, Any]:
        """A table's spare columns are dropped, unless one might be a misspelt argument."""
        data = {} if data is None else data
        if not isinstance(data, Mapping):
            raise TypeError("A NumPyro model's data is a dict of its keyword arguments, such as {'x': x, 'y': y}.")
        accepted = inspect.signature(self.fn).parameters
        if any(each.kind is each.VAR_KEYWORD for each in accepted.values()):
            return dict(data)
        given = {*data, *getattr(self.fn, "keywords", ())}
        spare = [name for name in data if name not in accepted]
        absent = [name for name, each in accepted.items() if name not in given and each.kind is not each.VAR_POSITIONAL]
        if spare and absent:
            raise TypeError(
                f"The data has {spare}, which the NumPyro model does not take, and lacks its arguments {absent}. "
                "Rename or drop those entries, or bind those arguments with `functools.partial`."
            )
        return {name: value for name, value in data.items() if name in accepted}
