"""Programs compile side by side, and are stored only under a key that names all they depend on."""

import contextlib
import gc
import json
import os
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import bre_jax as bre
from bre_jax.base.parts import Fixed
from bre_jax.compiling import cache, keys, programs
from bre_jax.compiling.options import QUICK, QUICKEST, options_at
from bre_jax.engine.run import make_simulator
from bre_jax.simulation import stream
from bre_jax.simulation.plan import _best_and_tie
from tests.kinds import KINDS, PRESETS

PROBLEM = bre.gaussian_problem([0, 2, 1])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "folder", tmp_path / "cache")
    monkeypatch.setattr(cache, "STARTED", np.inf)  # someone may edit the source during the tests
    yield cache.folder
    new_process()


@pytest.fixture
def traced(monkeypatch):
    """The recipes that `programs` has had to trace."""
    seen, trace = [], programs.Program._trace
    monkeypatch.setattr(programs, "_known", {})
    monkeypatch.setattr(programs.Program, "_trace", lambda *x: seen.append(x[1]) or trace(*x))
    return seen


def new_process():
    programs._known.clear()
    programs._jitted.cache_clear()
    keys._sources.cache_clear()
    keys._surroundings.cache_clear()


def best(problem=PROBLEM, level=QUICKEST):
    new_process()
    return programs.call(_best_and_tie, level, None, problem)[0].tolist()


def test_the_cheap_options_keep_a_transposition_that_is_not_fused():
    def transposed(x):
        return (2 * x).reshape(8, 16, 2).transpose(1, 2, 0).reshape(8, 2, 1, 2, 8)

    options, x = options_at(QUICK, "cpu"), np.arange(256, dtype=np.float32).reshape(8, 32)
    options["xla_disable_hlo_passes"] = "fusion," + options.get("xla_disable_hlo_passes", "")
    np.testing.assert_array_equal(jax.jit(transposed, compiler_options=options)(x), transposed(x))


def test_a_repeat_is_not_traced_and_takes_new_numbers(folder, traced):
    assert best() == [1]
    assert best(bre.gaussian_problem([5, 2, 1])) == [0]
    assert len(traced) == 1


def test_shapes_static_fields_and_options_are_in_the_key(folder, traced):
    best()
    assert best(bre.gaussian_problem([0, 2, 1, 3])) == [3]
    for _ in range(2):
        assert best(bre.gaussian_problem([0, 2, 1], k=2)) == [1, 2]
    best(level=QUICK)
    with jax.enable_x64(True):
        best()
    with jax.default_matmul_precision("highest"):
        best()
    assert len(traced) == len(list(folder.iterdir())) == 6


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "_PACKAGE", tmp_path)
    (tmp_path / "part.py").write_text("SCALE = 1")
    return tmp_path / "part.py"


@pytest.mark.parametrize("change", ["source", "library", "processor", "flags"])
def test_the_surroundings_are_in_the_key(folder, source, monkeypatch, change):
    def key():
        new_process()
        return keys.key_of("the same")

    before = key()
    assert key() == before
    {
        "source": lambda: source.write_text("SCALE = 2"),
        "library": lambda: monkeypatch.setattr(keys.importlib.metadata, "version", str),
        "processor": lambda: monkeypatch.setattr(keys.platform, "machine", lambda: "other"),
        "flags": lambda: monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true"),
    }[change]()
    assert key() not in (before, None)


def test_source_that_is_edited_during_a_command_is_not_stored(folder, source, monkeypatch):
    monkeypatch.setattr(cache, "STARTED", time.time() + 60)
    new_process()

    def edit():
        os.utime(source, (0, cache.STARTED + 1))
        return "found"

    assert programs.remembered("name", (), edit) == "found"
    assert best() == [1]
    assert not folder.exists()


