"""Replays of a sweep's runs."""

import json

import pandas as pd
import pytest

import bre_jax as bre
from tests.sweeps import EASY, GRID, rows, write_grid

PROBLEM = "means = [{}, 0, 0]\nprior_precision = 1\nnorm_bound = 1"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "p.toml").write_text(PROBLEM.format(0.8))
    grid = GRID | {"problems": ["p.toml", EASY], "delta": 0.1, "seed": 2**63 + 1}
    bre.sweep(write_grid(tmp_path / "g.toml", grid), tmp_path / "out")
    return tmp_path / "out"


def test_a_replay_ends_as_the_stored_row(command, out, tmp_path):
    row = rows(out).query("problem == 'p.toml' and run == 73").iloc[0]
    replay = "replay", out, "--run", 73, "--cell", row.cell[:6], "--points", 6
    code, text, _ = command(*replay, "--json", "--out", tmp_path / "trace.csv")
    found = json.loads(text)
    assert (code, found["matches"], found["answer"]) == (0, True, row.answer)
    assert found["stored"]["pulls"] == found["trace"]["pulls"][-1] == row.pulls
    assert 2 < len(found["trace"]["pulls"]) <= 6
    assert pd.read_csv(tmp_path / "trace.csv").pulls.tolist() == found["trace"]["pulls"]
    assert f"{row.pulls:,} pulls, answer 0 (correct)\nThis equals" in command(*replay)[1]
    assert bre.replay(out, 5, problem=EASY).matches is True
    assert bre.replay(out, 200, problem=EASY).matches is None


def test_a_replay_that_ends_otherwise_says_so(command, out, monkeypatch):
    def another_run(problem, algorithm, run, **options):
        return bre.trace_run(problem, algorithm, run + 1, **options)

    monkeypatch.setattr("bre_jax.sweeps.replay.trace_run", another_run)
    code, text, _ = command("replay", out, "--run", 0, "--cell", "problem=p.toml")
    assert (code, "DIFFER" in text) == (1, True)


def test_a_replay_needs_one_cell_with_its_inputs(command, out, tmp_path):
    code, _, messages = command("replay", out, "--run", 0)
    assert code == 2
    for cell in bre.report(out).summary():
        assert f"{cell['cell'][:6]} problem={cell['problem']}" in messages

    (tmp_path / "p.toml").write_text(PROBLEM.format(0.9))
    with pytest.raises(bre.InputError, match="have changed since the sweep"):
        bre.replay(out, 0, problem="p.toml")
    with pytest.raises(bre.InputError, match="run must be"):
        bre.replay(out, -1, problem=EASY)
