"""A GPU's forms of a page, run on the CPU. `benchmarks/kernels.py` compiles them for a card."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.extend import core

import bre_jax as bre
from bre_jax.compiling.options import UNSAFE_PASS
from bre_jax.engine import forms, gpu, lanes
from bre_jax.engine.cohort import Cohort
from bre_jax.engine.gpu import Gpu
from bre_jax.numerics.precision import precision, sound_options
from bre_jax.simulation.plan import make_plan
from tests.kinds import PRESETS
from tests.statistics import assert_same_runs

guard, slow = pytest.mark.guard, pytest.mark.slow
VMAP, TUNED, PAIRED = forms.GPU_FORMS.values()
LINEAR, TWO = "synthetic1:n=5,angle=0.3", bre.gaussian_problem([0.2, 0])
# Unfused, tree-3x3 makes more kernels than a process on Linux can load.
GAME = bre.bernoulli_problem([0.8, 0.6, 0.3, 0.7]).asking(bre.maximin([[0, 1], [2, 3]]))


def simulated(monkeypatch, offered, *arguments, **options):
    # XLA's CPU compiler would take minutes to fuse what is meant for a GPU.
    unfused = {
        "xla_disable_hlo_passes": f"fusion,{UNSAFE_PASS}",
        "xla_backend_optimization_level": 0,
    }
    monkeypatch.setattr(forms, "options_at", lambda _, platform: sound_options(platform) | unfused)
    monkeypatch.setattr(lanes, "forms_for", lambda platform: offered)
    return bre.simulate(*arguments, devices=1, **options)


@pytest.mark.parametrize(
    ("problem", "algorithm", "form"),
    [
        pytest.param("synthetic1:n=2,angle=0.3", "bre-g", TUNED, marks=guard),
        pytest.param("koolen-bernoulli", "lucb:epsilon=0.1", PAIRED, marks=slow),
        pytest.param("koolen-bernoulli", "track-and-stop", TUNED, marks=slow),
        pytest.param("koolen-gaussian", "bre-g:batch=3", PAIRED, marks=slow),
        pytest.param("random-linear:arms=600", "lingape:width=heuristic", TUNED, marks=slow),
        pytest.param(GAME, "eb-tc:stop=mixture", TUNED, marks=slow),
        *(pytest.param(LINEAR, name, TUNED, marks=slow) for name in PRESETS),
    ],
)
def test_a_tuned_form_gives_the_runs_of_vmap(monkeypatch, problem, algorithm, form):
    problem = bre.load_problem(problem) if isinstance(problem, str) else problem
    arguments = problem, bre.load_algorithm(algorithm), 48
    ours, plain = (
        simulated(monkeypatch, [x], *arguments, max_pulls=2000) for x in (form, forms.Form())
    )
    assert_same_runs(ours, plain)


@guard
def test_paired_ticks_that_are_cut_into_several_kernels_give_the_same_runs(monkeypatch):
    monkeypatch.setattr(gpu, "_KERNEL_SIZE", 60)
    monkeypatch.setattr(gpu, "_SHALLOW", 2)
    arguments = TWO, bre.lucb(), 48
    assert_same_runs(*(simulated(monkeypatch, [x], *arguments) for x in (PAIRED, VMAP)))


def primitives(jaxpr):
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        for inner in core.jaxprs_in_params(equation.params):
            yield from primitives(inner)


@pytest.mark.parametrize(
    "name", [x if x in ("bre-r", "next") else pytest.param(x, marks=slow) for x in PRESETS]
)
def test_no_loop_of_unknown_length_is_in_a_call(name):
    plan = make_plan(bre.load_problem("synthetic1:n=5"), bre.load_algorithm(name))
    common, numbers = Cohort.of([plan.setup]).common, np.arange(4, dtype=np.int32)

    def waits(form):
        rows = jax.eval_shape(jax.vmap(lanes.first_row, (None, 0, 0)), common, [], numbers)
        traced = jax.make_jaxpr(lambda *x: lanes.advance(*x, form=form))(common, 1, numbers, rows)
        return {*primitives(traced.jaxpr)} & {"while", "igammac", "regularized_incomplete_beta"}

    with precision("float64"):
        assert (waits(VMAP), waits(forms.Form())) == (set(), {"while"})


def test_a_job_that_changes_form_and_loses_one_gives_the_same_runs(monkeypatch):
    scans, scan = [], Gpu.scan

    def fails_when_paired(self, *arguments):
        scans.append(self.together)
        if self.together > 1:
            raise RuntimeError("ptxas gave up")
        return scan(self, *arguments)

    monkeypatch.setattr(Gpu, "scan", fails_when_paired)
    monkeypatch.setattr(forms, "_TRIAL_SECONDS", 0)
    monkeypatch.setattr(forms, "_PATIENCE", 0)
    monkeypatch.setattr(forms, "_DEARER", 0)
    timed = forms.Trial.timed  # the tuned form wins, whatever the clock says
    monkeypatch.setattr(forms.Trial, "timed", lambda *x: timed(*x[:-1], float(x[1] == VMAP)))
    arguments = TWO, bre.lucb(), 120  # at least 15 stints, which is enough to try every form
    with pytest.warns(UserWarning, match="did not compile.*ptxas gave up"):
        mixed = simulated(monkeypatch, [VMAP, TUNED, PAIRED], *arguments, lanes=8)
    assert scans == [1, 2]
    assert_same_runs(mixed, simulated(monkeypatch, [VMAP], *arguments, lanes=8))


@pytest.mark.parametrize(
    ("paces", "stints", "last", "tried"),
    [
        ((3, 2, 1), 15, VMAP, {VMAP}),
        ((3, 2, 1), 100, TUNED, {VMAP, TUNED}),
        ((3, 2, 1), 1000, PAIRED, {VMAP, TUNED, PAIRED}),
        ((3, 1, 2), 1000, TUNED, {VMAP, TUNED, PAIRED}),
        ((1, 2, 3), 1000, VMAP, {VMAP, TUNED}),
    ],
)
def test_a_long_job_keeps_the_fastest_form(paces, stints, last, tried):
    trial, used = forms.Trial(forms.forms_for("gpu")), []
    for _ in range(stints):
        used.append(form := trial.form(4096, compile_seconds=5))
        trial.timed(form, 4096, 60 // paces[[VMAP, TUNED, PAIRED].index(form)], 0.1)
    assert (used[-1], {*used}) == (last, tried)


def test_a_job_that_is_about_to_end_compiles_no_other_form():
    trial = forms.Trial(forms.forms_for("gpu"))
    for _ in range(3):
        trial.timed(VMAP, 4096, 8, 1.0)
    assert [trial.form(4096, 4, share_done) for share_done in (0.5, 0.01)] == [VMAP, TUNED]


def test_the_environment_can_fix_the_form(monkeypatch):
    monkeypatch.setenv("BRE_JAX_GPU_FORM", "tuned")
    trial = forms.Trial(forms.forms_for("gpu"))
    assert trial.form(8, 0) == TUNED
    with pytest.warns(UserWarning, match="did not compile"):
        trial.failed(TUNED, RuntimeError())
    assert trial.form(8, 0) == VMAP
    with pytest.raises(MemoryError):
        trial.failed(VMAP, MemoryError())
    monkeypatch.setenv("BRE_JAX_GPU_FORM", "fast")
    with pytest.raises(bre.InputError, match="BRE_JAX_GPU_FORM"):
        forms.forms_for("gpu")


@slow
def test_every_preset_compiles_for_an_h100():
    pytest.importorskip("jax_plugins", reason="needs pip install '.[cuda13]'")
    script = Path(__file__).parents[1] / "benchmarks" / "kernels.py"
    assert subprocess.run([sys.executable, script, "--all"], check=False).returncode == 0
