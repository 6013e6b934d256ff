"""Reports, against pandas by hand."""

import json
import shutil

import pandas as pd
import pytest
from scipy import stats

import bre_jax as bre
from bre_jax.sweeps import writer
from tests.sweeps import GRID, rows, write_grid

NAME = "=a_b&c%$x$.toml"  # a formula to a spreadsheet, and worse to TeX and matplotlib


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A sweep in several parts, with errors and cut-offs, whose grid and problem are gone."""
    inputs, out = tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("out")
    (inputs / NAME).write_text("means = [0.5, 0, 0]\nprior_precision = 1\nnorm_bound = 1")
    grid = GRID | {"problems": [NAME, *GRID["problems"]], "max_pulls": 100}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "PART_SIZE", 50)
        bre.sweep(write_grid(inputs / "g.toml", grid | {"delta": 0.3}), out)
        bre.sweep(write_grid(inputs / "g.toml", grid), out, shard="1/3")
    shutil.rmtree(inputs)
    return out


def test_figures_are_those_of_the_rows(command, folder):
    code, text, _ = command("report", folder, "--json")
    cells, frame, table = json.loads(text), rows(folder), pd.read_csv(folder / "report.csv")
    assert (code, cells) == (0, bre.report(folder).summary())
    assert [cell["partial"] for cell in cells] == [False, True, False, True]
    assert cells[0]["errors"] > 0 < cells[0]["cut_off"]
    for cell, (_, line) in zip(cells, table.iterrows(), strict=True):
        own = frame[(frame.problem == cell["problem"]) & (frame.delta == cell["delta"])]
        errors = int((~own.correct).sum())
        expected = {
            "runs": len(own),
            "errors": errors,
            "cut_off": (own.status == "cut_off").sum(),
            "stopped": (own.status == "stopped").sum(),
            "mean_pulls": own.pulls.mean(),
            "sd_pulls": own.pulls.std(),
            "median_pulls": own.pulls.median(),
            "mean_regret": own.regret.mean(),
        }
        assert {key: cell[key] for key in expected} == pytest.approx(expected)
        assert line[list(expected)].to_dict() == pytest.approx(expected)
        interval = list(stats.binomtest(errors, len(own)).proportion_ci())
        assert cell["error_interval"] == pytest.approx(interval)
        assert [line.error_low, line.error_high] == pytest.approx(interval)
        assert sum(cell["mean_arm_pulls"]) == pytest.approx(own.pulls.mean())


def test_tables_mark_limits_and_keep_text_as_text(command, folder, tmp_path):
    _, text, _ = command("report", folder, "--out", tmp_path / "paper")
    latex, mean = (tmp_path / "paper" / "report.tex").read_text(), bre.report(folder).summary()[0]
    assert f"{NAME}, delta 0.3" in text
    assert f">={mean['mean_pulls']:.1f}" in text
    assert text.count("PARTIAL") == text.count(" *67 ") == 2
    assert pd.read_csv(tmp_path / "paper" / "report.csv").problem[0] == "'" + NAME
    assert rf"=a\_b\&c\%\$x\$.toml & 0.3 & bre-g & 200 & $\geq${mean['mean_pulls']:.1f} &" in latex
    assert r"errors (95\% interval) & cut off" in latex
    assert "PARTIAL" in latex


def test_a_report_on_some_cells_leaves_the_sweeps_own_files_whole(command, folder):
    command("report", folder)
    cells = bre.report(folder).summary()
    assert command("report", folder, "--cell", cells[0]["cell"])[0] == 0
    assert len(pd.read_csv(folder / "report.csv")) == len(cells) > 1


def test_the_plot_shows_pulls_errors_and_cut_offs(command, folder, tmp_path):
    found = bre.report(folder, problem=NAME)
    cells = found.summary()[::-1]
    pulls, errors, cut_offs = found.plot().axes
    assert pulls.lines[0].get_xydata().tolist() == [[c["delta"], c["mean_pulls"]] for c in cells]
    assert errors.lines[0].get_ydata().tolist() == [c["errors"] / c["runs"] for c in cells]
    assert cut_offs.lines[0].get_ydata().tolist() == [c["cut_off"] / c["runs"] for c in cells]
    assert pulls.lines[1].get_xdata().tolist() == [0.3]  # only the finished cell is filled in

    for suffix, start in {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}.items():
        file = tmp_path / f"plot.{suffix}"
        assert command("report", folder, "--plot", file, "--against", "problem")[0] == 0
        assert file.read_bytes().startswith(start)


def test_cells_are_chosen_by_label_or_id(command, folder):
    first, *_, last = bre.report(folder).summary()
    options = "--cell", "delta=0.30", "--cell", f"problem={NAME}", "--json"
    assert json.loads(command("report", folder, *options)[1]) == [first]
    assert bre.report(folder, cell=last["cell"][:6]).summary() == [last]


def test_a_sweep_with_no_runs_yet(command, folder, tmp_path):
    shutil.copy(folder / "manifest.json", tmp_path)
    code, text, _ = command("report", tmp_path, "--plot", tmp_path / "plot.png")
    assert (code, text.count("PARTIAL")) == (0, 4)
    assert bre.report(tmp_path).arm_pulls().empty


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--plot p.gif", "must end in .png, .pdf, .svg"),
        ("--against delta", "goes with --plot"),
        ("--plot p.png --against detla", "did you mean 'delta'"),
        ("--cell delta=0.5", "choose from: 0.3, 0.1"),
        ("--cell colour=red", "unknown label 'colour'"),
    ],
)
def test_bad_options(command, folder, options, cause):
    code, text, messages = command("report", folder, *options.split())
    assert (code, text, messages.count("\n")) == (2, "", 1)
    assert cause in messages
