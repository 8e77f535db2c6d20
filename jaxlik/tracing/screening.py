"""Which terms of a model are spoilt by a bad cell: a missing value (NaN), or a code that is negative or out of range.

A bad cell is harmless if the model tests for it or masks it, or if its term has no weight. The terms themselves
cannot tell: `y > 0` makes False of NaN, and JAX clamps an index. So the model is run with a mask beside each value.
"""

from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn

from jaxlik.tracing import jaxprs
from jaxlik.tracing.flow import run_inside
from jaxlik.tracing.indices import NAN_IN_CLOSURE, NAN_IN_DATA, VARYING, Origins, is_test_for_gaps
from jaxlik.tracing.program import Program

_CUMULATIVE = {"cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"}


class _Marked(NamedTuple):
    value: Any
    bad: Any = None  # shaped like the value; None if no entry can be
    firm: Any = None  # where a value that depends on the parameters is the same whatever they are

    @property
    def mask(self) -> Any:
        return jnp.broadcast_to(False if self.bad is None else self.bad, jnp.shape(self.value))


class IndexCheck:
    """Whether any index of a program is bad, harmless or not. It computes little more than the indices.

    Attributes:
        reads: The positions of the arrays that it depends on.
        constant: Whether it depends on the closure alone.
    """

    def __init__(self, program: Program):
        def check(pieces: list[Any], consts: list[Any], arrays: list[Any]) -> Any:
            return _Screen(None).program(program, map(_Marked, consts), map(_Marked, (*pieces, *arrays)))[1]

        self._closed = jax.make_jaxpr(check)(*program.argument_shapes)
        read, pieces = jaxprs.pruned(self._closed)[1], len(program.pieces)
        self.reads = [at - pieces - len(program.consts) for at in read if at >= pieces + len(program.consts)]
        self.constant = not self.reads and all(at >= pieces for at in read)
        self.passed = False  # for one that is constant: whether it has been run, and found nothing

    def __call__(self, consts: Sequence[Any], pieces: Sequence[Any], arrays: Sequence[Any]) -> Any:
        return jaxprs.replay(self._closed, self._closed.consts, [*pieces, *consts, *arrays])[0]


def spoilt_terms(
    program: Program,
    consts: Sequence[Any],
    pieces: Sequence[Any],
    arrays: Sequence[Any],
    gaps: Collection[int] = (),
    kinds: Any = None,
) -> Any:
    """A mask shaped like the terms. `gaps` are the positions of the arrays that may hold NaN.

    `kinds` says for each kind of bad cell whether to heed it; by default all.
    """
    kinds = [True] * (NAN_IN_DATA + len(arrays)) if kinds is None else kinds

    def marked(array: Any, kind: int, has_gaps: bool) -> _Marked:
        return _Marked(array, jnp.isnan(array) & kinds[kind] if has_gaps else None)

    closure = [marked(const, NAN_IN_CLOSURE, at in program.consts_with_nan) for at, const in enumerate(consts)]
    data = [marked(array, NAN_IN_DATA + at, at in gaps) for at, array in enumerate(arrays)]
    return _Screen(kinds).program(program, closure, [*map(_Marked, pieces), *data])[0][0].mask


