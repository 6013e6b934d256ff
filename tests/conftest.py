import gc
import json
import os
from pathlib import Path

import pytest

# Set before JAX starts, and inherited by parallel workers and by the commands that tests launch.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("JAX_NUMPY_RANK_PROMOTION", "raise")
os.environ.setdefault("JAX_ENABLE_COMPILATION_CACHE", "false")

import jax

import bre_jax as bre
from bre_jax import kernels
from bre_jax.cli.main import main
from tests.compiling import compile_cheaply
from tests.sweeps import GRID

gc.set_threshold(100_000)  # as the command does: tracing makes many objects and little garbage
compile_cheaply()

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True, scope="module")
def _room_to_compile():
    """So that the caches are not cleared halfway through a test that watches for compilations."""
    kernels.make_room(spare=kernels.MOST // 4)


@pytest.fixture
def tuned(monkeypatch):
    """Simulations run in the CPU's kernels from the start, however small they are."""
    monkeypatch.setenv("BRE_JAX_CPU_KERNELS", "1")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def data():
    if not DATA.is_dir():
        pytest.skip("the real tables are not in ../shared/data")
    return DATA


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The folder of an undisturbed sweep."""
    folder = tmp_path_factory.mktemp("whole")
    bre.sweep(GRID, folder)
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def command(capsys):
    """Runs `bre-jax` in this process, and returns its exit code, output and messages."""

    def run(*arguments):
        code = main(list(map(str, arguments)))
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def run_json(command):
    def run(*arguments):
        code, out, err = command("run", *arguments, "--json")
        assert code == 0, err
        return json.loads(out)

    return run