def test_a_users_code_has_no_key(folder):
    class Own(bre.Gap):
        pass

    def key(value):
        return keys.key_of(keys.outline(value))

    def disguised(*_):
        pass

    disguised.__module__, disguised.__qualname__ = _best_and_tie.__module__, "_best_and_tie"
    for own in (
        Own(),
        KINDS["own-g"],
        bre.Dueling(bre.Gap(), lambda *_: 0),
        jax.tree_util.Partial(disguised),
    ):
        assert key(own) is None


def test_every_preset_and_built_in_kind_of_problem_has_a_key(folder):
    """A static field of a new type would silently cost its users the cache."""
    cases = [("gaussian", spec) for spec in PRESETS]
    cases += [(kind, "bre-g") for kind in KINDS if not kind.startswith("own")]
    for kind, spec in cases:
        simulator = make_simulator(KINDS[kind], bre.load_algorithm(spec), 1).specialised()
        assert keys.key_of(keys.outline(simulator)), (kind, spec)
    assert keys.key_of(Fixed(0)) not in (keys.key_of(Fixed(1)), keys.key_of(0.0))


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "another's"])
def test_a_damaged_entry_is_replaced(folder, traced, damage):
    best(bre.gaussian_problem([0, 2, 1], k=2))
    (other,) = folder.iterdir()
    best()
    (entry,) = set(folder.iterdir()) - {other}
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= damage == "flipped"
    wrong = {"empty": b"", "cut": content[:-9], "another's": other.read_bytes()}
    entry.write_bytes(wrong.get(damage, content))
    assert best() == best() == [1]
    assert len(traced) == 3


@pytest.mark.parametrize("fault", ["read-only", "a file"])
def test_a_folder_that_cannot_be_written_only_costs_time(folder, traced, monkeypatch, fault):
    def refuse(*_):
        raise PermissionError

    if fault == "a file":
        folder.touch()
    else:  # permissions would not bind root
        monkeypatch.setattr(cache.tempfile, "mkstemp", refuse)
    assert best() == best() == [1]
    assert len(traced) == 2


def test_the_entries_used_longest_ago_go_first(folder, monkeypatch):
    for age, key in enumerate("abc"):
        cache.write(key, 0)
        os.utime(folder / (key + cache.SUFFIX), (100 - age, 100 - age))
    (folder / "notes.txt").write_text("not an entry" * 99)
    assert cache.read("c") == 0
    monkeypatch.setattr(cache, "MOST_BYTES", 2 * (folder / f"a{cache.SUFFIX}").stat().st_size)
    cache.trim(folder, jax_too=True)
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "notes"]


def test_clearing_jaxs_caches_drops_the_programs():
    recipe = programs._jitted, _best_and_tie, QUICKEST, None, "cpu"
    program = weakref.ref(programs.started(recipe, PROBLEM))
    program().wait()
    assert programs.started(recipe, PROBLEM) is program()
    jax.clear_caches()
    gc.collect()
    assert program() is None


def test_ctrl_c_is_heard_while_xla_works_and_the_next_call_succeeds(traced, monkeypatch):
    begun, may_end, compile_ = [], threading.Event(), programs.Program._compile

    def slowly(program):
        begun.append(program)
        may_end.wait()
        compile_(program)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        patch.setattr(programs, "_pool", lambda: pool)
        patch.setattr(programs.Program, "_compile", slowly)
        patch.setattr(programs, "settle", interrupt)
        try:
            with pytest.raises(bre.Interrupted) as caught:
                bre.simulate(PROBLEM, bre.lucb(), 2)
        finally:
            may_end.set()
    assert len(caught.value.results.run) == 0
    assert len(begun) < len(traced) == 2  # what had not begun was dropped
    assert bre.simulate(PROBLEM, bre.lucb(), 2).correct.all()
    assert len(traced) == 2


