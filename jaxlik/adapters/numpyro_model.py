"""A model whose parameters are known only once a NumPyro function has met its data."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.adapters import numpyro_hierarchy, numpyro_simulation, numpyro_terms
from jaxlik.adapters.numpyro_sites import ROLE, Sites
from jaxlik.adapters.numpyro_supports import Site, constraint_of, limits, support_of
from jaxlik.data.sample import Sample
from jaxlik.engine.cache import Recent
from jaxlik.interface.fit import Fit
from jaxlik.interface.messages import warn
from jaxlik.interface.model import Bounds, Model
from jaxlik.parameters.constraints import Constraint
from jaxlik.parameters.space import Space
from jaxlik.precision import float64, is_traced
from jaxlik.problem.starts import Init
from jaxlik.tracing.jaxprs import pruned, replay
from jaxlik.tracing.program import Program
from jaxlik.tracing.reading import read_function

_scales = Recent(256)  # by space, which is new whenever a model is read again, and by what is fixed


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

    def fit(self, data: Any = None, **options: Any) -> Fit:
        return self._flagged(super().fit(data, **options))

    def fit_batch(self, data: Any, **options: Any) -> Fit:
        return self._flagged(super().fit_batch(data, **options))

    def fit_groups(self, table: Any, **options: Any) -> Fit:
        return self._flagged(super().fit_groups(table, **options))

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

    def _flagged(self, fit: Fit) -> Fit:
        """Warns of a hierarchical model. Without priors, such a model has no strict maximum."""
        problem, estimate = fit._problem, fit._estimate
        if is_traced(estimate.f) or not (self._sites.priors or estimate.status.any()):
            return fit
        key = problem.space, problem.pinned.tobytes()
        (rows,) = np.nonzero(np.isfinite(estimate.point).all(axis=0) & ~np.isnan(estimate.f))
        if _scales.get(key) is None and rows.size:
            with float64():
                sample = (problem.parts[0][0] if problem.count is None else problem.one(int(rows[0]))).sample
                found = numpyro_hierarchy.scales_of_effects(
                    self._sites, problem.space, sample, estimate.point[:, rows[0]], ~problem.pinned
                )
            _scales.put(key, found)
        if scales := _scales.get(key):
            warn(numpyro_hierarchy.in_words(scales))
        return fit

    def _space(self, init: Init, sample: Sample) -> Space:
        shapes: dict[str, Any] = {}
        sides: dict[str, list[Any]] = {}
        constraints: dict[str, Constraint] = {}
        angles: list[str] = []

        def survey(_: Any, data: Any) -> float:
            parameters, trace = self._sites.survey(data)
            _check(parameters, trace, self._sites.priors)
            angles[:] = self._sites.angles({name: trace[name] for name in parameters})
            angles.extend(numpyro_terms.unwrapped_angles(trace).keys() & parameters.keys() - self.bounds.keys())
            for name, met in parameters.items():
                value = trace[name]["value"]
                shapes[name] = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(jnp.shape(leaf), float), value)
                if rule := constraint_of(name, support_of(trace[name])):
                    constraints[name] = rule
                elif hasattr(shapes[name], "shape") and name not in angles:  # not a network's tree of weights
                    sides[name] = list(map(_agreed, zip(*map(limits, met))))
            return 0.0

        read_function(ROLE, survey, (), sample.form, sample.signature)
        bounds = {}
        for name, pair in sides.items():
            low, high = (
                np.broadcast_to(self._constant(name, end, shapes, sample) if side is None else side, shapes[name].shape)
                for end, side in enumerate(pair)
            )
            bounds[name] = low, high
        return Space(init.layout, init.shapes, bounds | self.bounds, constraints, self.names, angles)

    def _constant(self, name: str, end: int, shapes: dict[str, Any], sample: Sample) -> Any:
        """A limit that the model computes, or infinity if it depends on the data or on other parameters."""
        leaves, structure = jax.tree.flatten(shapes)

        def limit(pieces: list[Any], data: Any) -> Any:
            return limits(self._sites.run(jax.tree.unflatten(structure, pieces), data)[name])[end]

        program = read_function(ROLE, limit, [leaf.shape for leaf in leaves], sample.form, sample.signature)
        jaxpr, used = pruned(program.closed)
        if used:
            return (-np.inf, np.inf)[end]
        (value,) = replay(jaxpr, program.consts, [])
        return (-np.inf, np.inf)[end] if is_traced(value) else value

    def _counted(self, space: Space, sample: Sample) -> Program | None:
        def read(function: Callable[[dict[str, Site]], Any]) -> Program:
            def of_trace(pieces: list[Any], data: Any) -> Any:
                return function(self._sites.run(space.params(pieces), data))

            return read_function(ROLE, of_trace, space.pieces, sample.form, sample.signature, order=0)

        factors: dict[str, bool] = {}
        plain: list[bool] = []

        def survey(trace: dict[str, Site]) -> float:
            sites = numpyro_terms.observed_sites(trace)
            factors.update({name: numpyro_terms.is_factor(site) for name, site in sites.items()})
            plain[:] = [site["scale"] is None and not numpyro_terms.is_masked(site) for site in sites.values()]
            return 0.0

        def reads_rows(name: str) -> bool:
            program = read(lambda trace: numpyro_terms.log_density(trace[name]))
            return any(sample.signature[position][0] for position in program.reads)

        read(survey)
        if all(plain) and not any(factors.values()) and not self._sites.priors:
            return None
        of_data = [name for name, is_factor in factors.items() if is_factor and reads_rows(name)]
        if not of_data and all(factors.values()):  # the model closes over its data
            of_data = list(factors)
        return read(lambda trace: numpyro_terms.counted(trace, self._sites.chosen_priors(trace), of_data))


def _agreed(sides: Sequence[Any]) -> Any:
    """A limit that is the same plain number wherever its site was met, or None."""
    return None if is_traced(sides) or not all(np.array_equal(side, sides[0]) for side in sides) else sides[0]


def _check(parameters: Collection[str], trace: Mapping[str, Site], priors: bool | Collection[str]) -> None:
    for name, site in trace.items():
        if site["type"] == "param" and site.get("_control_flow_done") and name not in parameters:
            raise ValueError(f"NumPyro cannot set the `param` {name!r} inside `scan`. Declare it before the loop.")
    if not numpyro_terms.observed_sites(trace):
        raise ValueError("The NumPyro model observes nothing. Put what it passes as `obs=` in the data.")
    if not parameters:
        raise ValueError("The NumPyro model has no latent or `param` site, so there is nothing to fit.")
    latent = list(numpyro_terms.prior_sites(trace))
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
