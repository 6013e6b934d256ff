"""Replays a traced function on cells, with `vmap` for whatever has no rule here."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core

from bre_jax.engine.cpu.cells import Layout, Value, grid_of
from bre_jax.engine.cpu.graph import Kind, Node

import os

_MOST_OPERATIONS = int(os.environ.get("MO", 3000))  # each takes about half a millisecond to compile
_LARGE = 128  # elements; to reduce or index more than that, a whole array is left whole

_ELEMENTWISE = {
    *("abs", "add", "div", "integer_pow", "max", "min", "mul", "neg", "rem", "square", "sub"),
    *("ceil", "clamp", "exp", "floor", "log", "log1p", "rsqrt", "sign", "sqrt"),
    *("and", "eq", "ge", "gt", "is_finite", "le", "lt", "ne", "not", "or", "select_n", "xor"),
    *("convert_element_type", "shift_left", "shift_right_arithmetic", "shift_right_logical"),
}
_REDUCTIONS = {
    "reduce_and": lax.bitwise_and,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_or": lax.bitwise_or,
    "reduce_sum": lax.add,
}
_PLAINLY = {
    lax.max: lambda x, y: lax.select(x > y, x, y),
    lax.min: lambda x, y: lax.select(x < y, x, y),
}
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def layout_for(program: Any, lanes: int) -> Layout:
    """The layout that takes the most axes apart and still compiles in a few seconds."""
    shapes = list(_computed_shapes(program.jaxpr))
    sizes = {size for shape in shapes for size in shape if size > 1} | {2, math.inf}
    layouts = [Layout(lanes, long) for long in sorted(sizes, reverse=True)]
    cost = lambda layout: sum(math.prod(layout.grid(shape)) for shape in shapes)  # noqa: E731
    return next((layout for layout in layouts if cost(layout) <= _MOST_OPERATIONS), layouts[-1])


def _computed_shapes(jaxpr: Any) -> Iterator[tuple[int, ...]]:
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name in _CALLS:
            yield from _computed_shapes(equation.params[_CALLS[name]].jaxpr)
        elif name in _ELEMENTWISE or name in _REDUCTIONS or name == "dynamic_slice":
            yield max((v.aval.shape for v in equation.invars), key=math.prod)


class Unroller:
    """Builds the graph. `known` holds the arrays of its nodes that are at hand already."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.known: dict[Node, Any] = {}
        self._made: dict[Any, Node] = {}

    def given(self, array: Any, aval: Any, laned: bool) -> Value:
        node = Node(Kind.OPAQUE, lambda: jnp.asarray(array, aval.dtype))
        self.known[node] = array
        return Value(aval, laned, node)

    def replay(self, program: Any, inputs: list[Value]) -> list[Value]:
        jaxpr = program.jaxpr
        values = dict(zip(jaxpr.invars, inputs, strict=True))
        for variable, array in zip(jaxpr.constvars, program.consts, strict=True):
            values[variable] = self.given(array, variable.aval, False)

        def read(variable: Any) -> Value:
            if not isinstance(variable, core.Literal):
                return values[variable]
            value = self.given(variable.val, variable.aval, False)
            if not variable.aval.shape:
                value.cells = grid_of(self._constant(variable.val, variable.aval.dtype), ())
            return value

        for equation in jaxpr.eqns:
            outputs = self._apply(equation, list(map(read, equation.invars)))
            values.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, inputs: list[Value]) -> list[Value]:
        primitive, params, layout = equation.primitive, equation.params, self.layout
        if primitive.name in _CALLS:
            return self.replay(params[_CALLS[primitive.name]], inputs)
        avals = [variable.aval for variable in equation.outvars]

        def bind(*arrays: Any) -> list[Array]:
            result = primitive.bind(*arrays, **params)
            return result if primitive.multiple_results else [result]

        laned = any(value.laned for value in inputs)
        if laned:
            results = [Value(aval, True) for aval in avals]
        else:
            arrays = bind(*(self.known[layout.whole(value)] for value in inputs))
            results = [self.given(*pair, False) for pair in zip(arrays, avals, strict=True)]
        if len(avals) == 1 and all(layout.has_cells(value.aval) for value in inputs + results):
            results[0].cells = self._by_rule(equation, inputs, laned)
        if laned and all(value.cells is None for value in results):
            whole = layout.mapped(bind, inputs)
            for index, value in enumerate(results):
                value.whole = Node(Kind.OPAQUE, operator.itemgetter(index), (whole,))
        return results

    def _by_rule(self, equation: Any, inputs: list[Value], laned: bool) -> Any:
        """The result's cells, or None if there is no rule for it."""
        primitive, params, aval = equation.primitive, equation.params, equation.outvars[0].aval
        name, layout, grid = primitive.name, self.layout, self.layout.grid(aval.shape)
        if name == "iota":
            return self._iota(aval, params["dimension"])
        if name in _ELEMENTWISE and (laned or all(map(_is_constant, inputs))):
            function = _bound(primitive, **params)
            return self._map(function, aval.dtype, *map(layout.cells, inputs))
        if not inputs or (not laned and inputs[0].cells is None and inputs[0].aval.size > _LARGE):
            return None
        operand, shape = inputs[0], inputs[0].aval.shape
        if name in _REDUCTIONS or name == "dynamic_slice":
            if not laned or (operand.cells is None and math.prod(layout.grid(shape)) > _LARGE):
                return None
            rule = self._index if name == "dynamic_slice" else self._reduce
            return rule(equation, *inputs)
        if name == "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], layout.grid(shape), strict=True))
            placed = layout.cells(operand).reshape([sizes.get(i, 1) for i in range(len(grid))])
            return np.broadcast_to(placed, grid)
        if name == "transpose":
            return layout.cells(operand).transpose(params["permutation"])
        # The rest would mix up the elements of a row.
        if any(layout.row(value.aval.shape)[0] != layout.row(aval.shape)[0] for value in inputs):
            return None
        if name == "slice":
            bounds = params["start_indices"], params["limit_indices"]
            slices = map(slice, *bounds, params["strides"] or [1] * len(shape))
            return grid_of(layout.cells(operand)[tuple(slices)], grid)
        if name == "concatenate":
            return np.concatenate(list(map(layout.cells, inputs)), params["dimension"])
        if name == "stack":
            return np.stack(list(map(layout.cells, inputs)), params["axis"])
        is_reshape = name == "squeeze" or (name == "reshape" and params["dimensions"] is None)
        if is_reshape and layout.row(shape) == layout.row(aval.shape):
            return layout.cells(operand).reshape(grid)
        return None

    def _iota(self, aval: Any, axis: int) -> np.ndarray:
        size, grid = aval.shape[axis], self.layout.grid(aval.shape)
        if size >= self.layout.long:
            function = functools.partial(lax.broadcasted_iota, aval.dtype, (1, size), 1)
            return np.full(grid, Node(Kind.CONSTANT, function, (), aval.dtype, size))
        numbers = grid_of([self._constant(i, aval.dtype) for i in range(size)], (size,))
        return numbers[np.indices(grid)[axis]]

    def _reduce(self, equation: Any, operand: Value) -> np.ndarray:
        cells, dtype = self.layout.cells(operand), operand.aval.dtype
        combine = _REDUCTIONS[equation.primitive.name]
        for axis in equation.params["axes"]:
            if operand.aval.shape[axis] >= self.layout.long:
                reduce = _bound(equation.primitive, **equation.params | {"axes": (1,)})
                reduce = _on_bytes(reduce) if dtype == bool else reduce
                cells = self._along_rows(reduce, operand.aval, cells)
            else:
                cells = self._combine(combine, dtype, np.split(cells, cells.shape[axis], axis))
        return cells.squeeze(equation.params["axes"])

    def _combine(self, combine: Any, dtype: Any, terms: list[np.ndarray]) -> np.ndarray:
        if dtype.kind != "f" or combine not in _PLAINLY:
            return self._fold(combine, dtype, terms)
        # Passing NaN on makes five instructions of one, so that is done once, on the side.
        is_nan = self._fold(lax.bitwise_or, bool, [self._map(lax.ne, bool, x, x) for x in terms])
        result = self._fold(_PLAINLY[combine], dtype, terms)
        return self._map(lax.select, dtype, is_nan, self._constant(np.nan, dtype), result)

    def _fold(self, combine: Any, dtype: Any, terms: list[np.ndarray]) -> np.ndarray:
        if len(terms) > 5:  # halves can be worked on at once, and a chain cannot
            half = len(terms) // 2
            terms = [self._fold(combine, dtype, part) for part in (terms[:half], terms[half:])]
        return functools.reduce(functools.partial(self._map, combine, dtype), terms)

    def _index(self, equation: Any, operand: Value, *starts: Value) -> np.ndarray | None:
        """A `dynamic_slice` that takes one element of an axis, or all."""
        shape, sizes = operand.aval.shape, equation.params["slice_sizes"]
        if any(size not in (1, full) for size, full in zip(sizes, shape, strict=True)):
            return None
        cells = self.layout.cells(operand)
        for axis in np.flatnonzero(np.less(sizes, shape)):
            index = self.layout.cells(starts[axis])
            if shape[axis] >= self.layout.long:
                cells = self._along_rows(_element_of_rows, operand.aval, cells, index.item())
                continue
            cells, *later = np.split(cells, shape[axis], axis)
            for place, option in enumerate(later, 1):
                reached = self._map(lax.ge, bool, index, self._constant(place, index.item().dtype))
                cells = self._map(lax.select, operand.aval.dtype, reached, option, cells)
        return cells

    def _along_rows(self, function: Any, aval: Any, cells: np.ndarray, *others: Node) -> np.ndarray:
        def on_row(cell: Array, *arrays: Array) -> Array:
            return function(self.layout.as_row(self.layout.row(aval.shape)[0], cell), *arrays)

        nodes = [Node(Kind.OPAQUE, on_row, (cell, *others), aval.dtype) for cell in cells.flat]
        return grid_of(nodes, cells.shape)

    def _map(self, function: Callable[..., Array], dtype: Any, *grids: Any) -> np.ndarray:
        """An elementwise function of cells. Equal calls give one node."""

        def cell(*arguments: Node) -> Node:
            if (function, arguments) not in self._made:
                is_constant = all(x.kind is Kind.CONSTANT for x in arguments)
                kind, length = (
                    Kind.CONSTANT if is_constant else Kind.CELL,
                    max(x.length for x in arguments),
                )
                node = Node(kind, function, arguments, np.dtype(dtype), length)
                self._made[function, arguments] = node
            return self._made[function, arguments]

        return np.asarray(np.frompyfunc(cell, len(grids), 1)(*grids))

    def _constant(self, number: Any, dtype: Any) -> Node:
        array = np.array(number, dtype)
        node = Node(Kind.CONSTANT, lambda: array, (), array.dtype)
        return self._made.setdefault((array.dtype, array.tobytes()), node)


def _on_bytes(reduce: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """LLVM vectorises a reduction of bytes, but not one of booleans."""
    return lambda row: reduce(row.astype(np.uint8)).astype(bool)


def _is_constant(value: Value) -> bool:
    return value.cells is not None and all(x.kind is Kind.CONSTANT for x in value.cells.flat)


@functools.cache
def _bound(primitive: Any, **params: Any) -> Callable[..., Array]:
    return functools.partial(primitive.bind, **params)


_element_of_rows = jax.vmap(
    functools.partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
)
