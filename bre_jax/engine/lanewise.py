"""`vmap` with the lanes on the last axis of every intermediate array.

`jax.vmap` moves the batch axis to the front, which leaves a CPU's vector units to loop over five
or six arms. With the lanes last, they work on consecutive lanes. `lanewise` traces the function
for one lane and replays it on all, with a rule of its own for the common operations and `vmap`
for the rest. It changes the speed and nothing else.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core

_ELEMENTWISE = frozenset(
    """abs add and bitcast_convert_type ceil clamp convert_element_type div eq erf_inv exp floor ge
    gt integer_pow is_finite le log log1p lt max min mul ne neg not or rem rsqrt select_n
    shift_left shift_right_arithmetic shift_right_logical sign sqrt square sub xor""".split()
)
# These name the axes that they work on, so one more axis at the end does not disturb them.
_AXISWISE = frozenset(
    "concatenate reduce_and reduce_max reduce_min reduce_or reduce_sum squeeze".split()
)
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


class _Value(NamedTuple):
    array: Any
    laned: bool  # if not, all lanes share it

    def spread(self, shape: Sequence[int], lanes: int) -> Array:
        """The value broadcast to `shape`, with an axis of lanes after that."""
        rank = jnp.ndim(self.array) - self.laned
        axes = [*range(rank), *([len(shape)] if self.laned else [])]
        return lax.broadcast_in_dim(self.array, (*shape, lanes), axes)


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
        return structure.unflatten(value.spread(like.shape, lanes) for value, like in pairs)

    return mapped


def _replay(program: Any, inputs: list[_Value], lanes: int) -> list[_Value]:
    jaxpr = program.jaxpr
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known.update(zip(jaxpr.constvars, (_Value(c, False) for c in program.consts), strict=True))

    def read(variable: Any) -> _Value:
        is_literal = isinstance(variable, core.Literal)
        return _Value(variable.val, False) if is_literal else known[variable]

    for equation in jaxpr.eqns:
        outputs = _apply(equation, [read(variable) for variable in equation.invars], lanes)
        known.update(zip(equation.outvars, outputs, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _apply(equation: Any, inputs: list[_Value], lanes: int) -> list[_Value]:
    primitive, params = equation.primitive, equation.params
    if primitive.name in _CALLS:
        return _replay(params[_CALLS[primitive.name]], inputs, lanes)
    bind = functools.partial(primitive.bind, **params)
    laned = any(value.laned for value in inputs)
    result = _by_rule(equation, bind, inputs, lanes) if laned else bind(*(v.array for v in inputs))
    if result is None:
        axes = [-1 if value.laned else None for value in inputs]
        result = jax.vmap(bind, axes, -1)(*(value.array for value in inputs))
    return [_Value(x, laned) for x in (result if primitive.multiple_results else [result])]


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
        axes = (*params["broadcast_dimensions"], len(shape))
        return lax.broadcast_in_dim(operand, (*shape, lanes), axes)
    if name == "reshape" and params["dimensions"] is None:
        return operand.reshape(*shape, lanes)
    return None