def test_all_algorithms_of_a_comparison_compile_before_the_first_runs(traced, monkeypatch):
    counts, stints = [], stream.stints
    monkeypatch.setattr(stream, "stints", lambda *x: counts.append(len(traced)) or stints(*x))
    monkeypatch.setattr("bre_jax.engine.forms._WORTH", np.inf)
    bre.compare(PROBLEM, [bre.lucb(), bre.lingape()], error=0.5, runs=20)
    assert set(counts) == {4}


OWN = """
import bre_jax as bre
from bre_jax.problems.targets import TopK

best = TopK.best
TopK.best = lambda self, values, *rest: best(self, SIGN * values, *rest)
problem = bre.gaussian_problem([0, 2, 1])
"""


@pytest.fixture
def launch(tmp_path):
    """Starts a real command whose cache is in `tmp_path`."""
    environment = {name: x for name, x in os.environ.items() if "COMPILATION_CACHE" not in name}
    environment |= {"XDG_CACHE_HOME": str(tmp_path), "JAX_LOG_COMPILES": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:

        def start(line):
            words = [sys.executable, "-m", "bre_jax", *line.split(), "--json"]
            process = stack.enter_context(subprocess.Popen(words, env=environment, **pipes))
            stack.callback(process.kill)
            return process

        yield start


def finish(process):
    """Its JSON without the times, and its log."""
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert "warning:" not in err
    found = json.loads(out)
    for row in found:
        row.pop("seconds", None), row.pop("compile_seconds", None)
    return found, err


@pytest.mark.guard
def test_commands_share_a_cache_and_mend_it(launch, tmp_path):
    line = "run synthetic1:n=2,angle=1 -a lingape --runs 4"  # whose bound calls LAPACK
    (first, log), (second, _) = map(finish, [launch(line), launch(line)])
    assert "advance" in log
    again, log = finish(launch(line))
    assert first == second == again
    assert "advance" not in log
    assert "_bound" not in log

    entries = list((tmp_path / "bre-jax").iterdir())
    assert not any("advance" in path.name or "draft" in path.name for path in entries)
    assert any(path.name.endswith(cache.JAX_SUFFIX) for path in entries)
    for path in entries:
        path.write_bytes(b"damaged")
    assert finish(launch(line))[0] == first
    assert not any(path.exists() and path.read_bytes() == b"damaged" for path in entries)


@pytest.mark.guard
def test_a_users_file_is_traced_every_time(launch, tmp_path):
    """It may change anything. What it leaves in JAX's cache must not enter ours."""
    file, options = tmp_path / "own.py", "-a lucb --epsilon 0.1 --runs 2"
    for sign, arm in (-1, 0), (1, 1):
        file.write_text(f"SIGN = {sign}{OWN}")
        (row,), _ = finish(launch(f"run {file}:problem {options} --max-pulls 99"))
        assert row["best"] == [arm]
    assert not list(tmp_path.glob(f"bre-jax/*{cache.SUFFIX}"))
    (tmp_path / "same.toml").write_text("means = [0, 2, 1]")
    for _ in range(2):
        (same,), _ = finish(launch(f"run {tmp_path}/same.toml {options} --max-pulls 99"))
        assert same["mean_arm_pulls"] == row["mean_arm_pulls"]


BREAKING_TIES = """
import jax
from bre_jax.compiling.options import QUICK, options_at
from bre_jax.numerics.ties import argmax, tie_order

best = jax.vmap(lambda key, scores: argmax(scores, tie_order(key, 8)))
keys, scores = jax.random.split(jax.random.key(0), 300), jax.numpy.zeros((300, 8))
print(len(set(jax.jit(best, compiler_options=options_at(QUICK, "cpu"))(keys, scores).tolist())))
"""


def test_an_argmax_that_is_fused_with_its_random_order_compiles():
    """In a process of its own, since a compiler that never ends cannot be interrupted."""
    words = [sys.executable, "-c", BREAKING_TIES]
    assert subprocess.check_output(words, text=True, timeout=120) == "8\n"
