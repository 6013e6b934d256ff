"""`vmap` with the lanes on the last axis of every intermediate array.

`jax.vmap` moves the batch axis to the front, which leaves a CPU's vector units to loop over five
or six arms. With the lanes last, they work on consecutive lanes. `lanewise` traces the function
for one lane and replays it on all, with a rule of its own for the common operations and `vmap`
for the rest. It changes the speed and nothing else.
"""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core

_ELEMENTWISE = {
    *("abs", "add", "div", "integer_pow", "max", "min", "mul", "neg", "rem", "square", "sub"),
    *("ceil", "clamp", "erf_inv", "exp", "floor", "log", "log1p", "rsqrt", "sign", "sqrt"),
    *("and", "eq", "ge", "gt", "is_finite", "le", "lt", "ne", "not", "or", "select_n", "xor"),
    *("convert_element_type", "shift_left", "shift_right_arithmetic", "shift_right_logical"),
}
_REDUCTIONS = {"reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_sum"}
# These name the axes that they work on, so one more axis at the end does not disturb them.
_AXISWISE = _REDUCTIONS | {"concatenate", "squeeze", "stack"}
_COSTLY = {"div", "exp", "log", "log1p", "sqrt"}  # XLA stores these of its own accord
_FUSED = (_ELEMENTWISE - _COSTLY) | {"broadcast_in_dim", "reshape", "slice", "squeeze"}
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


# XLA repeats a chain of cheap operations in each of its users, and for every element that the
# result is broadcast to. Past this many operations in all, storing the result is faster.
_MOST_REPEATED = 24


class _Value(NamedTuple):
    array: Any
    laned: bool  # if not, all lanes share it
    chain: int = 0  # how many elementwise operations XLA would fuse into a user

    def spread(self, shape: Sequence[int], lanes: int, axes: Any = None) -> Array:
        """The value broadcast to `shape`, with an axis of lanes after that."""
        axes = range(jnp.ndim(self.array) - self.laned) if axes is None else axes
        axes = [*axes, len(shape)] if self.laned else list(axes)
        return lax.broadcast_in_dim(self.array, (*shape, lanes), axes)

    def stored_for(self, repeats: int) -> "_Value":
        """The value, computed once if that is faster than computing it `repeats` times."""
        if self.chain * (repeats - 1) <= _MOST_REPEATED:
            return self
        # A reduction stops the fusion. So would optimization_barrier, but not on jax 0.10.
        return _Value(lax.broadcast(self.array, (2,)).max(axis=0), True)


def lanewise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Equivalent to `jax.vmap(function, in_axes=-1, out_axes=-1)`, but not differentiable."""

    def mapped(*args: Any) -> Any:
        leaves = jax.tree.leaves(args)
        lanes = leaves[0].shape[-1]
        one_lane = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), args)
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*one_lane)
        values = _replay(program, [_Value(leaf, True) for leaf in leaves], lanes)
        shapes, structure = jax.tree.flatten(shapes)
        pairs = zip(values, shapes, strict=True)
        return jax.tree.unflatten(structure, [value.spread(x.shape, lanes) for value, x in pairs])

    return mapped


def _replay(program: Any, inputs: list[_Value], lanes: int) -> list[_Value]:
    jaxpr = program.jaxpr
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known.update(zip(jaxpr.constvars, (_Value(c, False) for c in program.consts), strict=True))

    users = collections.Counter(id(v) for equation in jaxpr.eqns for v in equation.invars)

    def read(variable: Any) -> _Value:
        is_literal = isinstance(variable, core.Literal)
        return _Value(variable.val, False) if is_literal else known[variable]

    for equation in jaxpr.eqns:
        outputs = _apply(equation, [read(variable) for variable in equation.invars], lanes)
        for variable, value in zip(equation.outvars, outputs, strict=True):
            # Sharing a scalar is nearly free. A whole array would have to go through memory.
            known[variable] = value.stored_for(
                users[id(variable)] if variable.aval.size == 1 else 1
            )
    return [read(variable) for variable in jaxpr.outvars]


def _apply(equation: Any, inputs: list[_Value], lanes: int) -> list[_Value]:
    primitive, params = equation.primitive, equation.params
    if primitive.name in _CALLS:
        return _replay(params[_CALLS[primitive.name]], inputs, lanes)
    if primitive.name == "scan":
        return _scan(params, inputs, lanes)
    bind = functools.partial(primitive.bind, **params)
    laned, chain = any(value.laned for value in inputs), 0
    if laned and _fuses(equation):
        size = equation.outvars[0].aval.size * lanes
        inputs = [value.stored_for(size // max(jnp.size(value.array), 1)) for value in inputs]
        chain = sum(value.chain for value in inputs) + (primitive.name in _ELEMENTWISE)
    result = _by_rule(equation, bind, inputs, lanes) if laned else bind(*(v.array for v in inputs))
    if result is None:
        axes = [-1 if value.laned else None for value in inputs]
        result = jax.vmap(bind, axes, -1)(*(value.array for value in inputs))
    return [_Value(x, laned, chain) for x in (result if primitive.multiple_results else [result])]


def _scan(params: dict[str, Any], inputs: list[_Value], lanes: int) -> list[_Value]:
    body, first, count = params["jaxpr"], params["num_consts"], params["num_carry"]
    constants = [value._replace(chain=0) for value in inputs[:first]]
    start = [
        v.spread(x.shape, lanes)
        for v, x in list(zip(inputs, body.in_avals, strict=False))[first:][:count]
    ]
    slices = inputs[first + count :]

    def step(carry: list[Array], xs: list[Array]) -> tuple[list[Array], list[Array]]:
        values = [_Value(x, True) for x in carry] + [
            _Value(x, v.laned) for x, v in zip(xs, slices, strict=False)
        ]
        values = _replay(body, constants + values, lanes)
        outputs = [v.spread(x.shape, lanes) for v, x in zip(values, body.out_avals, strict=False)]
        return outputs[:count], outputs[count:]

    options = {name: params[name] for name in ("length", "reverse", "unroll")}
    carry, stacked = lax.scan(step, start, [value.array for value in slices], **options)
    return [_Value(x, True) for x in carry + stacked]


def _fuses(equation: Any) -> bool:
    if equation.primitive.name in _REDUCTIONS:  # one over a single element is dropped
        return equation.invars[0].aval.size == equation.outvars[0].aval.size
    return equation.primitive.name in _FUSED


def _by_rule(equation: Any, bind: Callable[..., Any], inputs: list[_Value], lanes: int) -> Any:
    """The equation's result on all lanes, or None if there is no rule for it."""
    name, params = equation.primitive.name, equation.params
    shape = equation.outvars[0].aval.shape if equation.outvars else ()
    operand = inputs[0].array
    if name in _ELEMENTWISE:
        return bind(*(value.spread(shape, lanes) for value in inputs))
    if name in _AXISWISE:
        pairs = zip(inputs, equation.invars, strict=True)
        return bind(*(value.spread(variable.aval.shape, lanes) for value, variable in pairs))
    if name == "broadcast_in_dim":
        return inputs[0].spread(shape, lanes, params["broadcast_dimensions"])
    if name == "slice":
        starts, limits = (*params["start_indices"], 0), (*params["limit_indices"], lanes)
        return lax.slice(operand, starts, limits, params["strides"] and (*params["strides"], 1))
    if name == "transpose":
        return lax.transpose(operand, (*params["permutation"], len(shape)))
    if name == "reshape" and params["dimensions"] is None:
        return operand.reshape(*shape, lanes)
    return None
