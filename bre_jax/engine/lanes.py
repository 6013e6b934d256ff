"""Many runs side by side on every device: the compiled half of the engine.

Every array here has a row for each run under way, and each device owns an equal share of the rows.
A device may hold more rows than it has lanes, so for each stint the host chooses which rows go on
the lanes. No device talks to another.

There are two compiled programs. `advance` turns pages, and `exchange` puts new runs in the place of
those that have ended.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bre_jax.base.types import PyTree
from bre_jax.compiling import programs
from bre_jax.engine.cohort import Cohort, Common
from bre_jax.engine.forms import QUICK_FORM, Form, Trial, are_many, forms_for, is_outgrown
from bre_jax.engine.graph.pages import turn_pages
from bre_jax.engine.outcomes import Ending, Status
from bre_jax.engine.run import Case, Run, Simulator
from bre_jax.numerics.control import tree_where
from bre_jax.numerics.precision import precision
from bre_jax.numerics.randomness import as_key

EMPTY = -1  # the run number of an unused row

# Fewer lanes than this are not worth a compilation, since a tick then takes only as long as
# launching its kernels.
_FEWEST_ON_A_GPU = 2048
_LANED = PartitionSpec("lanes")


class Row(NamedTuple):
    """A run under way."""

    own: list[Array]  # its values of the arrays in which the cohort's setups differ
    case: Case
    run: Run


class Lanes:
    """The host's handle on a cohort's runs under way, and on the programs that advance them.

    The first programs start to compile at once. The rows take no memory until the first `exchange`.

    Args:
        cohort: the simulations to run.
        dtype: "float32" or "float64".
        devices: where to run them.
        rows: how many runs each device holds.
        width: how many lanes each device has at first.
        runs: how many runs the whole job has.
        is_fragile: whether round-off could change a run. On a CPU such a job skips the quick form.

    Attributes:
        setups: (devices, rows) the index in the cohort of each row's setup.
        numbers: (devices, rows) each row's run number, or `EMPTY`.
        compile_seconds: the time spent so far in tracing and in waiting for the compiler.
        fewest: the fewest lanes on a device for which a narrower program is worth compiling.
    """

    def __init__(
        self,
        cohort: Cohort,
        dtype: str,
        devices: Sequence[jax.Device],
        rows: int,
        width: int,
        runs: int,
        is_fragile: bool,
    ) -> None:
        self.setups = np.zeros((len(devices), rows), np.int32)
        self.numbers = np.full((len(devices), rows), EMPTY, np.int32)
        self.compile_seconds = 0.0
        self.fewest = _FEWEST_ON_A_GPU if devices[0].platform == "gpu" else 1
        self._own, self._dtype = cohort.own, dtype
        self._mesh = Mesh(np.array(devices), ("lanes",))
        self._laned = NamedSharding(self._mesh, _LANED)
        self._programs: dict[Any, programs.Program] = {}
        self._rows: Any = None
        self._runs, self._started, self._seconds = runs, 0, 0.0
        with precision(dtype), self._compiling():
            self._common = jax.device_put(cohort.common, NamedSharding(self._mesh, PartitionSpec()))
            self._like = jax.tree.map(self._for_all_rows, _shapes_of_row(cohort))
            forms = forms_for(devices[0].platform)
            if forms[0] == QUICK_FORM and (is_fragile or are_many(runs)):
                forms = forms[1:]
            self._begin(forms, width * len(devices))

    def exchange(self, free: np.ndarray, setups: np.ndarray, numbers: np.ndarray) -> Ending:
        """Starts new runs in the `free` rows, and returns the outcome of every row's earlier run.

        All three arguments have the shape (devices, rows). Only the outcomes of runs that had ended
        mean anything.
        """
        program = self._ready(exchange, self._exchange_form, numbers.size)
        if self._rows is None:
            with precision(self._dtype), self._compiling():
                self._rows = jax.tree.map(self._blank, self._like)
        own = [x[setups.ravel()] for x in self._own]
        self._rows, outcomes = self._call(program, (), (free.ravel(), own, numbers.ravel()))
        self.setups, self.numbers = setups, numbers
        self._started += int((numbers[free] != EMPTY).sum())
        return jax.device_get(outcomes)

    def advance(self, pages: int, chosen: np.ndarray, share_done: float) -> tuple[Any, ...]:
        """Runs one stint of about this many `pages`, on the `chosen` (devices, lanes) rows.

        It returns each row's status, pulls and pages turned so far, all (devices, rows). Then comes
        the number of pages in this stint if the form fixes it. Otherwise that is 0, since the stint
        ends early if all its runs do.
        """
        lanes = chosen.size
        arguments = np.int32(pages), jax.device_put(chosen.astype(np.int32).ravel(), self._laned)
        form = self._form(lanes, share_done)
        try:
            program = self._ready(advance, form, lanes)
        except Exception as error:
            self._trial.failed(form, error)
            return self.advance(pages, chosen, share_done)
        began, each = time.perf_counter(), form.pages or pages
        # The calls queue up on the device, and the host waits only when it reads the results.
        for _ in range(calls := -(-pages // each)):
            self._rows = self._call(program, *arguments)
        run = self._rows.run
        news = jax.device_get((run.status, run.pulls, run.page))
        seconds = time.perf_counter() - began
        self._trial.timed(form, lanes, calls * each, seconds)
        self._seconds += seconds
        program.run_seconds += seconds
        return *(x.reshape(self.numbers.shape) for x in news), calls * (form.pages or 0)

    def _begin(self, forms: list[Form], lanes: int) -> None:
        """Starts to compile the first programs. It skips the quick form if the best is compiled."""

        def first_form(function: Callable[..., Any], count: int) -> Form:
            if forms[0] != QUICK_FORM:
                return forms[0]
            is_at_hand = programs.is_at_hand(*self._request(function, forms[-1], count))
            return forms[-1] if is_at_hand else QUICK_FORM

        self._trial = Trial([form for form in forms if form != QUICK_FORM])
        first, self._quick = first_form(advance, lanes), None
        self._exchange_form = first_form(exchange, self.numbers.size)
        # `advance` takes longer to compile, so it starts first. If it cannot be traced, the error
        # comes again in `Lanes.advance`, which deals with it.
        with contextlib.suppress(Exception):
            program = self._program(advance, first, lanes)
            self._quick = program if first == QUICK_FORM else None
        self._program(exchange, self._exchange_form, self.numbers.size)

    def _form(self, lanes: int, share_done: float) -> Form:
        """The form for the next stint."""
        build_seconds = sum(program.build_seconds for program in self._programs.values())
        if self._quick is not None:
            # The runs under way are taken to be half done.
            share = (share_done + self._started / self._runs) / 2
            left = self._seconds * (1 / share - 1)
            if not is_outgrown(self._quick.run_seconds, build_seconds, left):
                return QUICK_FORM
            self._quick = None
        return self._trial.form(lanes, build_seconds, share_done)

    def _request(self, function: Callable[..., Any], form: Form, count: int) -> tuple[Any, ...]:
        """The arguments of `programs.started`, for a program of `count` lanes or rows in all."""
        numbers = jax.ShapeDtypeStruct((count,), np.int32, sharding=self._laned)
        given: Any = np.int32(0), numbers
        if function is exchange:
            own = [self._for_all_rows(x[0]) for x in self._own]
            given = (), (self._for_all_rows(np.True_), own, numbers)
        return (on_devices, function, self._mesh, form), self._common, *given, self._like

    def _program(self, *variant: Any) -> programs.Program:
        if variant not in self._programs:
            self._programs[variant] = programs.started(*self._request(*variant))
        return self._programs[variant]

    def _ready(self, *variant: Any) -> programs.Program:
        with precision(self._dtype), self._compiling():
            program = self._program(*variant)
            program.wait()
        return program

    def _call(self, program: programs.Program, scalars: PyTree, laned: PyTree) -> PyTree:
        """Calls a program. That donates the buffers of `_rows`, which the caller must replace."""
        with precision(self._dtype):
            return program.wait()(self._common, scalars, laned, self._rows)

    @contextlib.contextmanager
    def _compiling(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.compile_seconds += time.perf_counter() - began

    def _for_all_rows(self, like: Any) -> jax.ShapeDtypeStruct:
        shape = (self.numbers.size, *like.shape)
        return jax.ShapeDtypeStruct(shape, like.dtype, sharding=self._laned)

    def _blank(self, like: jax.ShapeDtypeStruct) -> Array:
        zeros = np.zeros if isinstance(like.dtype, np.dtype) else jnp.zeros  # NumPy has no keys
        return jax.device_put(zeros(like.shape, like.dtype), self._laned)


def _shapes_of_row(cohort: Cohort) -> Row:
    given = cohort.common, [x[0] for x in cohort.own], np.int32(0)
    return programs.remembered("row", given, lambda: first_row.eval_shape(*given))


@jax.jit
def first_row(common: Common, own: list[Array], number: Array) -> Row:
    """The run with this number, before its first tick. The number `EMPTY` gives a stopped one."""
    simulator, seed = common.setup(own)
    case = simulator.case(jax.random.fold_in(as_key(seed), number))
    run = simulator.start(case)
    status = jnp.where(number == EMPTY, Status.STOPPED.value, run.status)
    return Row(own, case, run._replace(status=status))


@jax.jit
def outcome(common: Common, row: Row) -> Ending:
    return common.setup(row.own).simulator.outcome(row.case, row.run)


def exchange(
    common: Common, _: tuple[()], new: tuple[Array, list[Array], Array], rows: Row, *, form: Form
) -> tuple[Row, Ending]:
    """One device's share of `Lanes.exchange`."""
    free, own, numbers = new
    fresh = jax.vmap(first_row, (None, 0, 0))(common, own, numbers)
    return jax.vmap(tree_where)(free, fresh, rows), jax.vmap(outcome, (None, 0))(common, rows)


