"""What JAX's common primitives do to cells. A rule returns None for a case that it cannot do."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from bre_jax.engine.graph.cells import Layout, Shape, Value, grid_of
from bre_jax.engine.graph.nodes import Kind, Node

ELEMENTWISE = {
    *("abs", "add", "add_any", "div", "integer_pow", "max", "min", "mul", "neg", "rem", "sub"),
    *("ceil", "clamp", "exp", "floor", "log", "log1p", "round", "rsqrt", "sign", "sqrt", "square"),
    *("and", "eq", "ge", "gt", "is_finite", "le", "lt", "ne", "not", "or", "select_n", "xor"),
    *("bitcast_convert_type", "convert_element_type"),
    *("shift_left", "shift_right_arithmetic", "shift_right_logical"),
}
REDUCTIONS = {
    "reduce_and": lax.bitwise_and,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_or": lax.bitwise_or,
    "reduce_sum": lax.add,
}
REARRANGING = {
    *("broadcast_in_dim", "concatenate", "pad", "reshape", "slice", "squeeze"),
    *("split", "stack", "transpose", "unstack"),
}
_IGNORING_NAN: dict[Any, Any] = {
    lax.max: lambda x, y: lax.select(x > y, x, y),
    lax.min: lambda x, y: lax.select(x < y, x, y),
}
_LARGE = 128  # cells; an array with more is not taken apart just to be reduced or indexed


class Rules:
    """Makes the nodes of one graph. Equal operations on equal cells give one node."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._made: dict[Any, Node] = {}

    def apply(self, equation: Any, inputs: list[Value]) -> list[Any]:
        """The cells of each of the equation's results, or None for each."""
        results = len(equation.outvars)
        if equation.primitive.name == "unstack":
            cells = self._to_cut(inputs[0], equation.outvars[0].aval.shape)
            if cells is not None:
                axis = equation.params["axis"]
                return [each.squeeze(axis) for each in np.split(cells, results, axis)]
        if equation.primitive.name == "split":
            axis, sizes = equation.params["axis"], equation.params["sizes"]
            if inputs[0].aval.shape[axis] < self._layout.long:
                return np.split(self._layout.cells(inputs[0]), np.cumsum(sizes)[:-1], axis)
        return [self._one_result(equation, inputs)] if results == 1 else [None] * results

    def _one_result(self, equation: Any, inputs: list[Value]) -> np.ndarray | None:
        """Arithmetic that all lanes share is left whole."""
        name, params, aval = equation.primitive.name, equation.params, equation.outvars[0].aval
        laned = any(value.laned for value in inputs)
        if name == "iota":
            return self._iota(aval, params["dimension"])
        if name == "bitcast_convert_type" and aval.shape != inputs[0].aval.shape:
            return None
        if name in ELEMENTWISE and (laned or all(map(_is_constant, inputs))):
            cells = map(self._layout.cells, inputs)
            function = lax.add if name == "add_any" else _bound(equation.primitive, **params)
            return self._map(function, aval.dtype, *cells)
        if not inputs:
            return None
        if name == "dynamic_update_slice":
            return self._update(*inputs) if laned else None
        is_large = inputs[0].cells is None and self._count(inputs[0]) > _LARGE
        if name in REDUCTIONS or name == "dynamic_slice":
            rule = self._reduce if name in REDUCTIONS else self._index
            return rule(equation, *inputs) if laned and not is_large else None
        return None if is_large and not laned else self._rearrange(equation, inputs)

    def constant(self, number: Any, dtype: Any) -> Node:
        array = np.array(number, dtype)
        node = Node(Kind.CONSTANT, lambda: array, (), array.dtype)
        return self._made.setdefault((array.dtype, array.tobytes()), node)

    def _rearrange(self, equation: Any, inputs: list[Value]) -> np.ndarray | None:
        name, params, layout = equation.primitive.name, equation.params, self._layout
        old, new = inputs[0].aval.shape, equation.outvars[0].aval.shape
        if name == "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], layout.grid(old), strict=True))
            placed = layout.cells(inputs[0]).reshape([sizes.get(i, 1) for i in range(len(new))])
            return np.broadcast_to(placed, layout.grid(new))
        if name == "transpose":
            return layout.cells(inputs[0]).transpose(params["permutation"])
        if name == "slice" and (cells := self._to_cut(inputs[0], new)) is not None:
            strides = params["strides"] or [1] * len(old)
            slices = map(slice, params["start_indices"], params["limit_indices"], strides)
            return grid_of(cells[tuple(slices)], layout.grid(new))
        if name == "pad":
            return self._padded(params["padding_config"], new, *inputs)
        if any(layout.row(value.aval.shape)[0] != layout.row(new)[0] for value in inputs):
            return None  # rows would be cut or joined
        if name == "concatenate":
            return np.concatenate(list(map(layout.cells, inputs)), params["dimension"])
        if name == "stack" and len(inputs) < layout.long:
            return np.stack(list(map(layout.cells, inputs)), params["axis"])
        is_reshape = name == "squeeze" or (name == "reshape" and params["dimensions"] is None)
        if is_reshape and layout.row(old) == layout.row(new):
            return layout.cells(inputs[0]).reshape(layout.grid(new))
        return None

    def _padded(self, config: Any, shape: Shape, value: Value, filler: Value) -> np.ndarray | None:
        """At the ends of axes that are taken apart."""
        for (before, after, between), size in zip(config, shape, strict=True):
            if between or min(before, after) < 0 or (before + after and size >= self._layout.long):
                return None
        old = self._layout.cells(value)
        cells = np.full(self._layout.grid(shape), self._layout.cells(filler).item())
        firsts = np.array([before for before, _, _ in config], int)
        cells[tuple(map(slice, firsts, firsts + old.shape))] = old
        return cells

    def _to_cut(self, value: Value, shape: Shape) -> np.ndarray | None:
        """The cells from which to take a part of this shape. A short row may be taken apart."""
        old, new = self._layout.row(value.aval.shape)[0], self._layout.row(shape)[0]
        if old == new:
            return self._layout.cells(value)
        if new or value.aval.size > _LARGE:
            return None
        finer = dataclasses.replace(self._layout, long=old + 1)
        return finer.cells(Value(value.aval, value.laned, self._layout.whole(value)))

    def _iota(self, aval: Any, axis: int) -> np.ndarray:
        size, grid = aval.shape[axis], self._layout.grid(aval.shape)
        if size >= self._layout.long:
            shape = self._layout.shape(size, 1)
            function = functools.partial(lax.broadcasted_iota, aval.dtype, shape, shape.index(size))
            return np.full(grid, Node(Kind.CONSTANT, function, (), aval.dtype, size))
        numbers = grid_of([self.constant(i, aval.dtype) for i in range(size)], (size,))
        return numbers[np.indices(grid)[axis]]

    def _reduce(self, equation: Any, operand: Value) -> np.ndarray:
        cells, dtype, axes = (
            self._layout.cells(operand),
            operand.aval.dtype,
            equation.params["axes"],
        )

        def reduce_rows(rows: Array) -> Array:
            # LLVM vectorises a reduction of bytes, but not one of booleans.
            rows = rows.astype(np.uint8) if dtype.kind == "b" else rows
            return equation.primitive.bind(rows, **equation.params | {"axes": (1,)}).astype(dtype)

        combine, shape = REDUCTIONS[equation.primitive.name], operand.aval.shape
        for axis in axes:
            if shape[axis] < self._layout.long:
                cells = self._combine(combine, dtype, np.split(cells, shape[axis], axis))
            elif self._layout.across:
                terms = [self._elements(shape[axis], row) for row in cells.flat]
                grids = [grid_of(each, cells.shape) for each in zip(*terms, strict=True)]
                cells = self._combine(combine, dtype, grids)
            else:
                cells = self._along_rows(reduce_rows, operand.aval, cells)
        return cells.squeeze(axes)

    def _elements(self, length: int, row: Node) -> list[Node]:
        """A row's elements as cells, where the lanes come last."""
        if not row.length:
            return [row] * length
        row = self._whole(row) if row.is_inlined else row
        return [self._node(Kind.VIEW, _element(i), (row,), row.dtype) for i in range(length)]

    def _gathered(self, row: Node, index: Node) -> Node:
        """The same for one element. It is a cell, so that many such share a kernel."""
        if not row.length:
            return row
        arguments = self._whole(row) if row.is_inlined else row, self._whole(index)
        view = self._node(Kind.VIEW, _element_of_columns, arguments, row.dtype)
        return self._node(Kind.CELL, _same, (view,), row.dtype)

    def _whole(self, cell: Node) -> Node:
        """As an array in memory."""
        return self._node(Kind.OPAQUE, _same, (cell,), cell.dtype, cell.length)

    def _combine(self, combine: Any, dtype: Any, terms: list[np.ndarray]) -> np.ndarray:
        if dtype.kind != "f" or combine not in _IGNORING_NAN:
            return self._fold(combine, dtype, terms)
        # Passing NaN on makes five instructions of one, so that is done once, on the side.
        is_nan = self._fold(lax.bitwise_or, bool, [self._map(lax.ne, bool, x, x) for x in terms])
        result = self._fold(_IGNORING_NAN[combine], dtype, terms)
        return self._map(lax.select, dtype, is_nan, self.constant(np.nan, dtype), result)

    def _fold(self, combine: Any, dtype: Any, terms: list[np.ndarray]) -> np.ndarray:
        if len(terms) > 5:  # halves can be worked on at once, and a chain cannot
            half = len(terms) // 2
            terms = [self._fold(combine, dtype, part) for part in (terms[:half], terms[half:])]
        return functools.reduce(functools.partial(self._map, combine, dtype), terms)

    def _index(self, equation: Any, operand: Value, *starts: Value) -> np.ndarray | None:
        """A `dynamic_slice` that takes one element of each axis, or all."""
        shape, sizes = operand.aval.shape, equation.params["slice_sizes"]
        if any(size not in (1, full) for size, full in zip(sizes, shape, strict=True)):
            return None
        cells = self._layout.cells(operand)
        for axis in np.flatnonzero(np.less(sizes, shape)):
            index = self._layout.cells(starts[axis]).item()
            if shape[axis] >= self._layout.long:
                if self._layout.across:
                    cells = grid_of([self._gathered(row, index) for row in cells.flat], cells.shape)
                else:
                    cells = self._along_rows(_element_of_rows, operand.aval, cells, index)
                continue
            cells, *later = np.split(cells, shape[axis], axis)
            for place, option in enumerate(later, 1):
                reached = self._map(lax.ge, bool, index, self.constant(place, index.dtype))
                cells = self._map(lax.select, operand.aval.dtype, reached, option, cells)
        return cells

    def _update(self, operand: Value, update: Value, *starts: Value) -> np.ndarray | None:
        """A `dynamic_update_slice` of one element of a vector, as the derivative of `pick` is."""
        if operand.aval.ndim != 1 or update.aval.size != 1 or self._count(operand) > _LARGE:
            return None
        old, new, index = (self._layout.cells(x) for x in (operand, update, starts[0]))
        kind, last = starts[0].aval.dtype, operand.aval.size - 1
        index = self._map(lax.clamp, kind, self.constant(0, kind), index, self.constant(last, kind))
        places = self._iota(jax.ShapeDtypeStruct(operand.aval.shape, kind), 0)
        is_updated = self._map(lax.eq, bool, places, index)
        return self._map(lax.select, operand.aval.dtype, is_updated, new, old)

    def _along_rows(self, function: Any, aval: Any, cells: np.ndarray, *others: Node) -> np.ndarray:
        def on_rows(cell: Array, *arrays: Array) -> Array:
            rows = self._layout.broadcast(self._layout.row(aval.shape)[0], cell)
            return function(rows, *arrays)

        nodes = [
            self._made.setdefault(
                (function, cell, *others), Node(Kind.OPAQUE, on_rows, (cell, *others), aval.dtype)
            )
            for cell in cells.flat
        ]
        return grid_of(nodes, cells.shape)

    def _node(self, kind: Kind, function: Any, arguments: Any, dtype: Any, length: int = 0) -> Node:
        node = Node(kind, function, arguments, np.dtype(dtype), length)
        return self._made.setdefault((function, arguments), node)

    def _map(self, function: Callable[..., Array], dtype: Any, *grids: Any) -> np.ndarray:
        """An elementwise function of grids of cells, which broadcast."""
        zero = self.constant(0, dtype)

        def cell(*arguments: Node) -> Node:
            if function is _bound(lax.select_n_p) and len(set(arguments[1:])) == 1:
                return arguments[1]
            terms = [x for x in arguments if x is not zero]
            if len(terms) == 1 and function is lax.add:  # derivatives are full of such sums
                return terms[0]
            is_constant = all(x.kind is Kind.CONSTANT for x in arguments)
            kind = Kind.CONSTANT if is_constant else Kind.CELL
            return self._node(kind, function, arguments, dtype, max(x.length for x in arguments))

        return np.asarray(np.frompyfunc(cell, len(grids), 1)(*grids))

    def _count(self, value: Value) -> int:
        return math.prod(self._layout.grid(value.aval.shape))


def _is_constant(value: Value) -> bool:
    return value.cells is not None and all(x.kind is Kind.CONSTANT for x in value.cells.flat)


@functools.cache
def _bound(primitive: Any, **params: Any) -> Callable[..., Array]:
    return functools.partial(primitive.bind, **params)


_element_of_rows = jax.vmap(
    functools.partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
)


def _element_of_columns(columns: Array, index: Array) -> Array:
    """XLA emits a gather in a kernel that it is handed only in this form, its own simplest."""
    length, lanes = columns.shape
    index = lax.broadcast_in_dim(index, (lanes,), range(index.ndim)).astype(np.int32)
    places = lax.clamp(np.int32(0), index, np.int32(length - 1)) * lanes + lax.iota(np.int32, lanes)
    form = lax.GatherDimensionNumbers((1,), (), (0,))
    mode = lax.GatherScatterMode.PROMISE_IN_BOUNDS
    return lax.gather(columns.ravel(), places[:, None], form, (1,), mode=mode).ravel()


@functools.cache
def _element(index: int) -> Callable[..., Array]:
    return functools.partial(lax.index_in_dim, index=index, keepdims=False)


def _same(array: Array) -> Array:
    return array
