"""A log-density with its starting values, bounds and names."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from jaxlik.data.grouping import LongTable
from jaxlik.data.sample import Sample
from jaxlik.interface import messages, pickling  # noqa: F401 (pickling registers how fits are pickled)
from jaxlik.interface.fit import Fit
from jaxlik.objective.generating import Generator
from jaxlik.objective.likelihood import Objective, read_logpdf
from jaxlik.parameters.constraints import Constraint
from jaxlik.parameters.space import Space
from jaxlik.precision import float64, is_traced
from jaxlik.problem.long_table import solve_groups
from jaxlik.problem.lost_digits import lost_digits
from jaxlik.problem.posing import Options, solve_sample
from jaxlik.problem.setups import UNCHANGING, Setup, Setups
from jaxlik.problem.solving import Solution
from jaxlik.problem.starts import Init
from jaxlik.tracing.program import Program
from jaxlik.tracing.watch import Watch

Bounds = Mapping[str, tuple[Any, Any]]

_GENERATOR_BYTES = 2**20  # of arrays that are watched for each generator of each shape


class Model:
    """A likelihood to be fitted to one data set after another, or to a batch.

    A model reads its functions once for each shape of data, which makes it the fast way to loop. It reads
    them again when a global, or anything that they close over, has changed.

    Args:
        logpdf: `logpdf(params, data)`, or `logpdf(params)` if there is no data, written with JAX.
            It returns one log-density for each observation, or their total.
        init: Starting values, as any pytree of numbers and arrays, or a function `init(data)` of one.
        bounds: `{label: (low, high)}`; None leaves a side open.
        constraints: `{label: jaxlik.simplex}`; also `ordered`, `positive_definite` and `correlation`.
        names: `{"beta": ["intercept", "age"]}` gives the labels `beta[intercept]` and `beta[age]`.
        simulate: `simulate(key, params, data)` returns a data set shaped like `data`.
        expected_data: `expected_data(params, data)` returns the Asimov data set.
    """

    def __init__(
        self,
        logpdf: Callable[..., Any],
        init: Any,
        *,
        bounds: Bounds | None = None,
        constraints: Mapping[str, Constraint] | None = None,
        names: Mapping[str, Sequence[Any]] | None = None,
        simulate: Callable[..., Any] | None = None,
        expected_data: Callable[..., Any] | None = None,
    ):
        if not callable(logpdf):
            raise TypeError(f"`logpdf` must be a function of (params, data), not {type(logpdf).__name__}.")
        for name, value in {"bounds": bounds, "constraints": constraints, "names": names}.items():
            if not (value is None or isinstance(value, Mapping)):
                raise TypeError(f"`{name}` must be a dict keyed by label, such as 'mu' or '[0]', not {value!r}.")
        self.logpdf, self.init = logpdf, init
        self.bounds, self.constraints, self.names = (
            dict(bounds or {}),
            dict(constraints or {}),
            dict(names or {}),
        )
        self.simulate, self.expected_data = simulate, expected_data
        self._setups = Setups()

    def fit(
        self,
        data: Any = None,
        *,
        init: Any = None,
        fixed: Mapping[str, Any] | None = None,
        weights: Any = None,
        solver: Any = None,
        starts: Any = None,
    ) -> Fit:
        """Maximise the likelihood of one data set.

        Args:
            data: Any pytree of arrays, or a pandas or Polars table, which `logpdf` sees as a dict of columns.
            init: Starting values in place of the model's, for some or all of the parameters.
            fixed: `{label: value}` for parameters to hold. Changing a value compiles nothing.
            weights: A frequency for each term of `logpdf`. Zero drops the term, even if it is NaN.
            solver: An Optax optimiser or a jaxopt solver class to search with.
            starts: A number of starts to scatter round `init`, a list of dicts, or a pytree of starts with
                a leading axis. The best maximum is kept, and `fit.maxima` lists them all.
        """
        with float64():
            self._forget_if_stale()
            options = Options(init, fixed, weights, solver, starts, repeated=True)
            return _fit_sample(self, Sample.single(data), options)

    def fit_batch(
        self,
        data: Any,
        *,
        in_axes: Any = 0,
        init: Any = None,
        fixed: Mapping[str, Any] | None = None,
        weights: Any = None,
        solver: Any = None,
        starts: Any = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> Fit:
        """Fit many data sets of one shape, each on its own. Other arguments are as in `fit`.

        `init`, `fixed` and `weights` may have a leading axis, with an entry for each data set. The
        result keeps a reference to `data`, which must not change while it is in use.

        Args:
            data: Arrays with an axis of data sets. An `np.memmap` is read a block at a time.
            in_axes: That axis, as in `jax.vmap`: `{"X": None, "y": 0}` shares `X`.
            executor: Any `concurrent.futures.Executor`, such as a Dask client's `get_executor()`, to run
                this fit and the questions then asked of it. By default all local cores and devices do.
            progress: Whether to show a progress bar. By default, for long work in a terminal or notebook.
        """
        with float64():
            self._forget_if_stale()
            options = Options(init, fixed, weights, solver, starts, progress=progress, executor=executor)
            return _fit_sample(self, Sample.batch(data, in_axes), options)

    def fit_groups(
        self,
        table: Any,
        *,
        by: str | Sequence[str] | None = None,
        init: Any = None,
        fixed: Mapping[str, Any] | None = None,
        weights: Any = None,
        solver: Any = None,
        starts: Any = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> Fit:
        """Fit each group of a long table on its own. Other arguments are as in `fit_batch`.

        The result is a batch, sorted by key; `fit.groups` holds the keys. Groups of many sizes share
        a few compilations, unless the model mixes rows or returns a total: then each size has its own.

        Args:
            table: A pandas or Polars table, or a dict of arrays with an entry for each row. It is copied.
            by: The name of the column that says which group a row is in, or a list of such names.
            weights: The name of a column of frequencies, or an array with one for each row.
        """
        with float64():
            self._forget_if_stale()
            options = Options(init, fixed, weights, solver, starts, progress=progress, executor=executor)
            table = LongTable.of(table, by, weights)
            return _announced(solve_groups(self, table, options, messages.warn), [a.dtype for a in table.arrays])

    def _forget_if_stale(self) -> None:
        self._setups.forget_if_stale(
            (self.logpdf, self.init, self.simulate, self.expected_data, self.bounds, self.constraints, self.names)
        )

    def _setup(self, sample: Sample) -> Setup:
        return self._setups.get((sample.form, sample.signature), lambda: self._read(sample))

    def _read(self, sample: Sample) -> Setup:
        _refuse_empty(sample)
        init, outline = Init(self.init, sample), sample.outline()
        space = self._space(init, outline)
        program = read_logpdf(self.logpdf, space, outline)
        if 0 in program.shape:
            raise ValueError("`logpdf` returns no terms: the data is empty. Give at least one observation.")
        objectives, counted = (Objective(program, False), Objective(program, True)), self._counted(space, outline)
        generators = {
            name: Generator(name, function, self.logpdf, space, Watch([function], _GENERATOR_BYTES, UNCHANGING))
            for name, function in {"simulate": self.simulate, "expected_data": self.expected_data}.items()
            if callable(function)
        }
        return Setup(init, space, program, objectives, counted, generators)

    def _space(self, init: Init, sample: Sample) -> Space:
        """An adapter may learn its bounds and constraints only from the shapes of the data."""
        return Space(init.layout, init.shapes, self.bounds, self.constraints, self.names)

    def _counted(self, space: Space, sample: Sample) -> Program | None:
        """For an adapter whose terms are not all observations: a program of the data, 1 for those that are."""
        return None


def _fit_sample(model: Model, sample: Sample, options: Options) -> Fit:
    return _announced(solve_sample(model, sample, options), sample.given)


def _announced(found: Solution, dtypes: Sequence[Any]) -> Fit:
    """After one warning of any trouble. `dtypes` are those in which the user gave the data's arrays."""
    result = Fit(*found)
    if not is_traced(found.estimate.f):
        messages.warn_about_fit(result, lost_digits(found.problem, found.estimate, dtypes))
    return result