def advance(common: Common, pages: Array, chosen: Array, rows: Row, *, form: Form) -> Row:
    """One device's share of `Lanes.advance`."""

    def simulator(own: list[Array]) -> Simulator:
        return common.setup(own).simulator

    def repeat(turn: Callable[[Run], Run], runs: Run) -> Run:
        if form.pages is not None:
            return lax.scan(lambda runs, _: (turn(runs), None), runs, length=form.pages)[0]
        return lax.while_loop(
            lambda loop: (loop[0] < pages) & (loop[1].status == Status.RUNNING.value).any(),
            lambda loop: (loop[0] + 1, turn(loop[1])),
            (jnp.int32(0), runs),
        )[1]

    # If every row has a lane, picking them would only add two kernels to compile for each array.
    takes_all = form == QUICK_FORM and len(chosen) == len(rows.run.page)
    own, cases, runs = rows if takes_all else jax.tree.map(lambda x: x[chosen], rows)
    backend = None if simulator(own).algorithm.has_wide_ticks else form.backend
    later: Any = backend and turn_pages(backend, repeat, simulator, own, cases, runs)
    if later is None:
        turn = jax.vmap(lambda own, case, run: simulator(own).turn_page(case, run))
        later = repeat(functools.partial(turn, own, cases), runs)
    if not takes_all:
        later = jax.tree.map(lambda x, y: x.at[chosen].set(y), rows.run, later)
    return rows._replace(run=later)


@functools.cache
def on_devices(function: Callable[..., Any], mesh: Mesh, form: Form) -> jax.stages.Wrapped:
    """`advance` or `exchange`, jitted so that each device works on its own rows."""
    mapped = jax.shard_map(
        functools.partial(function, form=form),
        mesh=mesh,
        in_specs=(PartitionSpec(), PartitionSpec(), _LANED, _LANED),
        out_specs=_LANED,
        check_vma=False,
    )
    options = form.compiler_options(mesh.devices[0].platform)
    return jax.jit(mapped, donate_argnums=3, compiler_options=options)
