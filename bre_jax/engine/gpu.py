"""The graph's back end for a GPU, where a tick's time goes to launching kernels and moving state.

Each thread takes one lane. XLA fuses operations of one shape by itself, so this is plain JAX, and
runs on a CPU too. `benchmarks/kernels.py` shows the kernels that XLA makes of it for an H100.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr

from bre_jax.base.types import PyTree
from bre_jax.engine.graph.backend import Backend, Step
from bre_jax.engine.graph.elements import Layout, Shape
from bre_jax.engine.graph.nodes import Kind, Node, ancestors, cut, dependents, spread, users_of
from bre_jax.engine.graph.unroll import layout_for
from bre_jax.numerics.randomness import as_key

_MOST_ELEMENTS = 8000  # that one tick may compute, before equal ones are merged
# Larger kernels run out of registers, and XLA's time to fuse one grows as the square of its size.
_KERNEL_SIZE = 2000
# A later kernel recomputes a value that is at most this many operations deep, since reading it from
# memory would be no faster.
_SHALLOW = 16


@dataclasses.dataclass(frozen=True)
class Gpu(Backend):
    """The back end for a GPU.

    Attributes:
        together: how many ticks XLA may fuse. Two move a third less state than one, but compile far
            more slowly.
    """

    together: int = 1

    def layout(self, program: ClosedJaxpr, lanes: int) -> Layout | None:
        return layout_for(program, lanes, _MOST_ELEMENTS)

    def split(self, layout: Layout, shape: Shape, array: Array) -> list[Array]:
        return [layout.take(index, shape, True, array) for index in np.ndindex(layout.grid(shape))]

    def prepare(
        self, goals: list[Node], inputs: Sequence[Node], layout: Layout
    ) -> Callable[[Sequence[Array]], list[Array]]:
        ends = [Node(Kind.OPAQUE, lambda array: array, (goal,)) for goal in goals]
        nodes = ancestors(ends)
        varying = dependents(nodes, [*inputs, *ends])
        known = _evaluated([node for node in nodes if node not in varying], {}, layout)
        late = [node for node in nodes if node in varying and node.kind is not Kind.INPUT]
        users = users_of(nodes)
        parts = cut(late, users, lambda part: len(part) <= _KERNEL_SIZE)
        kept = [_costly_results(part, users) for part in parts[:-1]]

        def function(arrays: Sequence[Array]) -> list[Array]:
            values = known | dict(zip(inputs, arrays, strict=True))
            for part, passed in zip(parts, kept, strict=False):
                values = _evaluated(part, values, layout)
                held = lax.optimization_barrier([values[node] for node in passed])
                values |= zip(passed, held, strict=True)
            values = _evaluated(parts[-1], values, layout)
            return [values[end] for end in ends]

        return function

    def scan(self, step: Step, state: PyTree, noises: PyTree) -> PyTree:
        together = math.gcd(self.together, len(jax.tree.leaves(noises)[0]))

        def stretch(state: PyTree, noises: PyTree) -> tuple[PyTree, None]:
            state, _ = lax.scan(lambda *x: (step(*x), None), state, noises, unroll=True)
            return lax.optimization_barrier(state), None

        noises = jax.tree.map(lambda x: x.reshape(-1, together, *x.shape[1:]), noises)
        # Unrolled by two, the steps write to each other's buffers. One alone would need copies.
        return lax.scan(stretch, state, noises, unroll=2)[0]

    def keys(self, keys: Array) -> Callable[[], Array]:
        """Splits the keys into their two words once. In the loop that costs two launches a page."""
        words = jnp.unstack(jax.random.key_data(keys), axis=-1)
        return lambda: as_key(jnp.stack(words, axis=-1))


def _costly_results(part: list[Node], users: dict[Node, set[Node]]) -> list[Node]:
    """The nodes of this part that a later part needs, and could not cheaply recompute."""
    depths: dict[Node, int] = {}
    for node in part:
        depths[node] = 1 + max((depths.get(x, 0) for x in node.sources()), default=0)
    passed = (x for x in part if x.kind is Kind.ELEMENT and not users[x] <= depths.keys())
    return [node for node in passed if depths[node] > _SHALLOW]


def _evaluated(nodes: list[Node], values: dict[Node, Any], layout: Layout) -> dict[Node, Any]:
    """Computes the `nodes` in order, and adds their results to `values`."""
    spreads: dict[int, dict[Node, Array]] = {}

    def argument(node: Node, user: Node) -> Any:
        if user.kind is Kind.OPAQUE and not node.is_inlined:
            return values[node]
        length = (node if user.kind is Kind.OPAQUE else user).length
        broadcast = functools.partial(layout.broadcast, length)
        return spread(node, values, spreads.setdefault(length, {}), broadcast)

    for node in nodes:
        values[node] = node.function(*(argument(x, node) for x in node.arguments))
    return values
