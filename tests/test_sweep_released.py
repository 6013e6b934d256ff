"""Sweeps that release 0.1.0 stored still open and resume."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import bre_jax as bre
from tests.sweeps import EASY, GRID, rows, spy_on_streams

HERE = Path(__file__).parent


def assert_kept(before, after):
    pd.testing.assert_frame_equal(
        after[before.columns].reset_index(drop=True), before.reset_index(drop=True)
    )


def test_an_unfinished_sweep_opens_and_resumes(tmp_path, monkeypatch):
    made, out = (
        spy_on_streams(monkeypatch),
        shutil.copytree(HERE / "sweep_version_1", tmp_path / "o"),
    )
    before = rows(out)
    (cell,) = bre.report(out).summary()
    assert (cell["problem"], cell["runs"], cell["partial"]) == (EASY, 4, True)
    assert cell["mean_pulls"] == before.pulls.mean() == sum(cell["mean_arm_pulls"])
    assert "stored unchecked" in str(bre.report(out))
    assert "stored unchecked" not in str(bre.sweep(GRID | {"delta": 0.1}, out))
    assert made == [196]
    after = rows(out)
    assert_kept(before, after[after.run % 50 == 0])


@pytest.mark.guard
def test_only_the_cells_whose_runs_were_corrected_are_made_again(tmp_path, monkeypatch):
    """On this problem ttts had dropped the prior. bre-g had not, and eb-tc has no use for it."""
    made, folder = spy_on_streams(monkeypatch), tmp_path / "sweep"
    out = shutil.copytree(HERE / "sweep_of_three", folder) / "out"
    before = rows(out)
    assert len(bre.report(out).summary()) == 3
    with pytest.warns(UserWarning, match=r"ttts on p\.toml .* corrected their runs, so 6 old"):
        cells = bre.sweep(folder / "grid.toml", out).summary()
    assert (made, [cell["runs"] for cell in cells]) == ([6], [6, 6, 6])
    after = rows(out)
    assert_kept(before[before.algorithm != "ttts"], after[after.algorithm != "ttts"])
    assert_kept(before[before.algorithm == "ttts"], rows(out, "retired"))
    assert bre.replay(out, 5, algorithm="eb-tc").matches
