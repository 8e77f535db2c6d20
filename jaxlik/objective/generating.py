"""Trace a model's `simulate` or `expected_data`, and turn what they return into samples."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.data.read import Form
from jaxlik.data.sample import Sample
from jaxlik.objective.likelihood import Objective, read_logpdf
from jaxlik.parameters.space import Space, split
from jaxlik.tracing import jaxprs
from jaxlik.tracing.identity import CHANGED
from jaxlik.tracing.isolation import one_at_a_time
from jaxlik.tracing.program import Program
from jaxlik.tracing.reading import read_function
from jaxlik.tracing.watch import Watch


class Generator:
    """A function that makes data from parameters. It is read when it is first needed, for each shape of data.

    That may be long after the fit. If the `watch` cannot vouch for it then, `logpdf` must still be what was fitted.
    """

    def __init__(self, name: str, function: Callable[..., Any], logpdf: Callable[..., Any], space: Space, watch: Watch):
        self.role, self.function, self.space, self.random = f"`{name}`", function, space, name == "simulate"
        self.logpdf, self.watch = logpdf, watch
        self._recipes: dict[Any, Recipe] = {}

    def recipe(self, objective: Objective, sample: Sample) -> "Recipe":
        key = sample.form, sample.signature, objective.mode
        with one_at_a_time():
            if key not in self._recipes:
                self._recipes[key] = Recipe(self, objective, sample)
        return self._recipes[key]


class Recipe:
    """A generator as read for data of one shape.

    Attributes:
        changed: The positions of the arrays that it makes anew. The others, such as covariates, are not copied.
        objective: The likelihood of the data made, which may be fractional where the observed data is whole.
    """

    def __init__(self, generator: Generator, objective: Objective, sample: Sample):
        form, space, self.role = sample.form, generator.space, generator.role
        if form.structure is None:
            raise ValueError(
                f"{self.role} makes data, but this fit has none. Write `logpdf(params, data)`, and pass it."
            )
        signature = list(sample.signature[: len(sample.data_arrays)])
        readings: dict[tuple[Any, ...], dict[int, str]] = {}  # what is made, by the types that the data was shown as

        def make(pieces: list[Any], arguments: Any) -> Any:
            data, words = arguments
            inputs = space.params(pieces), data
            made = generator.function(_key(words), *inputs) if generator.random else generator.function(*inputs)
            arrays = _new_arrays(self.role, form, data, made)
            shown = tuple(leaf.dtype for leaf in jax.tree.leaves(arguments) if isinstance(leaf, jax.Array))
            readings[shown] = {position: array.dtype.kind for position, array in arrays.items()}
            return jnp.concatenate([jnp.zeros(0), *(array.astype(float).ravel() for array in arrays.values())])

        with_key = Form(jax.tree.structure((_outline(form), 0)), (*form.statics, None))
        self.program = read_function(self.role, make, space.pieces, with_key, [*signature, ((2,), np.dtype(float))], 0)
        kinds = readings[self.program.shown]
        self.changed = list(kinds)
        if set(self.changed).isdisjoint(objective.program.reads):
            raise ValueError(f"{self.role} changes none of the data that `logpdf` reads. Return new observations.")
        # A simulated flag stays a flag if the model treats it as one. Its expectation is a fraction all the same.
        flags = [at for at in kinds if signature[at][1].kind == "b" and not _is_only_cast(objective.program, at)]
        whole = [at for at in kinds if signature[at][1].kind != "f" and not (generator.random and at in flags)]
        fractional = [at for at in whole if kinds[at] == "f"]

        def read(signature: list[Any]) -> Any:
            arrays = tuple(jax.ShapeDtypeStruct(*entry) for entry in signature)
            return read_logpdf(generator.logpdf, space, Sample(form, arrays, (False,) * len(arrays)))

        if (fractional or generator.watch.changed()) and not read(signature).has_identity(objective.program.identity):
            raise RuntimeError(CHANGED)
        self.objective = objective
        for position in fractional:
            wider = [
                (shape, np.dtype(float) if at == position else dtype) for at, (shape, dtype) in enumerate(signature)
            ]
            with contextlib.suppress(Exception):  # an index stays whole
                new, signature = Objective(read(wider), objective.weighted), wider
                self.objective = new if new.mode == objective.mode else new.forward()
        self.signature = signature

    def __call__(self, _: Any, x: Any, arrays: Sequence[Any], words: Any, consts: Sequence[Any]) -> Any:
        """One data set, as a flat vector. `words` are the seed and the number of the draw."""
        return self.program(consts, split(x, self.program.pieces), [*arrays[: len(self.signature)], words])

    def sample(self, source: Sample, rows: np.ndarray, made: np.ndarray) -> Sample:
        """A batch with a data set for each row of `made`, each made from one of the `rows` of `source`."""
        new = dict(zip(self.changed, split(made, [self.signature[position][0] for position in self.changed])))
        arrays, batched = list(source.arrays), list(source.batched)
        for position, array in enumerate(source.arrays):
            if position in new:
                arrays[position] = np.ascontiguousarray(new[position], self.signature[position][1])
                batched[position] = True
                if arrays[position].dtype.kind != "f" and (abs(arrays[position] - new[position]) > 0).any():
                    raise ValueError(
                        f"{self.role} returned fractions for {source.form.names[position]}, but `logpdf` uses "
                        "that as an index or a mask. Return whole numbers, or use it only in arithmetic."
                    )
            elif batched[position]:
                arrays[position] = array[rows]
        return replace(source, arrays=tuple(arrays), batched=tuple(batched))


def _key(words: Any) -> Any:
    seed, draw = words.astype(int)
    return jax.random.fold_in(jax.random.key(seed), draw)


def _outline(form: Form) -> Any:
    """A pytree laid out like the data, with a number for each leaf."""
    return jax.tree.unflatten(form.structure, range(len(form.statics)))


def _new_arrays(role: str, form: Form, data: Any, made: Any) -> dict[int, Any]:
    """By position among the data's arrays, those that differ. A dict may leave out the columns that stay."""
    if isinstance(data, dict) and isinstance(made, Mapping):
        made = {**data, **made}
    pairs = []
    try:
        jax.tree.map(lambda _, old, new: pairs.append((old, new)), _outline(form), data, made)
    except ValueError as error:
        raise ValueError(f"{role} must return a data set laid out like the data ({', '.join(form.names)}).") from error
    arrays = {}
    for position, (old, new) in enumerate(pair for pair, static in zip(pairs, form.statics) if static is None):
        shape = np.shape(new) if isinstance(new, jax.Array | np.ndarray | int | float) else type(new).__name__
        if shape != old.shape:
            raise ValueError(
                f"{role} returned {shape} for {form.names[position]}, which is an array of shape {old.shape}. "
                "Return a data set shaped like the data."
            )
        if new is not old:
            arrays[position] = jnp.asarray(new)
    return arrays


def _is_only_cast(program: Program, position: int) -> bool:
    uses = [eqn for eqn in program.eqns if program.array_vars[position] in jaxprs.variables(eqn.invars)]
    return all(eqn.primitive.name == "convert_element_type" for eqn in uses)
