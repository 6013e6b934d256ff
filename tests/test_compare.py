"""Pulls at a measured error, and the plots."""

import json

import numpy as np
import pytest
from scipy import stats

import bre_jax as bre
from tests.statistics import Z

TWO_ARMS = bre.gaussian_problem([0.5, 0])


def test_two_arms_need_the_textbooks_sample_size():
    algorithms = [bre.sequential_halving(budget=budget) for budget in (200, 8)]
    comparison = bre.compare(TWO_ARMS, algorithms, error=0.05, runs=4000)
    found, short = comparison.summary()
    for point in found["points"]:
        counts = (point["budget"] + np.arange(2)) // 2
        rate = stats.norm.sf(0.5 / np.sqrt(np.sum(1 / counts)))
        assert point["errors"] / 4000 == pytest.approx(rate, abs=Z * np.sqrt(rate / 4000))
    # A rate within Z errors of 5% is within a fifth of this many pulls.
    assert found["pulls"] == pytest.approx((2 * stats.norm.isf(0.05) / 0.5) ** 2, rel=0.2)
    assert (found["confirmed"]["seed"], found["points"][0]["seed"]) == (1, 0)
    assert (short["pulls"], short["holds"]) == (None, False)
    assert "NOT REACHED" in repr(comparison)
    line = next(x for x in comparison.plot().axes[0].lines if "halving" in x.get_label())
    assert list(line.get_xdata()) == [point["budget"] for point in found["points"]]


def test_a_cautious_rule_is_brought_to_the_error(command, tmp_path, run_json):
    options = "koolen-gaussian", "--runs", 1000
    plot = tmp_path / "p.svg"
    code, out, err = command(
        "compare", *options, "-a", "lucb", "--error", 0.1, "--json", "--plot", plot
    )
    assert code == 0, err
    (found,) = json.loads(out)
    confirmed = found["confirmed"]
    assert confirmed["errors"] / 1000 == pytest.approx(0.1, abs=Z * np.sqrt(2 * 0.09 / 1000))
    assert confirmed["guarantee"] == "none"
    assert "simulated problem only" in plot.read_text()

    spec = f"lucb:strictness={confirmed['strictness']}"
    (again,) = run_json(*options, "-a", spec, "--seed", 1, "--plot", plot)
    assert (again["mean_pulls"], again["errors"]) == (found["pulls"], confirmed["errors"])
    assert f"{again['errors'] / 1000:.2%} wrong and 0 cut off" in plot.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["bre-g", "lingape", "track-and-stop", "xy-static", "kl-racing"])
def test_every_kind_of_threshold_turns(spec):
    problem = bre.gaussian_problem([0.5, 0.2, 0])
    (found,) = bre.compare(problem, bre.load_algorithm(spec), 0.05).summary()
    assert found["points"][0]["errors"] > 0.05 * 2000
    assert found["confirmed"]["errors"] / 2000 == pytest.approx(0.05, abs=Z * np.sqrt(0.1 / 2000))


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda: bre.compare(TWO_ARMS, bre.bre_g(), 0.001, runs=1000), "at least 10,000 runs"),
        (lambda: bre.compare(TWO_ARMS, bre.bre_g(), 1), "between 0 and 1"),
        (lambda: bre.compare(TWO_ARMS, []), "number of algorithms"),
        (lambda: bre.compare(TWO_ARMS, bre.Rounds(None, np.ones(2), 2, 2)), "cannot be varied"),
        (lambda: bre.load_algorithm("lucb:strictness=0"), "strictness must be positive"),
        (lambda: bre.plot_runs([]), "results of simulate"),
    ],
)
def test_bad_input(act, cause):
    with pytest.raises(bre.InputError, match=cause):
        act()


def test_the_plots_show_the_results():
    algorithm = bre.sequential_halving(budget=30)
    results = bre.simulate(TWO_ARMS, algorithm, 4000)
    times, shares = results.plot().axes
    heights, edges, _ = times.patches[0].get_data()
    assert (heights.tolist(), edges.tolist()) == ([1], [30, 31])
    assert [bar.get_width() for bar in shares.patches] == [0.5, 0.5]

    trace = bre.trace_run(TWO_ARMS, algorithm)
    evidence, _, pulls = trace.plot().axes
    np.testing.assert_array_equal(evidence.lines[0].get_ydata(), trace.evidence)
    np.testing.assert_array_equal(pulls.lines[1].get_ydata(), trace.arm_pulls[:, 1])
