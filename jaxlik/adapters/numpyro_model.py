"""A model whose parameters are known only once a NumPyro function has met its data."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.adapters import numpyro_simulation
from jaxlik.adapters.numpyro_sites import Site, Sites, is_observed
from jaxlik.adapters.numpyro_supports import constraint_of, limits, support_of
from jaxlik.interface.model import Bounds, Model
from jaxlik.interface.starts import Init
from jaxlik.objective.jaxprs import dependents
from jaxlik.objective.precision import is_traced
from jaxlik.objective.reading import read_function
from jaxlik.objective.sample import Sample
from jaxlik.parameters.constraints import Constraint
from jaxlik.parameters.space import Space

_ROLE = "The NumPyro model"


class NumPyroModel(Model):
    """Its bounds and constraints are those of the sites met, for each shape of data."""

    def __init__(
        self,
        fn: Callable[..., Any],
        priors: bool | Collection[str],
        bounds: Bounds | None,
        names: Mapping[str, Sequence[Any]] | None,
        simulate: Callable[..., Any] | None,
    ):
        if not callable(fn):
            raise TypeError(f"`from_numpyro` takes a NumPyro model function, not {type(fn).__name__}.")
        self._sites = sites = Sites(fn, priors, bounds or ())
        simulate = simulate or partial(numpyro_simulation.simulate, sites)
        super().__init__(sites.terms, sites.start, bounds=bounds, names=names, simulate=simulate)

    def deterministic(self, name: str, data: Any = None) -> Callable[[Any], Any]:
        """A `numpyro.deterministic` site as a target: its value as a function of `params`, with this `data`."""
        sample = Sample.single(data)

        def target(params: Any) -> Any:
            arguments = None if data is None else sample.form.build([jnp.asarray(a) for a in sample.arrays])
            trace = self._sites.run(params, arguments)
            known = [key for key, site in trace.items() if site["type"] == "deterministic"]
            if name not in known:
                raise ValueError(f"The NumPyro model has no deterministic site {name!r}. It has {known}.")
            return trace[name]["value"]

        target.__name__ = name
        return target

    def _space(self, init: Init, sample: Sample) -> Space:
        bounds, constraints = self._read_supports(sample)
        return Space(init.layout, init.shapes, bounds | self.bounds, constraints, self.names)

    def _read_supports(self, sample: Sample) -> tuple[dict[str, tuple[Any, Any]], dict[str, Constraint]]:
        shapes: dict[str, Any] = {}
        sides: dict[str, list[Any]] = {}
        constraints: dict[str, Constraint] = {}

        def survey(_: Any, data: Any) -> float:
            parameters, trace = self._sites.survey(data)
            _check(parameters, trace, self._sites.priors)
            for name, site in parameters.items():
                shapes[name] = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(jnp.shape(leaf), float), site["value"])
                if rule := constraint_of(name, support := support_of(site)):
                    constraints[name] = rule
                elif hasattr(shapes[name], "shape"):  # not a network's tree of weights
                    sides[name] = [None if is_traced(side) else side for side in limits(support)]
            return 0.0

        read_function(_ROLE, survey, (), sample.form, sample.signature)
        bounds = {}
        for name, pair in sides.items():
            low, high = (
                np.broadcast_to(self._constant(name, end, shapes, sample) if side is None else side, shapes[name].shape)
                for end, side in enumerate(pair)
            )
            bounds[name] = low, high
        return bounds, constraints

    def _constant(self, name: str, end: int, shapes: dict[str, Any], sample: Sample) -> Any:
        """A limit that the model computes, or infinity if it depends on the data or on other parameters."""
        leaves, structure = jax.tree.flatten(shapes)

        def limit(pieces: list[Any], data: Any) -> Any:
            return limits(support_of(self._sites.run(jax.tree.unflatten(structure, pieces), data)[name]))[end]

        program = read_function(_ROLE, limit, [leaf.shape for leaf in leaves], sample.form, sample.signature)
        jaxpr = program.closed.jaxpr
        if any(var is jaxpr.outvars[0] for var in dependents(jaxpr.eqns, jaxpr.invars)):
            return (-np.inf, np.inf)[end]
        value = program(program.consts, [], [])
        return (-np.inf, np.inf)[end] if is_traced(value) else value


def _check(parameters: Mapping[str, Site], trace: Mapping[str, Site], priors: bool | Collection[str]) -> None:
    if not any(map(is_observed, trace.values())):
        raise ValueError("The NumPyro model observes nothing. Put what it passes as `obs=` in the data.")
    if not parameters:
        raise ValueError("The NumPyro model has no latent or `param` site, so there is nothing to fit.")
    latent = [name for name, site in parameters.items() if site["type"] == "sample"]
    if unknown := [] if isinstance(priors, bool) else sorted(set(priors) - set(latent)):
        raise ValueError(f"`priors` names {unknown}, but the latent sites are {latent}.")
    for name, site in trace.items():
        if site["type"] == "plate" and len(site["value"]) != site["args"][0]:
            raise ValueError(f"The plate {name!r} takes a subsample, but a fit needs all the data. Remove that option.")
        if name.endswith("_unobserved") and name.removesuffix("unobserved") + "observed" in trace:
            raise ValueError(
                f"`obs_mask` makes a parameter of every missing value ({name!r}). To leave those values out of "
                "the likelihood, put the site inside `numpyro.handlers.mask` instead."
            )
