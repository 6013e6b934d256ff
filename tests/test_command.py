import contextlib
import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bre_jax as bre
from bre_jax.engine import schedule
from bre_jax.engine.run import DEFAULT_MAX_PULLS
from bre_jax.io.options import SIMULATION
from bre_jax.simulation import stream
from bre_jax.simulation.plan import DTYPES
from bre_jax.simulation.results import spell_answers

OWN = Path(__file__).with_name("own_parts.py")
EASY = "synthetic1:n=5,angle=0.2"


def test_json_table_file_and_python_agree(command, run_json, tmp_path):
    arguments = EASY, "-a", "bre-g:delta=0.5", "-a", "lingape", "--runs", "4e3", "--seed", 4
    loose, strict = run_json(*arguments, "--out", tmp_path / "runs.csv")
    _, table, messages = command("run", *arguments, "--out", tmp_path / "runs.parquet")
    results = bre.simulate(bre.load_problem(EASY), bre.bre_g(0.5), 4000, seed=4)

    assert (loose["algorithm"], loose["guarantee"]) == ("bre-g:delta=0.5", "bayesian")
    assert (strict["algorithm"], strict["guarantee"]) == ("lingape", "frequentist")
    assert (loose["runs"], loose["stopped"], loose["cut_off"], loose["failed"]) == (
        4000,
        4000,
        0,
        0,
    )
    assert loose["best"] == [0]
    assert loose["errors"] == (results.answer != 0).sum() > 0
    interval = stats.binomtest(loose["errors"], 4000).proportion_ci()
    assert loose["error_interval"] == pytest.approx([interval.low, interval.high])
    means = bre.load_problem(EASY).environment.means
    assert loose["mean_regret"] == pytest.approx((2 - means[results.answer]).mean())
    assert (
        loose["mean_pulls"] == results.pulls.mean() == pytest.approx(sum(loose["mean_arm_pulls"]))
    )
    assert loose["median_pulls"] == np.median(results.pulls)
    assert loose["sd_pulls"] == pytest.approx(stats.tstd(results.pulls))
    assert f"{loose['mean_pulls']:,.1f}" in table
    assert f"{loose['mean_pulls']:,.1f}" in str(results)
    assert "devices: " in messages

    columns = (
        "algorithm run status pulls answer correct regret problem group seed delta epsilon dtype"
    )
    for frame in pd.read_csv(tmp_path / "runs.csv"), pd.read_parquet(tmp_path / "runs.parquet"):
        assert list(frame.columns) == [*columns.split(), "partial", "format_version"]
        assert frame.run.tolist() == 2 * list(range(4000))
        np.testing.assert_array_equal(frame.pulls[:4000], results.pulls)
        assert frame.delta.unique().tolist() == [0.5, 0.05]


@pytest.mark.slow
def test_a_users_rule_matches_the_preset_that_it_imitates(run_json):
    mine, preset = run_json(
        EASY, "-a", f"{OWN}:greedy", "-a", "bre-g", "--runs", 4000, "--delta", 0.1
    )
    assert mine["algorithm"] == f"{OWN}:greedy"
    assert mine["mean_arm_pulls"] == preset["mean_arm_pulls"]


def test_users_own_parts_take_options():
    assert bre.load_algorithm(f"{OWN}:greedy:draws=30", epsilon=0.1).duel.draws == 30
    assert bre.load_algorithm(f"{OWN}:greedy", epsilon=0.1).epsilon == 0.1
    assert bre.load_algorithm(f"{OWN}:greedy:delta=0.3", delta=0.1).delta == 0.3
    assert bre.load_algorithm("tests.own_parts:ready_made").delta == 0.2
    assert bre.load_algorithm("tests.own_parts:ready_made:delta=0.3", delta=0.1).delta == 0.3
    problem = bre.load_problem(f"{OWN}:ladder:arms=4,step=0.5", k=2)
    assert (problem.environment.means.tolist(), problem.target.k) == ([0, 0.5, 1, 1.5], 2)


def test_groups_and_users_text_stay_text(command, tmp_path):
    table = tmp_path / "counts.csv"
    table.write_text("g,arm,won,of\n=1+1,[red]a,9,10\n=1+1,b,1,10\nz,c,1,10\nz,\x1b[2Jd,9,10\n")
    options = ["--arm", "arm", "--successes", "won", "--trials", "of", "--each", "g", "--runs", 20]
    code, out, _ = command("run", table, *options, "--out", tmp_path / "runs.csv")
    assert code == 0
    assert "0 ([red]a)" in out
    assert r"1 (\x1b[2Jd)" in out
    assert pd.read_csv(tmp_path / "runs.csv").group.unique().tolist() == ["'=1+1", "z"]