class _Screen(NamedTuple):
    kinds: Any  # None to keep no masks

    def program(self, program: Program, consts: Any, inputs: Any) -> tuple[list[_Marked], Any]:
        return self._run(program.origins, list(inputs), jnp.array(False), list(consts))

    def _run(self, flow: Origins, inputs: list[Any], seen: Any, consts: Any = None) -> tuple[list[_Marked], Any]:
        """The outputs, and whether a bad index has been `seen`."""

        def apply(eqn: JaxprEqn, inputs: list[Any]) -> Sequence[_Marked]:
            nonlocal seen
            cells = [_marked(value, not flow.of(atom) & VARYING) for value, atom in zip(inputs, eqn.invars)]
            values = [cell.value for cell in cells]
            if check := flow.checks.get(id(eqn)):
                at, found = check(values)
                seen = seen | jnp.any(_either(list(found.values())))
                if self.kinds is not None:
                    bad = _either([mask & self.kinds[kind] for kind, mask in found.items()])
                    cells[at] = cells[at]._replace(bad=cells[at].mask | bad)
            clean = all(cell.bad is None for cell in cells)
            if flow.inside(eqn) and (not clean or flow.has_checks(eqn)):
                outputs, seen = self._enter(flow, eqn, cells, seen)
                return outputs
            results = jaxprs.bind(eqn, values)
            masks = [None] * len(results) if clean or is_test_for_gaps(eqn) else _masks(eqn, cells, results)
            firm = None if self.kinds is None else _firm(eqn, cells)
            return [_Marked(result, mask, firm) for result, mask in zip(results, masks)]

        consts = getattr(flow.closed, "consts", ()) if consts is None else consts
        return list(map(_marked, jaxprs.replay(flow.closed, consts, inputs, apply=apply))), seen

    def _enter(self, flow: Origins, eqn: JaxprEqn, cells: list[_Marked], seen: Any) -> tuple[list[_Marked], Any]:
        name, inner = eqn.primitive.name, flow.inside(eqn)
        if name in jaxprs.CALLS:
            return run_inside(eqn, inner, self._run, cells, seen)

        def run(body: Any, inputs: list[Any], seen: Any) -> tuple[list[_Marked], Any]:
            outputs, seen = self._run(body, inputs, seen)
            return self._spelt_out(outputs), seen

        cells = self._spelt_out(cells)
        outputs, seen = run_inside(eqn, inner, run, cells, seen, lambda cell: cell.value)
        spread: list[Any] = [[cell.bad] for cell in outputs]
        if name == "cond" and flow.of(eqn.invars[0]) & VARYING:  # at other parameters it takes another branch
            for branch in filter(_is_safe_to_run, inner):
                others, seen = run(branch, cells[1:], seen)
                spread = [[*masks, cell.bad] for masks, cell in zip(spread, others)]
        if self.kinds is None or name == "scan":
            return outputs, seen
        test = cells[0]
        if name == "while":
            own = len(inner[1].jaxpr.invars) - len(outputs)
            (test,), _ = run(inner[1], [*cells[:own], *outputs], seen)
        return [_Marked(cell.value, _either(masks) | test.bad.any()) for cell, masks in zip(outputs, spread)], seen

    def _spelt_out(self, cells: list[_Marked]) -> list[_Marked]:
        """A loop needs the same pytree at every turn, and a `cond` from every branch."""
        return [_Marked(cell.value, None if self.kinds is None else cell.mask, None) for cell in cells]


def _is_safe_to_run(branch: Origins) -> bool:
    """When it is not the one chosen: its test may be there to guard an error, or a loop without end."""
    names = {eqn.primitive.name for eqn in jaxprs.all_equations(branch.jaxpr.eqns)}
    return not (branch.jaxpr.effects or any(name == "while" or "callback" in name for name in names))


def _masks(eqn: JaxprEqn, cells: list[_Marked], results: Sequence[Any]) -> Sequence[Any]:
    """Of the results. Only a `firm` input can mask another."""
    name, params, masks = eqn.primitive.name, eqn.params, [cell.mask for cell in cells]
    if name == "select_n" and cells[0].firm is not None:
        masked = cells[0].firm & (results[0] == results[0])  # to put NaN in its place is to pass a gap on
        return [masks[0] | jnp.where(masked, lax.select_n(cells[0].value, *masks[1:]), _either(masks))]
    if name in ("mul", "and", "or"):
        return [_either(masks) & ~(_decides(eqn, cells) & (results[0] == (name == "or")))]
    if name in jaxprs.ELEMENTWISE and jnp.ndim(results[0]) == max(map(jnp.ndim, masks)):
        return [_either(masks)]
    if name in jaxprs.MOVES:
        return jaxprs.bind(eqn, masks)
    if "axes" in params and name.startswith(("reduce_", "arg")):
        return [masks[0].any(axis=params["axes"])]
    if name in _CUMULATIVE:
        return [lax.cummax(masks[0].astype(jnp.int8), params["axis"], params["reverse"]) > 0]
    if name == "sort":
        keys = params["num_keys"]
        moved = lax.sort((*(cell.value for cell in cells[:keys]), *masks), params["dimension"], num_keys=keys)[keys:]
        return [_either([own, *moved[:keys]]) for own in moved]
    if name in ("dynamic_slice", "dynamic_update_slice"):
        arrays = 1 if name == "dynamic_slice" else 2
        (moved,) = jaxprs.bind(eqn, [*masks[:arrays], *(cell.value for cell in cells[arrays:])])
        return [moved | _either(masks[arrays:])]
    if name == "gather":
        clipped = {**params, "mode": lax.GatherScatterMode.CLIP, "fill_value": None}
        (moved,) = jaxprs.bind(eqn, [masks[0], cells[1].value], clipped)
        return [moved | _by_index(masks[1], moved.shape, params["dimension_numbers"].offset_dims)]
    if name.startswith("scatter"):
        idle = name == "scatter-add" and cells[2].firm is not None and cells[2].firm & (cells[2].value == 0)
        return [_scattered(eqn, cells[1].value, idle, *masks)]
    return _by_poison(eqn, cells, results)