def _refuse_empty(sample: Sample) -> None:
    """One empty array among others may be meant, such as no censored times; an empty table is not."""
    shapes = [shape for shape, _ in sample.signature]
    if any(0 in shape for shape in shapes) and all(0 in shape or not shape for shape in shapes):
        raise ValueError(f"The data is empty ({', '.join(sample.form.names)}). Give at least one observation.")


_MODEL_OPTIONS = ("bounds", "constraints", "names", "simulate", "expected_data")


def fit(
    logpdf: Callable[..., Any],
    init: Any,
    data: Any = None,
    *,
    bounds: Bounds | None = None,
    constraints: Mapping[str, Constraint] | None = None,
    names: Mapping[str, Sequence[Any]] | None = None,
    simulate: Callable[..., Any] | None = None,
    expected_data: Callable[..., Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    weights: Any = None,
    solver: Any = None,
    starts: Any = None,
) -> Fit:
    """`Model(logpdf, init, ...).fit(data, ...)` in one call, with the least compiling.

    It reads `logpdf` afresh each time; an equal function compiles nothing new.
    """
    model = Model(
        logpdf,
        init,
        bounds=bounds,
        constraints=constraints,
        names=names,
        simulate=simulate,
        expected_data=expected_data,
    )
    model._setups = Setups(watching=False)
    with float64():
        return _fit_sample(model, Sample.single(data), Options(None, fixed, weights, solver, starts))


def fit_batch(logpdf: Callable[..., Any], init: Any, data: Any, **options: Any) -> Fit:
    """`Model(logpdf, init, ...).fit_batch(data, ...)` in one call; it takes the options of both."""
    return _model_from(logpdf, init, options).fit_batch(data, **options)


def fit_groups(logpdf: Callable[..., Any], init: Any, table: Any, **options: Any) -> Fit:
    """`Model(logpdf, init, ...).fit_groups(table, by=...)` in one call; it takes the options of both."""
    return _model_from(logpdf, init, options).fit_groups(table, **options)


def _model_from(logpdf: Callable[..., Any], init: Any, options: dict[str, Any]) -> Model:
    """Takes the model's own options out of `options`."""
    model = Model(logpdf, init, **{name: options.pop(name) for name in _MODEL_OPTIONS if name in options})
    model._setups = Setups(watching=False)
    return model