def test_list(command):
    code, out, _ = command("list")
    assert code == 0
    for word in "synthetic1", "angle=0.01", "random-linear", "bre-r", "width=determinant|dimension":
        assert word in out
    catalogue = json.loads(command("list", "--json")[1])
    for name in catalogue["algorithms"]:
        assert bre.load_algorithm(name).delta == 0.05
    for name in catalogue["problems"]:
        assert bre.load_problem(name).about.name == name


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("synthetic1 --k 0", "k must be"),
        ("synthetic1 --k 7", "k is 7, but there are only 6 arms"),
        ("synthetic1 --delta 0", "delta must be between 0 and 1"),
        ("synthetic1 --delta 1", "delta must be between 0 and 1"),
        ("synthetic1 --delta nan", "delta must be finite"),
        ("synthetic1 --delta 1e-50 --dtype float32", "delta is too small for float32"),
        ("synthetic1 --epsilon -1", "epsilon must be at least 0"),
        ("synthetic1 --runs 0", "runs must be"),
        ("synthetic1 --runs many", "runs must be"),
        ("synthetic1 --runs 2e9", "ask for fewer runs"),
        ("synthetic1 --max-pulls 1e12", "max_pulls must be"),
        ("synthetic1 --seed -1", "seed must be"),
        ("synthetic1 --batch 1.5", "batch must be"),
        ("synthetic1 --batch 100 --budget 50", "budget must be at least the batch"),
        ("synthetic1 --devices 99", "devices must be"),
        ("synthetic1 --lanes 1e8 --runs 1e8", "use fewer lanes"),
        ("synthetic1 -a bre-x", "unknown algorithm 'bre-x'"),
        ("synthetic1 -a lingape:width=wide", "unknown width 'wide'"),
        ("synthetic1 -a bre-g:draw=3", "did you mean 'draws'"),
        ("synthetic1 -a bre-g:draws", "key=value"),
        ("synthetic1 -a bre-g:sampler=literal --delta 1e-20", "use sampler=auto"),
        ("synthetic1 -a missing.py:rule", "there is no file missing.py"),
        ("synthetic1 -a tests.own_parts:nothing", "unknown name 'nothing'"),
        ("synthetic1 -a tests.own_parts:ladder", "expected an algorithm"),
        ("synthetic1 -a tests.own_parts:one_score", "a score for each of the 6 arms"),
        ("synthetic1 --out runs.xlsx", "--out runs.xlsx"),
        ("synthetic1 --out nowhere/runs.csv", "cannot write"),
        ("synthetic1 --noise 2", "--noise is for tables"),
        ("synthetic1 --colour", "--colour"),
        ("synthetic1:n=1e9", "n must be"),
        ("synthetic1:angle=wide", "angle must be"),
        ("synthetic3", "unknown problem 'synthetic3'"),
        ("koolen-gaussian --budget 3", "5 arms must be pulled once"),
        ("missing.toml", "missing.toml: No such file"),
        ("missing.csv --reward y --arm a", "missing.csv: No such file"),
    ],
)
def test_bad_input_gets_one_message(command, arguments, cause):
    code, out, err = command("run", *arguments.split())
    assert (code, out) == (2, "")
    assert err.count("\n") == 1
    assert cause in err


def test_ctrl_c_prints_what_is_known(command, monkeypatch, tmp_path):
    calls = itertools.count()

    def interrupt_the_second(*arguments):
        second = next(calls) == 1
        for stint in schedule.stints(*arguments):
            yield stint
            if second and len(stint.numbers):
                raise KeyboardInterrupt

    monkeypatch.setattr(stream, "stints", interrupt_the_second)
    arguments = "-a", "bre-g", "-a", "lingape", "--runs", 4000
    code, out, _ = command("run", EASY, *arguments, "--json", "--out", tmp_path / "runs.csv")
    done, partial = json.loads(out)
    assert code == 130
    assert (done["runs"], done["partial"], partial["partial"]) == (4000, False, True)
    assert pd.read_csv(tmp_path / "runs.csv").partial.sum() == partial["runs"] > 0


@pytest.mark.parametrize("name", ["run", "compare"])
def test_an_interrupt_that_python_drops_still_ends_it(command, monkeypatch, name):
    def drop_a_signal(*arguments):
        for stint in schedule.stints(*arguments):
            with contextlib.suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGTERM)
            yield stint

    monkeypatch.setattr(stream, "stints", drop_a_signal)
    code, out, _ = command(name, EASY, "--runs", 4000, "--lanes", 8)
    assert (code, "PARTIAL" in out) == (143, name == "run")


@pytest.mark.slow
def test_a_rule_that_inverts_matrices_does_not_deadlock_a_fresh_process():
    arguments = ["run", "synthetic1:angle=0.4", "-a", f"{OWN}:printed", "-a", "bre-g", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "bre_jax", *arguments], capture_output=True, check=True, timeout=400
    )
    mine, preset = json.loads(done.stdout)
    assert mine["mean_arm_pulls"] == preset["mean_arm_pulls"]


def imported_by(script):
    script += "\nimport sys; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, check=True, text=True
    )
    return set(done.stdout.splitlines()[-1].split())


def test_help_needs_no_heavy_library():
    script = """
import contextlib
from bre_jax.cli.main import main
for line in "--help", "--version", "run", "run --help", "sweep -h", "bench -h", "replay -h":
    with contextlib.suppress(SystemExit):
        main(line.split())
"""
    assert not imported_by(script) & {"jax", "numpy"}


def test_a_built_in_starts_without_the_libraries_for_files_and_statistics():
    script = """
from bre_jax.cli.main import main
from bre_jax.simulation import simulate

def stop(plans):
    raise KeyboardInterrupt

simulate.carry_out = stop
assert main(["run", "synthetic2"]) == 130
"""
    assert not imported_by(script) & {"msgspec", "pandas", "pyarrow", "scipy", "matplotlib", "rich"}


def test_every_export_is_what_it_is_called():
    assert {"simulate", "bre_g", "InputError"} < set(bre.__all__) < set(dir(bre))
    assert [getattr(bre, name).__name__ for name in bre.__all__] == bre.__all__
    assert not hasattr(bre, "simulated")


def test_the_help_tells_the_truth_about_the_engine():
    assert tuple(SIMULATION["dtype"]["choices"]) == DTYPES
    assert float(SIMULATION["max_pulls"]["help"].split("(")[1][:-1]) == DEFAULT_MAX_PULLS


def test_answers_are_spelt_as_arm_numbers():
    assert spell_answers(np.array([[0, 12], [-1, -1]])).to_pylist() == ["0 12", ""]