def _decides(eqn: JaxprEqn, cells: list[_Marked]) -> Any:
    """Where one input alone fixes a product, an `and` or an `or`."""
    absorbing = eqn.primitive.name == "or"
    return _either([cell.firm & (cell.value == absorbing) & ~cell.mask for cell in cells if cell.firm is not None])


def _firm(eqn: JaxprEqn, cells: list[_Marked]) -> Any:
    """As in `seen & (mean > 0)`, where `seen` is false."""
    name = eqn.primitive.name
    if name in ("mul", "and", "or"):
        return _decides(eqn, cells)
    if name == "select_n" and cells[0].firm is not None:
        cases = [jnp.broadcast_to(False if c.firm is None else c.firm, jnp.shape(c.value)) for c in cells[1:]]
        return cells[0].firm & lax.select_n(cells[0].value, *cases)
    if name in ("not", "broadcast_in_dim") and isinstance(cells[0].firm, jax.Array):
        spelt_out = jnp.broadcast_to(cells[0].firm, cells[0].value.shape)
        return spelt_out if name == "not" else jaxprs.bind(eqn, [spelt_out])[0]
    return None


def _scattered(eqn: JaxprEqn, index: Any, idle: Any, operand: Any, of_index: Any, updates: Any) -> Any:
    """What a bad index would drop spoils the nearest place instead, unless it is `idle`: a zero to be added."""
    numbers = eqn.params["dimension_numbers"]
    misplaced = _by_index(of_index, updates.shape, numbers.update_window_dims) & jnp.logical_not(idle)
    combine: Any = lax.scatter if eqn.primitive.name == "scatter" else lax.scatter_max
    placed = combine(operand.astype(jnp.int8), index, updates.astype(jnp.int8), numbers, mode=eqn.params["mode"])
    return lax.scatter_max(placed, index, misplaced.astype(jnp.int8), numbers, mode="clip") > 0


def _by_index(mask: Any, shape: tuple[int, ...], window: Sequence[int]) -> Any:
    """The mask of a gather's or scatter's indices, for each entry that is moved."""
    return lax.broadcast_in_dim(mask.any(axis=-1), shape, [axis for axis in range(len(shape)) if axis not in window])


def _by_poison(eqn: JaxprEqn, cells: list[_Marked], results: Sequence[Any]) -> list[Any]:
    """For matrix algebra and all else: where NaN in the bad entries comes out. If none can, everywhere."""
    everywhere = _either([cell.bad.any() for cell in cells if cell.bad is not None and not _is_float(cell.value)])
    anywhere = _either([cell.bad.any() for cell in cells if cell.bad is not None])
    poisoned = [jnp.where(c.mask, jnp.nan, c.value) if _is_float(c.value) else c.value for c in cells]
    return [
        anywhere & jnp.isnan(again) | everywhere if _is_float(result) else jnp.broadcast_to(anywhere, result.shape)
        for result, again in zip(results, jaxprs.bind(eqn, poisoned))
    ]


def _marked(value: Any, firm: bool = False) -> _Marked:
    cell = value if isinstance(value, _Marked) else _Marked(value)
    return cell._replace(firm=True) if firm else cell


def _either(masks: Sequence[Any]) -> Any:
    return reduce(jnp.logical_or, masks, jnp.array(False))


def _is_float(value: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(value), jnp.inexact)
