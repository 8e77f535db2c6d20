"""The result of a fit, and the questions that can be asked of it."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxlik.inference.fit.estimate import DENSE_AT_MOST, Estimate
from jaxlik.inference.fit.multistart import Outcomes
from jaxlik.interface import (
    bootstrap,
    confint,
    covariance,
    hypothesis,
    joint,
    maxima,
    messages,
    methods,
    profile,
    upper_limit,
)
from jaxlik.interface.on_demand import stderr_on_demand
from jaxlik.interface.state import FitState
from jaxlik.linalg.arrays import Array, namespace
from jaxlik.precision import float64, is_traced
from jaxlik.problem import elements
from jaxlik.problem.problem import Problem
from jaxlik.problem.targets import fixed_elements
from jaxlik.results.fit import Target
from jaxlik.results.hypothesis import Test
from jaxlik.results.intervals import Intervals
from jaxlik.results.joint import Contour, Surface
from jaxlik.results.maxima import Maxima
from jaxlik.results.profile import Profile
from jaxlik.results.upper_limit import UpperLimit
from jaxlik.status import Status


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitState):
    """A maximum of the likelihood, with its status. Immutable; its numbers are NumPy arrays.

    A batch has a leading axis on every number, and `len(fit)`, `fit[i]` and `fit[mask]`.
    """

    @property
    def labels(self) -> list[str]:
        """One for each element of the parameters, in the order of `cov`."""
        return list(self._problem.space.labels.all)

    @property
    def fixed(self) -> list[str]:
        """The labels that were held with `fixed=`."""
        return [label for label, held in zip(self.labels, fixed_elements(self._problem)) if held]

    @property
    def groups(self) -> dict[str, Any] | None:
        """After `fit_groups`: for each `by` column, the key of each data set. Select one with `==`."""
        grouping = self._problem.grouping
        return None if grouping is None else {name: keys.copy() for name, keys in grouping.keys.items()}

    @property
    def params(self) -> Any:
        """The estimate, shaped like `init`."""
        return self._tree(self._estimate.x)

    @property
    def stderr(self) -> Any:
        """Standard errors, shaped like `init`: NaN on a bound or where not identified, and 0 if fixed.

        With too many parameters for a covariance matrix, each entry of a dict is computed when asked for.
        """
        if self._problem.space.size > DENSE_AT_MOST:
            return stderr_on_demand(self)
        return self._problem.space.tree(self._stderr)

    @property
    def loglik(self) -> Any:
        """The maximised log-likelihood; its supremum if a parameter runs off."""
        return self._outward(-self._estimate.f)

    @property
    def covariance_kind(self) -> str:
        """What `cov` and `stderr` come from: `"observed"`, `"expected"` or `"sandwich"`."""
        return "observed" if self._covariance is None else self._covariance.kind

    @cached_property
    def information(self) -> Any:
        """Minus the Hessian, or on an `"expected"` fit its mean, in label order. Zero for what is fixed."""
        with float64():
            return self._leading(elements.information(self._problem.space, self._whole))

    @cached_property
    def cov(self) -> Any:
        """The covariance of the estimate, in label order. NaN wherever `stderr` is."""
        with float64():
            return self._leading(elements.covariance(self._problem.space, self._whole))

    @property
    def status(self) -> Any:
        """A `Status`; in a batch, an integer array that compares with them."""
        return self._status(self._estimate.status)

    @property
    def converged(self) -> Any:
        """Whether there is a maximum: `OK`, `AT_BOUND` or `SINGULAR`."""
        return self.status <= Status.SINGULAR

    @cached_property
    def message(self) -> str:
        """The status in words: the parameters concerned, and what to try."""
        if is_traced(self._estimate.status):
            return "Inside jit or vmap there is no message; return `fit.status` instead."
        with float64():
            return messages.describe(self)

    @property
    def free_parameters(self) -> Any:
        """How many parameters were estimated, not counting those that are fixed, constrained or redundant."""
        return self._outward((~self._problem.pinned).sum() - hypothesis.redundant(self))

    @property
    def observations(self) -> Any:
        """The number of terms of `logpdf`, or the sum of their weights; NaN if it returns only a total."""
        return self._outward(self._problem.observations + 0 * self._estimate.status)

    @property
    def aic(self) -> Any:
        """2k − 2ℓ, for k free parameters."""
        return 2 * self.free_parameters - 2 * self.loglik

    @property
    def bic(self) -> Any:
        """k log n − 2ℓ. NaN when `logpdf` returns only a total, which hides n."""
        return self.free_parameters * namespace(self.observations).log(self.observations) - 2 * self.loglik

    @property
    def evaluations(self) -> Any:
        """How many times the Hessian was evaluated; or with very many parameters, a gradient or a product with it."""
        return self._outward(self._estimate.evaluations.astype(int))

    @cached_property
    def maxima(self) -> Maxima:
        """The distinct maxima that `starts=` found, best first. One that only a question found has a `count` of 0."""
        with float64():
            return maxima.distinct_maxima(self)

    def confint(
        self,
        targets: Any = None,
        *,
        level: float = 0.95,
        method: str | None = None,
        draws: int | None = None,
        seed: int = 0,
    ) -> Intervals:
        """Confidence intervals, each end with a status of its own.

        Args:
            targets: A label, a list of labels, or `{name: function of params}`; by default every free
                parameter. A function that returns an array gives a pointwise band.
            level: The confidence level, between 0 and 1.
            method: `"profile"`, `"wald"`, `"score"`, `"cox-reid"`, `"modified"`, `"rstar"` or `"simulation"`.
                By default `"profile"`, and on a sandwich fit `"wald"`.
            draws: The number of data sets to simulate, for a method that uses the model's `simulate`. By
                default 10,000 for `"simulation"`, and 1,000 or four for each parameter for the others.
            seed: Of those draws.
        """
        with float64():
            return confint.confint(self, targets, level, method, draws, seed)

    def profile(
        self, target: Target, grid: Any = None, *, method: str = "profile", draws: int | None = None, seed: int = 0
    ) -> Profile:
        """The profile log-likelihood of a label, or of a function of `params`.

        Args:
            target: The quantity of interest.
            grid: Its values; in a batch, one grid for all or one row for each data set. By default
                101 points that cover the 95% interval with room to spare.
            method: As in `confint`, with its `draws` and `seed`.
        """
        with float64():
            return profile.profile(self, target, grid, method, draws, seed)

    def test(
        self,
        null: Mapping[Any, Any],
        *,
        method: str | None = None,
        alternative: str = "two-sided",
        draws: int | None = None,
        seed: int = 0,
    ) -> Test:
        """Test one or several restrictions.

        Args:
            null: `{target: value}`. In a batch a value may differ by data set.
            method: As in `confint`, with its `draws` and `seed`. `"profile"` is the likelihood-ratio test.
            alternative: `"two-sided"`, or for one restriction `"less"` or `"greater"` than the null value.
        """
        with float64():
            return hypothesis.test(self, null, method, alternative, draws, seed)

    def contour(self, target_a: Target, target_b: Target, *, level: float = 0.95, points: int = 64) -> Contour:
        """The edge of the joint confidence region of two targets, as `points` points in order round it."""
        methods.require_true_model(self, "`contour`")
        with float64():
            return joint.contour(self, target_a, target_b, level, points)

    def surface(self, target_a: Target, target_b: Target, grid_a: Any = None, grid_b: Any = None) -> Surface:
        """W on a grid of two targets, maximised over the other parameters. By default it covers the 95% region."""
        methods.require_true_model(self, "`surface`")
        with float64():
            return joint.surface(self, target_a, target_b, grid_a, grid_b)

    def upper_limit(
        self, target: Target, *, level: float = 0.95, method: str = "cls", draws: int | None = None, seed: int = 0
    ) -> UpperLimit:
        """The CLs upper limit on a signal strength, and the limits expected without signal.

        Args:
            target: The signal strength. No signal means 0, or its lower bound if that is positive.
            level: The confidence level, between 0 and 1.
            method: `"cls"` is asymptotic, and needs the model's `expected_data`; `"simulation"` needs `simulate`.
            draws: The number of data sets to simulate under each hypothesis; by default 10,000.
            seed: Of those draws.
        """
        with float64():
            return upper_limit.upper_limit(self, target, level, method, draws, seed)

    def with_covariance(self, kind: str, *, cluster: Any = None, draws: int | None = None, seed: int = 0) -> "Fit":
        """The same fit, with `cov`, `stderr` and Wald inference from another covariance.

        Args:
            kind: `"observed"`; `"expected"`, which needs the model's `simulate`; or `"sandwich"`, which needs a
                term for each observation. On a sandwich fit only Wald's method is allowed.
            cluster: For the sandwich: a label for each term, or the name of a numeric column that holds them.
                `False` confirms that whole-number `weights` count independent observations.
            draws: For the expected information: as in `confint`, with its `seed`.
        """
        with float64():
            return replace(self, _covariance=covariance.covariance(self, kind, cluster, draws, seed))

    def bootstrap(self, draws: int, *, seed: int) -> "Fit":
        """A batch of fits to `draws` data sets from the model's `simulate`, at the estimate.

        From a batch, replicate d of data set i is entry `i * draws + d`.
        """
        with float64():
            return bootstrap.bootstrap(self, draws, seed)

    def __len__(self) -> int:
        if self._problem.count is None:
            raise TypeError("This is a single fit. Only a batch has a length and can be indexed.")
        return self._problem.count

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator["Fit"]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, which: Any) -> "Fit":
        """One data set as a single fit; or by slice, mask or integer array, a smaller batch."""
        if any(isinstance(key, str) for key in (which if isinstance(which, tuple | list) else [which])):
            raise TypeError(
                f"A fit is indexed by position or mask, not by {which!r}. For a parameter use `fit.params[name]`, "
                "and for a group `fit[fit.groups[column] == key]`."
            )
        with float64():
            if np.ndim(which) == 0 and not isinstance(which, slice):
                rows = np.array([range(len(self))[operator.index(which)]])
                problem: Problem = self._problem.one(int(rows[0]))
            else:
                rows = np.arange(len(self))[which if isinstance(which, slice) else np.asarray(which)]
                problem = self._problem.select(rows)
        estimate, start, outcomes = jax.tree.map(lambda a: a[..., rows], (self._estimate, self._start, self._outcomes))
        other = self._covariance
        other = other and other._replace(H=other.H[..., rows], inverse=other.inverse[..., rows])
        return replace(self, _problem=problem, _estimate=estimate, _start=start, _outcomes=outcomes, _covariance=other)

    @cached_property
    def _stderr(self) -> Array:
        return self._outward(elements.stderr(self._problem.space, self._whole))

    def _with(self, estimate: Estimate) -> "Fit":
        """A sandwich fit runs no search, and so never meets a better maximum."""
        fit = replace(self, _estimate=estimate, _outcomes=self._outcomes or Outcomes.of(self._estimate))
        draws = self._covariance and self._covariance.draws
        return replace(fit, _covariance=covariance.expected(fit, draws)) if draws else fit
